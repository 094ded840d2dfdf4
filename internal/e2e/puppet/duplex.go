package puppet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/coder/websocket"
)

// connected starts a session that lasts until the context that it returns ends.
func (s *Server) connected(hr *http.Request, push func([]byte)) (*session, context.Context) {
	one := newSession(rand.Text())
	ctx, cancel := context.WithCancel(hr.Context())
	one.push, one.hangUp = push, cancel
	s.locked(func() { s.sessions[one.id] = one })
	context.AfterFunc(ctx, func() { s.locked(func() { delete(s.sessions, one.id) }) })
	return one, ctx
}

// HangUp ends the connections of HTTP+SSE and WebSocket.
func (s *Server) HangUp() {
	s.locked(func() {
		for _, one := range s.sessions {
			one.hangUp()
		}
	})
}

func (s *Server) take(of *session, header http.Header, text []byte) {
	r := &request{session: of, header: header, send: of.push}
	if json.Unmarshal(text, &r.Message) == nil {
		_ = json.Unmarshal(r.Params, &r.params)
		go func() {
			if response := s.serve(context.Background(), r); response != nil {
				r.send(response)
			}
		}()
	}
}

// ServeSSE serves the transport HTTP+SSE.
func (s *Server) ServeSSE(w http.ResponseWriter, hr *http.Request) {
	if hr.Method == http.MethodGet {
		stream := &eventStream{w: w, started: true}
		defer stream.end(nil)
		one, ctx := s.connected(hr, stream.send)
		w.Header().Set("Content-Type", "text/event-stream")
		stream.mu.Lock()
		fmt.Fprintf(w, "event: endpoint\ndata: /messages?session=%s\n\n", one.id)
		stream.mu.Unlock()
		stream.send(nil)
		<-ctx.Done()
		return
	}
	var one *session
	if s.locked(func() { one = s.sessions[hr.URL.Query().Get("session")] }); one == nil {
		http.NotFound(w, hr)
		return
	}
	text, _ := io.ReadAll(hr.Body)
	s.take(one, hr.Header, text)
	w.WriteHeader(http.StatusAccepted)
}

// ServeSocket serves WebSocket.
func (s *Server) ServeSocket(w http.ResponseWriter, hr *http.Request) {
	conn, err := websocket.Accept(w, hr, &websocket.AcceptOptions{Subprotocols: []string{"mcp"}})
	if err != nil {
		return
	}
	conn.SetReadLimit(-1)
	one, ctx := s.connected(hr, func(text []byte) { _ = conn.Write(context.Background(), websocket.MessageText, text) })
	defer one.hangUp()
	for {
		_, text, err := conn.Read(ctx)
		if err != nil {
			return
		}
		s.take(one, hr.Header, text)
	}
}
