package transport

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// A client must take each writeChunk within writeTimeout. A response has no deadline as a whole.
const writeChunk, writeTimeout = 1 << 20, 30 * time.Second

// deadlineWriter writes a response, and gives up on a client that has stopped reading.
type deadlineWriter struct {
	w   http.ResponseWriter
	err error
	// allowed is how much may be written before the deadline is moved on.
	allowed int
}

func (d *deadlineWriter) write(b []byte) {
	for part := range slices.Chunk(b, writeChunk) {
		if d.allowed -= len(part); d.allowed < 0 {
			d.allowed = writeChunk
			_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(writeTimeout))
		}
		if d.err == nil {
			_, d.err = d.w.Write(part)
		}
	}
}

// flush sends what is written, and lifts the deadline for the wait that follows.
func (d *deadlineWriter) flush() {
	controller := http.NewResponseController(d.w)
	if d.err == nil {
		d.err = controller.Flush()
	}
	d.allowed = 0
	_ = controller.SetWriteDeadline(time.Time{})
}

// primes reports whether clients of a revision expect a first event with an id and
// no data. Those of earlier ones would fail to parse it.
func primes(version string) bool { return version == wire.LegacyVersion }

var streamHeaders = http.Header{
	"Content-Type":      {wire.TypeEvents},
	"Cache-Control":     {"no-cache, no-transform"},
	"X-Accel-Buffering": {"no"},
}

// pump writes a stream as server-sent events, until it or ctx ends or the client fails.
func (in *inbound) pump(ctx context.Context, reader *session.Reader, prime bool) {
	open := in.server.metrics.callStreams
	if in.req.Method == wire.Listen {
		open = in.server.metrics.listeningStreams
	}
	beginStream(ctx, in.w, reader, prime)
	followStream(ctx, in.w, reader, open)
}

func beginStream(ctx context.Context, w http.ResponseWriter, reader *session.Reader, prime bool) {
	maps.Copy(w.Header(), streamHeaders)
	first := []byte(":\n\n") // some proxies hold the headers back until the body starts
	if reader.Begin(ctx); prime && reader.Resumable() {
		first = append(reader.AppendID([]byte("id: "), 0), "\ndata: \n\n"...)
	}
	_, _ = w.Write(first) // into the server's buffer
}

func followStream(ctx context.Context, w http.ResponseWriter, reader *session.Reader, open prometheus.Gauge) {
	open.Inc()
	defer open.Dec()
	defer reader.Close()
	out, head := deadlineWriter{w: w}, make([]byte, 0, 64)
	idle := time.NewTimer(wire.KeepAlive)
	defer idle.Stop()
	var batch [][]byte
	for {
		var last bool
		var err error
		if batch, last, err = reader.Next(batch[:0]); errors.Is(err, session.ErrReplaced) {
			return
		} else if err != nil {
			abort(w)
			return
		}
		for i, data := range batch {
			if head = append(head[:0], "event: message\n"...); reader.Resumable() {
				head = append(reader.AppendID(append(head, "id: "...), i+1), '\n')
			}
			out.write(append(head, "data: "...))
			out.write(data)
			out.write(append(head[:0], "\n\n"...))
		}
		if !last { // the end of the response flushes the last, in one write with itself
			out.flush()
		}
		if out.err != nil {
			abort(w)
			return
		}
		reader.Confirm(len(batch))
		if clear(batch); last {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-reader.Ready():
		case <-idle.C:
			out.write([]byte(": keep-alive\n\n"))
			idle.Reset(wire.KeepAlive)
		}
	}
}

// abort closes the connection at once, so that a broken stream cannot look complete.
func abort(w http.ResponseWriter) {
	// A write that fails makes net/http end the request's context.
	controller := http.NewResponseController(w)
	_ = controller.SetWriteDeadline(time.Unix(1, 0))
	_, _ = w.Write([]byte(":"))
	_ = controller.Flush()
	if conn, _, err := controller.Hijack(); err == nil {
		_ = conn.Close()
	}
}
