package transport

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// reply is the answer to one POST. It is plain JSON unless something must be sent
// ahead of the response, or that takes long: then it becomes an event stream, which
// a goroutine of its own writes. The zero value sends nothing.
type reply struct {
	in           *inbound
	json, events bool // what the client accepts
	newStream    func() *session.Stream
	timer        *time.Timer

	mu       sync.Mutex
	finished bool
	stream   *session.Stream
	pumped   chan struct{}
}

// init prepares the reply. It becomes a stream after patience, unless that is zero.
func (r *reply) init(in *inbound, patience time.Duration, newStream func() *session.Stream) {
	r.in, r.newStream = in, newStream
	if r.json, r.events = in.accepts(); r.events && patience > 0 {
		r.timer = time.AfterFunc(patience, func() { r.send(nil) })
	}
}

// initOn prepares a reply whose messages go on a stream that is there already, and that it does not end.
func (r *reply) initOn(stream *session.Stream) { r.stream, r.events = stream, true }

// mute has it send nothing more.
func (r *reply) mute() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finished = true
}

func (r *reply) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
	}
}

// send queues a message ahead of the response, and reports whether it could. With
// nil it only starts the stream.
func (r *reply) send(m *wire.Message) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finished || !r.events {
		return false
	}
	r.start()
	return m == nil || r.stream.Append(m.Line())
}

func (r *reply) start() {
	if r.stream != nil {
		return
	}
	r.stream, r.pumped = r.newStream(), make(chan struct{})
	reader, _ := r.stream.Read()
	go func() {
		defer close(r.pumped)
		r.in.pump(r.in.r.Context(), reader, primes(r.in.req.Client.Version))
	}()
}

// close ends the reply as a stream if it is one, or must be one, and reports whether it did.
func (r *reply) close(wantsStream bool, responses ...*wire.Message) bool {
	r.stopTimer()
	r.mu.Lock()
	if r.finished = true; wantsStream {
		r.start()
	}
	r.mu.Unlock()
	if r.stream == nil {
		return false
	}
	lines := make([][]byte, len(responses))
	for i, m := range responses {
		lines[i] = m.Line()
	}
	r.stream.Close(lines...)
	<-r.pumped
	return true
}

// finish sends the response. The status counts only if no stream has started.
func (r *reply) finish(status int, m *wire.Message) {
	if e := m.Error; e != nil && e.Code == wire.CodeUnavailable && !e.Relayed() {
		status = http.StatusServiceUnavailable
	}
	if !r.close(!r.json && status == http.StatusOK, m) {
		writeJSON(r.in.w, status, m)
	}
}

func (r *reply) finishBatch(responses []*wire.Message) {
	if r.close(!r.json && len(responses) > 0, responses...) {
		return
	}
	if len(responses) == 0 {
		r.in.w.WriteHeader(http.StatusAccepted)
		return
	}
	writeBody(r.in.w, http.StatusOK, [][]byte{arrayOf(responses)})
}

var (
	contentJSON = []string{wire.TypeJSON}
	scratch     = sync.Pool{New: func() any { return new([2048]byte) }}
)

// retrySeconds is how long a client is asked to wait for Redis, or for a takeover.
const retrySeconds = 1

func writeJSON(w http.ResponseWriter, status int, m *wire.Message) {
	switch {
	case status == http.StatusServiceUnavailable, status == http.StatusTooManyRequests && m.Error.Limit() == "limits.messageMemory":
		w.Header().Set("Retry-After", strconv.Itoa(retrySeconds))
	case status == http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "60")
	}
	buffer := scratch.Get().(*[2048]byte)
	defer scratch.Put(buffer)
	writeBody(w, status, m.Parts(buffer[:]))
}

func writeBody(w http.ResponseWriter, status int, parts [][]byte) {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	header := w.Header()
	header["Content-Type"], header["Content-Length"] = contentJSON, []string{strconv.Itoa(size)}
	w.WriteHeader(status)
	// What fits in the server's own buffer cannot block here.
	out := deadlineWriter{w: w, allowed: 2 << 10}
	for _, part := range parts {
		out.write(part)
	}
}
