package transport

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxStrangers is how many connections can be open that have never brought a valid credential.
	maxStrangers = 1024
	// strangerGrace is how long each has to bring one before it gives way to another.
	strangerGrace = time.Second
)

// strangers bounds those connections. What they hold is counted against no user.
type strangers struct {
	mu     sync.Mutex
	order  list.List // of *stranger, the one that has begun no request for longest first
	byConn map[net.Conn]*list.Element
}

type stranger struct {
	conn  net.Conn
	since time.Time
	known atomic.Bool
}

type strangerKey struct{}

// Prepare sets up an HTTP server for this handler.
func (s *Server) Prepare(server *http.Server) {
	server.Handler, server.ConnContext = s, s.strangers.enter
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateActive:
			s.strangers.touch(conn)
		case http.StateClosed, http.StateHijacked:
			s.strangers.forget(conn)
		}
	}
	server.ReadHeaderTimeout, server.ReadTimeout, server.MaxHeaderBytes = 20*time.Second, 2*time.Minute, 64<<10
	server.IdleTimeout = 11 * time.Minute // longer than that of load balancers, so that they close first
}

// enter is called as each connection is accepted, so while it waits the next stay in the kernel's queue.
func (s *strangers) enter(ctx context.Context, conn net.Conn) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.order.Len() >= maxStrangers {
		oldest := s.order.Front().Value.(*stranger)
		s.mu.Unlock()
		if time.Since(oldest.since) < strangerGrace {
			time.Sleep(5 * time.Millisecond)
		} else if s.forget(oldest.conn) {
			closeAtOnce(oldest.conn)
		}
		s.mu.Lock()
	}
	if s.byConn == nil {
		s.byConn = map[net.Conn]*list.Element{}
	}
	own := &stranger{conn: conn, since: time.Now()}
	s.byConn[conn] = s.order.PushBack(own)
	return context.WithValue(ctx, strangerKey{}, own)
}

func (s *strangers) touch(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if element := s.byConn[conn]; element != nil {
		s.order.MoveToBack(element)
	}
}

// closeAtOnce does not wait to take leave, as TLS would.
func closeAtOnce(conn net.Conn) {
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}

// forget reports whether a connection was counted.
func (s *strangers) forget(conn net.Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	element := s.byConn[conn]
	if element != nil {
		s.order.Remove(element)
		delete(s.byConn, conn)
	}
	return element != nil
}

// welcome is called for a request with a valid credential.
func (s *strangers) welcome(r *http.Request) {
	if own, ok := r.Context().Value(strangerKey{}).(*stranger); ok && !own.known.Swap(true) {
		s.forget(own.conn)
	}
}
