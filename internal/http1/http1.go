// Package http1 is an [http.RoundTripper] for HTTP/1.1 without TLS or a proxy, which
// is how most servers inside a company are reached.
//
// It differs from [http.Transport] in two ways. It writes and reads on the caller's
// goroutine, where the other hands each request to two more. And it asks the kernel
// whether an idle connection is still open just before using it, so a request is
// not lost to a connection that the server had closed. net/http still parses
// the responses.
package http1

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	maxIdle       = 1024
	maxHeaderSize = 1 << 20
)

// Transport keeps connections to one address. It asks for no compression.
type Transport struct {
	Address     string
	Dial        func(ctx context.Context, network, address string) (net.Conn, error)
	IdleTimeout time.Duration

	mu     sync.Mutex
	idle   []*conn // the most recently used last
	reaper *time.Timer
}

type conn struct {
	net.Conn
	raw      syscall.RawConn
	limited  io.LimitedReader
	reader   *bufio.Reader
	writer   *bufio.Writer
	idleFrom time.Time
	quiet    bool
	// Made once, since each would otherwise be allocated for every request.
	peek func(fd uintptr)
	shut func()
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	c, err := t.get(req.Context())
	if err != nil {
		return nil, err
	}
	unwatch := context.AfterFunc(req.Context(), c.shut)
	// A server may refuse a request before it has read it all, and its answer says why.
	unwritten := c.write(req)
	c.limited.N = maxHeaderSize
	resp, err := http.ReadResponse(c.reader, req)
	for err == nil && resp.StatusCode < http.StatusOK {
		resp, err = http.ReadResponse(c.reader, req)
	}
	if err != nil {
		unwatch()
		c.shut()
		return nil, cmp.Or(context.Cause(req.Context()), unwritten, err)
	}
	c.limited.N = 1<<63 - 1
	resp.Body = &body{source: resp.Body, transport: t, conn: c, unwatch: unwatch, reusable: !resp.Close && unwritten == nil}
	return resp, nil
}

// write sends a request whose body, if it has one, is of a known length.
func (c *conn) write(req *http.Request) error {
	b := c.writer.AvailableBuffer()
	for _, part := range [...]string{req.Method, " ", req.URL.RequestURI(), " HTTP/1.1\r\nHost: ", cmp.Or(req.Host, req.URL.Host), "\r\n"} {
		b = append(b, part...)
	}
	for name, values := range req.Header {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				c.shut()
				return fmt.Errorf("the header %s cannot hold its value", name)
			} else if name != "Host" {
				b = append(append(append(append(b, name...), ": "...), value...), "\r\n"...)
			}
		}
	}
	if req.Body != nil {
		b = append(strconv.AppendInt(append(b, "Content-Length: "...), req.ContentLength, 10), "\r\n"...)
	}
	// A bufio.Writer keeps its first error for Flush.
	if _, _ = c.writer.Write(append(b, "\r\n"...)); req.Body != nil {
		_, _ = io.Copy(c.writer, req.Body)
	}
	return c.writer.Flush()
}

func (t *Transport) get(ctx context.Context) (*conn, error) {
	for c := t.pop(); c != nil; c = t.pop() {
		if c.reader.Buffered() == 0 && c.raw.Control(c.peek) == nil && c.quiet {
			return c, nil
		}
		c.shut()
	}
	socket, err := t.Dial(ctx, "tcp", t.Address)
	if err != nil {
		return nil, err
	}
	// Hiding the socket's ReadFrom keeps a small body in one packet with its headers.
	c := &conn{Conn: socket, limited: io.LimitedReader{R: socket}, writer: bufio.NewWriter(struct{ io.Writer }{socket})}
	c.reader, c.shut = bufio.NewReader(&c.limited), func() { _ = socket.Close() }
	c.peek = func(fd uintptr) { c.quiet = isQuiet(fd) } // data or the end: either way it cannot be used
	if c.raw, err = socket.(syscall.Conn).SyscallConn(); err != nil {
		c.shut()
		return nil, err
	}
	return c, nil
}

func (t *Transport) pop() *conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := len(t.idle) - 1
	if last < 0 {
		return nil
	}
	c := t.idle[last]
	t.idle[last], t.idle = nil, t.idle[:last]
	return c
}

func (t *Transport) put(c *conn) {
	c.idleFrom = time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.idle) >= maxIdle {
		c.shut()
		return
	}
	if t.idle = append(t.idle, c); t.reaper == nil {
		t.reaper = time.AfterFunc(t.IdleTimeout, func() { t.closeOlder(t.IdleTimeout) })
	}
}

// CloseIdleConnections closes the connections that carry no request.
func (t *Transport) CloseIdleConnections() { t.closeOlder(0) }

func (t *Transport) closeOlder(age time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.idle) > 0 && time.Since(t.idle[0].idleFrom) >= age {
		t.idle[0].shut()
		t.idle[0], t.idle = nil, t.idle[1:]
	}
	switch {
	case t.reaper == nil:
	case len(t.idle) > 0:
		t.reaper.Reset(t.IdleTimeout - time.Since(t.idle[0].idleFrom))
	default:
		t.reaper.Stop()
		t.reaper = nil
	}
}

// body gives its connection back once it is read to the end. Close may be called
// during a Read, and ends it.
type body struct {
	source    io.Reader
	transport *Transport
	conn      *conn
	unwatch   func() bool
	reusable  bool
	released  atomic.Bool
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.source.Read(p) // after the end it gives that again, without touching the connection
	if err != nil {
		b.release(errors.Is(err, io.EOF))
	}
	return n, err
}

func (b *body) Close() error {
	b.release(b.source == io.Reader(http.NoBody))
	return nil
}

func (b *body) release(complete bool) {
	switch {
	case b.released.Swap(true):
	case b.unwatch() && complete && b.reusable:
		b.transport.put(b.conn)
	default:
		b.conn.shut()
	}
}
