package puppet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
)

// ForgetSessions does what a restart does to them.
func (s *Server) ForgetSessions() { s.locked(func() { clear(s.sessions) }) }

// Sessions returns how many are open.
func (s *Server) Sessions() (n int) {
	s.locked(func() { n = len(s.sessions) })
	return n
}

// HasSession reports whether that one is.
func (s *Server) HasSession(id string) (open bool) {
	s.locked(func() { open = s.sessions[id] != nil })
	return open
}

// eventStream turns a response into server-sent events with its first message.
type eventStream struct {
	w              http.ResponseWriter
	mu             sync.Mutex
	started, ended bool
}

func (e *eventStream) send(message []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended {
		return
	}
	if !e.started {
		e.started = true
		e.w.Header().Set("Content-Type", "text/event-stream")
	}
	if message != nil {
		fmt.Fprintf(e.w, "data: %s\n\n", strings.ReplaceAll(string(message), "\n", "\ndata: "))
	}
	_ = http.NewResponseController(e.w).Flush()
}

// end reports whether the stream had started.
func (e *eventStream) end(last []byte) bool {
	e.mu.Lock()
	started := e.started
	e.mu.Unlock()
	if started {
		e.send(last)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ended = true
	return e.started
}

func (s *Server) ServeHTTP(w http.ResponseWriter, hr *http.Request) {
	stream := &eventStream{w: w}
	defer stream.end(nil)
	r := &request{header: hr.Header, send: stream.send}
	if hr.Method == http.MethodPost && json.NewDecoder(hr.Body).Decode(&r.Message) != nil {
		http.Error(w, "not JSON", http.StatusBadRequest)
		return
	}
	_ = json.Unmarshal(r.Params, &r.params)
	ctx, id := hr.Context(), hr.Header.Get("Mcp-Session-Id")
	s.locked(func() {
		switch r.session = s.sessions[id]; {
		case r.modern() || s.options.Era == Modern:
			r.session = s.stateless
		case r.Method == "initialize":
			r.session = newSession(rand.Text())
			s.sessions[r.session.id] = r.session
			w.Header().Set("Mcp-Session-Id", r.session.id)
		}
	})
	switch {
	case r.session == nil:
		http.Error(w, "no such session", http.StatusNotFound)
		return
	case hr.Method == http.MethodDelete:
		s.locked(func() { delete(s.sessions, id) })
		return
	case hr.Method == http.MethodGet:
		s.locked(func() { r.session.push = stream.send })
		stream.send(nil)
		<-ctx.Done()
		return
	case !r.modern():
		ctx = context.WithoutCancel(ctx) // a legacy call is cancelled only by a notification
	}
	response := r.checkHeaders()
	if response == nil {
		response = s.serve(ctx, r)
	}
	switch {
	case stream.end(response):
	case response == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		writeResponse(w, r, response)
	}
}

func (r *request) checkHeaders() []byte {
	name := cmp.Or(r.params.Name, r.params.URI, r.params.TaskID)
	sent := r.header.Get("Mcp-Name")
	if r.modern() && r.Method != "tasks/result" && (r.header.Get("Mcp-Method") != r.Method || sent != name && !strings.HasPrefix(sent, "=?base64?")) {
		return r.fail(-32020, "Header mismatch", nil)
	}
	return nil
}

func writeResponse(w http.ResponseWriter, r *request, response []byte) {
	var failure struct{ Error struct{ Code int } }
	if bytes.Contains(response, []byte(`"error"`)) {
		_ = json.Unmarshal(response, &failure)
	}
	w.Header().Set("Content-Type", "application/json")
	switch code := failure.Error.Code; {
	case code == -32601 && r.modern():
		w.WriteHeader(http.StatusNotFound)
	case -32022 <= code && code <= -32020:
		w.WriteHeader(http.StatusBadRequest)
	}
	_, _ = w.Write(response)
}
