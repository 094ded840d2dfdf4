package upstream

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/frame"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// maxResumptions is how often in a row a call's stream may be resumed in vain.
	maxResumptions = 4
	// streamWait is how long a new session waits for its GET stream. Some servers drop
	// the questions and log lines that they have no stream for.
	streamWait = time.Second
)

var streamReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 16<<10) }}

// consume reads a stream until it ends or carries the response to on, and closes it.
func (r *remote) consume(body io.ReadCloser, events *frame.Events, on *call) (*wire.Message, error) {
	reader := streamReaders.Get().(*bufio.Reader)
	metered := on.meter(body)
	reader.Reset(metered)
	defer func() {
		reader.Reset(nil)
		streamReaders.Put(reader)
		drain(body)
	}()
	for ; ; metered.Next() {
		kind, data, err := events.Next(reader)
		if err != nil {
			metered.Next()
		}
		switch {
		case errors.Is(err, frame.ErrOverlong):
			return nil, r.server.pool.tooLarge()
		case err != nil:
			return nil, unreadable(err)
		case kind == frame.EndpointEvent && !r.in.greeting.Load().received: // some open their stream for any method
			return nil, misbehaved(nil, "speaks HTTP+SSE, and not Streamable HTTP")
		}
		switch m, err := wire.ParseServer(data); {
		case err != nil && on != nil && frame.ResponseID(data) != nil:
			return nil, misbehaved(err, "sent an answer that cannot be read")
		case err != nil:
			r.in.skip(data)
		case on != nil && on.isAnsweredBy(m):
			return m, nil
		default:
			r.in.receive(m, on)
		}
	}
}

func (r *remote) newEventReader() *frame.Events {
	return &frame.Events{Limit: int(r.server.pool.limits.Load().MessageSize)}
}

// await reads a call's stream up to its response. A legacy stream that breaks is
// resumed if it has given an event id.
// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#resumability-and-redelivery
func (r *remote) await(ctx context.Context, c *call, body io.ReadCloser) (*wire.Message, error) {
	events := r.newEventReader()
	m, broken := r.consume(body, events, c)
	for vain := 0; asFault(broken).transient && events.LastID != "" && !r.in.modern() && vain < maxResumptions; vain++ {
		if !wire.Sleep(ctx, cmp.Or(events.Retry, backoff(vain, courtesyTimeout))) {
			break
		}
		before := events.LastID
		body, err := r.get(ctx, before)
		if refused(err) || r.stale.Load() {
			break
		} else if err != nil {
			continue
		}
		// A server that names a retry time closes streams on purpose, and may have nothing new yet.
		if m, broken = r.consume(body, events, c); events.LastID != before || events.Retry > 0 {
			vain = -1
		}
	}
	return m, broken
}

// get opens a GET stream.
func (r *remote) get(ctx context.Context, lastID string) (io.ReadCloser, error) {
	header := r.server.endpoint.newHeader()
	header["Accept"] = acceptEvents
	if lastID != "" {
		header[wire.HeaderLastEventID] = []string{lastID}
	}
	resp, err := r.do(ctx, http.MethodGet, header, nil, nil)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK && wire.MediaType(resp.Header.Get("Content-Type")) == wire.TypeEvents {
		return resp.Body, nil
	}
	drain(resp.Body)
	f := misbehaved(nil, "answered HTTP %d to a GET", resp.StatusCode)
	// A proxy in the way, or a server that still holds the last stream, may do better later.
	f.answered = resp.StatusCode < 500 && resp.StatusCode != http.StatusConflict && resp.StatusCode != http.StatusTooManyRequests
	return nil, f
}

// initialized opens the stream on which a legacy server speaks outside any call.
func (r *remote) initialized(ctx context.Context) {
	wait, opened := context.WithTimeout(ctx, streamWait)
	defer opened()
	slow := &r.server.endpoint.slowStream
	if r.server.pool.spawn(func() { r.holdStream(opened) }) && !slow.Load() {
		<-wait.Done()
		slow.Store(errors.Is(wait.Err(), context.DeadlineExceeded))
	}
}

func (r *remote) holdStream(opened func()) {
	in, events, worked := r.in, r.newEventReader(), false
	ctx, cancel := context.WithCancel(in.ctx)
	defer cancel()
	if in.link.hasGuests() {
		defer context.AfterFunc(r.server.pool.listening, cancel)()
	}
	for retry := (retrier{longest: longestRestart}); retry.next(ctx); {
		body, err := r.get(ctx, events.LastID)
		opened()
		if worked && !in.link.private() {
			in.noticeChange() // a notice may have been missed, or the server may be down
		}
		switch {
		case err == nil:
			worked = true
			_, _ = r.consume(body, events, nil) // it is resumed after an event that is too large
			wire.Sleep(ctx, events.Retry)
		case !refused(err):
		case events.LastID != "":
			events.LastID = "" // it cannot resume, and may still open a new stream
		default:
			if worked {
				// A ping shows whether the session is gone, and if so ends the instance.
				ctx, cancel := r.server.withTimeout(in.ctx)
				_, _ = in.request(ctx, wire.Ping, nil)
				cancel()
				continue
			}
			return // it offers no such stream, which is no fault
		}
	}
}
