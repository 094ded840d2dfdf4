package upstream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// child is the conn to a process that speaks MCP on its stdin and stdout.
type child struct {
	in      *instance
	server  *Server
	process *process
	outbox  chan outgoing // unbuffered, so that a call can be given up until it is written
	lines   atomic.Int64  // read from it so far
	suspect atomic.Bool   // it is being checked for signs of life
}

type outgoing struct {
	line []byte
	call *call // nil for a notification or a response
}

func startChild(in *instance) error {
	l := in.link
	env, err := in.environment()
	if err != nil {
		return err
	}
	place, err := l.server.pool.countProcess(in.ctx, l.owner)
	if err != nil {
		return err
	}
	// Its successor must find that it is leaving.
	end := in.end
	in.end = func(cause error) {
		place.leave()
		end(cause)
	}
	p, err := startProcess(l.server, l.owner, env, func(text string) string { return l.server.scrub(string(in.hide([]byte(text)))) })
	if err != nil {
		place.free()
		return unavailable(err)
	}
	c := &child{in: in, server: l.server, process: p, outbox: make(chan outgoing)}
	in.conn = c
	// The handshake's own goroutine keeps the count above zero.
	background, read := &l.server.pool.background, make(chan struct{})
	background.Go(c.write)
	background.Go(func() {
		defer close(read)
		c.read()
	})
	background.Go(func() {
		defer context.AfterFunc(l.server.ctx, place.leave)() // the successor of a retired one waits for its place
		c.outlast(read)
		place.leave()
		p.stop()
		place.free()
	})
	return nil
}

// outlast ends the instance when the process exits or closes its output.
func (c *child) outlast(read <-chan struct{}) {
	var other <-chan struct{}
	select {
	case <-c.in.ctx.Done():
		return
	case <-read:
		other = c.process.exited
	case <-c.process.exited:
		other = read
	}
	// Its last answers, or its exit code, are a moment behind.
	select {
	case <-other:
	case <-time.After(lastWords):
	}
	cause, l := c.process.obituary(), c.in.link
	if l.private() && c.in.ctx.Err() == nil {
		c.server.noteTrouble("a user's process: " + WithoutStderr(cause.Error()))
		slog.Warn("a user's server process has ended", "server", c.server.config.Key, "subject", l.owner.Subject, "error", cause)
	}
	c.in.end(cause)
}

func (c *child) write() {
	stdin := c.process.stdin
	for {
		select {
		case <-c.in.ctx.Done():
			return
		case out := <-c.outbox:
			_ = stdin.SetWriteDeadline(time.Now().Add(max(c.server.config.Timeout, c.server.config.StartTimeout)))
			if _, err := stdin.Write(out.line); err != nil {
				if out.call != nil {
					out.call.written.Store(false) // a line without its end is not run
				}
				// If it has exited, its exit code says more than this does.
				wire.Sleep(c.in.ctx, 2*lastWords)
				c.in.end(fmt.Errorf("it does not read its input: %w", err))
				return
			}
		}
	}
}

func (c *child) read() {
	reader := bufio.NewReaderSize(c.process.stdout, 64<<10)
	for {
		line, err := readLine(reader, int(c.server.pool.limits.Load().MessageSize))
		c.lines.Add(1)
		switch line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); {
		case errors.Is(err, errOverlong):
			c.reject(line, c.server.pool.tooLarge())
			continue
		case len(line) > 0:
			if m, bad := wire.ParseServer(line); bad == nil {
				c.in.receive(m, nil)
			} else if err == nil {
				c.reject(line, misbehaved(bad, "sent an answer that cannot be read"))
			}
		}
		if err != nil {
			return
		}
	}
}

// reject fails the call that a line was meant to answer, or else skips the line.
func (c *child) reject(line []byte, why *fault) {
	if call := c.in.link.callOf(responseID(line)); call != nil {
		call.answer(reply{err: why})
	} else {
		c.in.skip(line)
	}
}

const (
	versionMember = `"jsonrpc"\s*:\s*"2\.0"`
	idMember      = `"id"\s*:\s*(\d+)`
	bodyMember    = `"(?:result|error)"\s*:`
)

// Serializers put the id of a response before its body or after it.
var (
	idFirst   = regexp.MustCompile(`^\{\s*(?:` + versionMember + `\s*,\s*` + idMember + `|` + idMember + `\s*,\s*` + versionMember + `|` + idMember + `)\s*,\s*` + bodyMember)
	bodyFirst = regexp.MustCompile(`^\{\s*(?:` + versionMember + `\s*,\s*)?` + bodyMember)
	idLast    = regexp.MustCompile(idMember + `\s*(?:,\s*` + versionMember + `\s*)?\}$`)
)

// responseID finds the id of a response that cannot be parsed whole, or returns nil.
func responseID(text []byte) wire.Value {
	head, tail := text[:min(len(text), overlongEnds)], text[max(len(text)-overlongEnds, 0):]
	found := idFirst.FindSubmatch(head)
	if found == nil && bodyFirst.Match(head) {
		found = idLast.FindSubmatch(tail)
	}
	if found == nil {
		return nil
	}
	return bytes.Join(found[1:], nil)
}

func (c *child) enqueue(ctx context.Context, m *wire.Message, call *call) error {
	select {
	case c.outbox <- outgoing{append(m.Line(), '\n'), call}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.in.ctx.Done():
		return gone(context.Cause(c.in.ctx))
	}
}

func (c *child) send(ctx context.Context, m *wire.Message) error { return c.enqueue(ctx, m, nil) }

func (c *child) roundTrip(ctx context.Context, call *call) (*wire.Message, error) {
	// Until the writer says otherwise, a call that it has taken may have been read.
	call.written.Store(true)
	if err := c.enqueue(ctx, &call.message, call); err != nil {
		call.written.Store(false)
		return nil, err
	}
	select {
	case r := <-call.reply:
		return r.message, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-c.in.ctx.Done():
	}
	select {
	case r := <-call.reply: // it answered, and then exited
		return r.message, r.err
	default:
	}
	if call.written.Load() {
		return nil, lost(context.Cause(c.in.ctx))
	}
	return nil, gone(context.Cause(c.in.ctx))
}

func (c *child) awaitReader(ctx context.Context) {
	for waiting := true; waiting; {
		waiting = wire.Sleep(ctx, 50*time.Millisecond) && unread(c.process.stdin) > 0
	}
}

func (*child) initialized(context.Context) {}

// timedOut ends a process that has hung: one that writes nothing for another
// timeout, though it is asked something that takes no work.
func (c *child) timedOut() {
	if !c.suspect.CompareAndSwap(false, true) {
		return
	}
	c.server.pool.spawn(func() {
		defer c.suspect.Store(false)
		const shortest = 10 * time.Second
		patience, method, before := max(c.server.config.Timeout, shortest), wire.Ping, c.lines.Load()
		if c.in.modern() {
			method = wire.Discover
		}
		ctx, cancel := context.WithTimeout(c.in.ctx, patience)
		defer cancel()
		if _, err := c.in.request(ctx, method, nil); err != nil && c.lines.Load() == before {
			c.in.end(fmt.Errorf("its process wrote nothing for %v after a timeout, and was stopped", patience))
		}
	})
}
