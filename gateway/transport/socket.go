package transport

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/net/http/httpguts"

	"github.com/mcpgateway/mcp-gateway/internal/frame"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

const (
	// bearerProtocol and a token are offered as a subprotocol by a client that can set no header, as a web page cannot.
	bearerProtocol = "bearer."
	// pongTime is how long a client may answer no ping. It cannot while it sends a large message.
	pongTime = 2 * time.Minute
)

func (in *inbound) subprotocols() []string {
	return strings.FieldsFunc(strings.Join(in.r.Header["Sec-Websocket-Protocol"], ","), func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

// credential returns the request's, as an Authorization header has it.
func (in *inbound) credential() string {
	header := in.header("Authorization")
	if header == "" && in.path == wire.PathSocket {
		for _, offered := range in.subprotocols() {
			if token, ok := strings.CutPrefix(offered, bearerProtocol); ok {
				return "Bearer " + token
			}
		}
	}
	return header
}

// serveSocket serves MCP over WebSocket. The session is the connection's, and ends with it.
func (in *inbound) serveSocket() *refusal {
	if refused := in.admitMessage("GET, OPTIONS"); refused != nil || in.r.Method == http.MethodOptions {
		return refused
	}
	if offered := in.subprotocols(); in.r.Method != http.MethodGet || !httpguts.HeaderValuesContainsToken(in.r.Header["Upgrade"], "websocket") {
		in.w.Header().Set("Upgrade", "websocket")
		return refuse(http.StatusUpgradeRequired, wire.CodeInvalidRequest, "this is a WebSocket endpoint, and the request has no Upgrade header: a proxy must pass that on")
	} else if len(offered) > 0 && !slices.Contains(offered, frame.Subprotocol) {
		return refuse(http.StatusBadRequest, wire.CodeInvalidRequest, "the subprotocols must include %s", frame.Subprotocol)
	}
	c, _, refused := in.openChannel(false)
	if refused != nil {
		return refused
	}
	server := in.server
	// The guard has checked the origin.
	conn, err := websocket.Accept(in.w, in.r, &websocket.AcceptOptions{Subprotocols: []string{frame.Subprotocol}, InsecureSkipVerify: true})
	if in.req.Method = http.MethodGet; err != nil { // and it has been answered
		_ = server.gateway.Record(&in.req, wire.Errorf(wire.CodeInvalidRequest, "%.300v", err))
		_ = server.sessions.Delete(c.session) // or else it ends unread
		return nil
	}
	_ = server.gateway.Record(&in.req, nil)
	server.unfinished.Add(1)
	// In a goroutine of its own it lets go of what net/http has for the connection.
	go (&socket{inbound: inbound{server: server, path: in.path, r: in.r, req: in.req}, channel: c, credential: in.credential()}).serve(conn)
	return nil
}

// socket is one connection. Its inbound is the request that has opened it.
type socket struct {
	inbound
	channel    *channel
	credential string
}

func (s *socket) serve(conn *websocket.Conn) {
	server, c := s.server, s.channel
	server.metrics.channelStreams.Inc()
	defer server.metrics.channelStreams.Dec()
	defer server.unfinished.Add(-1)
	defer c.attend()()
	defer func() { _ = server.sessions.Delete(c.session) }() // or else it ends unread

	// When its caller's access ends it takes no more requests, and is closed after those that run.
	allowed, cancel := s.untilExpiry(context.Background())
	defer cancel()
	defer context.AfterFunc(allowed, func() { c.windDown(0) })()
	defer server.gateway.Watch(new(s.req), cancel)()

	open, closed := context.WithCancel(context.Background())
	defer closed()
	ws := frame.NewSocket(open, conn, pongTime)
	go func() {
		defer closed()
		s.read(ws)
	}()
	switch err := s.write(open, ws); {
	case errors.Is(err, session.ErrGone):
		_ = ws.Close(websocket.StatusTryAgainLater, "the client has fallen too far behind, and messages were lost")
	case err != nil:
	case allowed.Err() != nil:
		_ = ws.Close(websocket.StatusPolicyViolation, "the token has expired, or is no longer allowed")
	case server.open.Err() != nil:
		_ = ws.Close(websocket.StatusServiceRestart, "the gateway is stopping: connect again")
	default:
		_ = ws.Close(websocket.StatusNormalClosure, "the session has ended")
	}
}

// write sends the channel's messages, and returns nil after the last.
func (s *socket) write(open context.Context, ws *frame.Socket) error {
	reader, _ := s.channel.Read()
	defer reader.Close()
	for batch := [][]byte(nil); ; {
		var last bool
		var err error
		if batch, last, err = reader.Next(batch[:0]); err != nil {
			return err
		}
		for _, text := range batch {
			if err := ws.Send(text, writeTimeout*time.Duration(1+len(text)/writeChunk)); err != nil {
				return err
			}
			reader.Confirm(1)
		}
		if clear(batch); last {
			return nil
		}
		select {
		case <-reader.Ready():
		case <-open.Done():
			return open.Err()
		}
	}
}

// read takes each message as it would that of a request with the connection's token.
func (s *socket) read(ws *frame.Socket) {
	limit := func() int { return int(s.server.site.Load().Limits.MessageSize) }
	for {
		arriving := s.server.rooms.requests.Hold(s.req.Caller.User())
		text, err := ws.Next(limit, func(size int) bool { return arriving.Take(context.Background(), size, roomWait) })
		if arriving.Release(); err != nil && !errors.Is(err, frame.ErrOverlong) && !errors.Is(err, wire.ErrNoRoom) {
			return
		}
		in := &inbound{server: s.server, site: s.server.site.Load(), path: s.path, r: s.r, req: s.req}
		in.req.Method, in.req.Began, in.req.Trace = "", time.Now(), wire.Trace{}
		refused := in.authenticate(s.credential)
		switch {
		case errors.Is(err, wire.ErrNoRoom):
			refused, in.id = cmp.Or(refused, errNoRoom), frame.RequestID(text)
		case err != nil:
			refused, in.id = cmp.Or(refused, in.tooLarge()), frame.RequestID(text)
		case refused != nil:
			in.name(text)
		default:
			_ = s.channel.admit(&in.req) // which one token cannot fail
			refused = s.channel.receive(in, text, 0)
		}
		if refused == nil {
			continue
		} else if in.req.Method == "" && err == nil {
			in.id = nil // that of an answer is the gateway's own
		}
		response := in.refused(refused.err)
		if in.id == nil && (refused.status == http.StatusUnauthorized || refused.status == http.StatusForbidden) {
			return // a running call would wait in vain for this answer, or could not be cancelled
		}
		s.channel.Append(response.Line())
	}
}
