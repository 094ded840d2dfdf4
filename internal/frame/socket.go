package frame

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Subprotocol is the name of MCP over WebSocket. Each of its messages is one of JSON-RPC.
const Subprotocol = "mcp"

// Socket is a WebSocket connection. It has one reader and one writer at a time.
type Socket struct {
	*websocket.Conn
	stalled *time.Timer // closes it
	start   [2 << 10]byte
}

// NewSocket takes a connection over, and closes it when ctx ends. It keeps proxies from taking
// it for idle, and gives up on a peer that answers no ping for as long as patience.
func NewSocket(ctx context.Context, conn *websocket.Conn, patience time.Duration) *Socket {
	conn.SetReadLimit(-1)
	s := &Socket{Conn: conn, stalled: time.AfterFunc(patience, func() { _ = conn.CloseNow() })}
	s.stalled.Stop()
	go func() {
		defer func() { _ = conn.CloseNow() }()
		for answered := time.Now(); time.Since(answered) < patience && wire.Sleep(ctx, wire.KeepAlive); {
			ctx, cancel := context.WithTimeout(ctx, patience)
			if conn.Ping(ctx) == nil { // which also fails behind a long message
				answered = time.Now()
			}
			cancel()
		}
	}()
	return s
}

// Next returns the next message, in memory of its own. limit is asked when that has begun. room, unless
// it is nil, is asked for more bytes as a large one grows: one that it refuses is overlong, with [wire.ErrNoRoom].
func (s *Socket) Next(limit func() int, room func(size int) bool) ([]byte, error) {
	_, r, err := s.Reader(context.Background())
	if err != nil {
		return nil, err
	}
	var overlong error
	for text, most := s.start[:0], limit(); ; {
		if len(text) == cap(text) {
			if more := min(len(text), most+1-len(text)); room != nil && len(text) >= wire.SmallMessage && overlong == nil && !room(more) {
				text, overlong = slices.Grow(ends(text), 32<<10), wire.ErrNoRoom
			} else {
				text = slices.Grow(text, max(more, 1))
			}
		}
		n, err := r.Read(text[len(text):cap(text)])
		if text = text[:len(text)+n]; len(text) > most || overlong != nil {
			text, overlong = slices.Grow(ends(text), 32<<10), cmp.Or(overlong, ErrOverlong)
		}
		switch {
		case errors.Is(err, io.EOF) && cap(text) == len(s.start):
			return slices.Clone(text), overlong
		case errors.Is(err, io.EOF):
			return text, overlong
		case err != nil:
			return nil, err
		}
	}
}

// Send writes a message, and closes the connection if that takes longer than timeout.
func (s *Socket) Send(text []byte, timeout time.Duration) error {
	s.stalled.Reset(timeout)
	defer s.stalled.Stop()
	return s.Write(context.Background(), websocket.MessageText, text)
}
