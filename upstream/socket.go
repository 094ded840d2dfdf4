package upstream

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpgateway/mcp-gateway/internal/frame"
)

// dialSocket gives the instance a conn to a server over WebSocket.
func dialSocket(ctx context.Context, in *instance) error {
	s, upgrade := in.link.server, &upgrade{remote: newRemote(in)}
	conn, _, err := websocket.Dial(ctx, s.endpoint.url.String(), &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: upgrade}, HTTPHeader: s.endpoint.header, Subprotocols: []string{frame.Subprotocol},
	})
	if upgrade.err != nil {
		return upgrade.err
	} else if err != nil {
		return misbehaved(err, "does not speak WebSocket as it should")
	}
	p := &pipe{outbox: make(chan outgoing)}
	p.attach(in, p)
	// It is closed in the proper way first. A server that works in one thread answers no ping during a call.
	open, closed := context.WithCancel(context.Background())
	socket := frame.NewSocket(open, conn, max(s.config.Timeout, time.Minute))
	// The handshake's own goroutine keeps the count above zero.
	s.pool.background.Go(func() {
		defer closed()
		defer context.AfterFunc(in.ctx, func() { time.AfterFunc(lastWords, closed) })()
		p.pour(socket.Send)
		_ = socket.Close(websocket.StatusNormalClosure, "")
	})
	s.pool.background.Go(func() {
		var err error
		for err == nil {
			err = p.take(socket.Next(p.limit, nil))
		}
		if closing, ok := errors.AsType[websocket.CloseError](err); ok {
			closing.Reason = string(in.hide([]byte(closing.Reason)))
			err = closing
		}
		p.broke(err)
	})
	return nil
}

// upgrade makes the request that opens a WebSocket as any other to its server is made.
type upgrade struct {
	*remote
	err error
}

func (u *upgrade) RoundTrip(req *http.Request) (resp *http.Response, _ error) {
	if resp, u.err = u.do(req.Context(), req.Method, req.Header.Clone(), nil, nil); u.err == nil && resp.StatusCode != http.StatusSwitchingProtocols {
		defer drain(resp.Body)
		resp, u.err = nil, u.refusal(req.Context(), resp)
	}
	return resp, u.err
}
