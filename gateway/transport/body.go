package transport

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// rooms bounds what users' messages take. They are apart, so that a call which has its room never waits for one that wants the same.
type rooms struct {
	// arriving is for small bodies while they are read, and requests for large ones until they are answered.
	arriving, requests, results wire.Room
}

func (r *rooms) resize(limits config.Limits) {
	for _, room := range []*wire.Room{&r.arriving, &r.requests, &r.results} {
		room.Resize(int(limits.MessageMemory))
	}
}

const (
	// roomWait is how long a request waits for room. It is not read meanwhile.
	roomWait = time.Second
	// connectionSize is about what a connection takes while a request is read from it.
	connectionSize = 24 << 10
	// strangerWait is how long a refused request has for its body.
	strangerWait = 2 * time.Second
)

var errNoRoom = &refusal{http.StatusTooManyRequests, wire.ErrNoRoom}

// hold gives a request whose caller is known the means to take room.
func (in *inbound) hold() {
	user := in.req.Caller.User()
	in.body, in.req.Hold = in.server.rooms.requests.Hold(user), in.server.rooms.results.Hold(user)
}

// release is called when the response is written.
func (in *inbound) release() {
	in.body.Release()
	in.req.Hold.Release()
}

// giveUp keeps a request that is refused from holding its connection with a slow body, which net/http would wait for.
func (in *inbound) giveUp() {
	if in.r.ContentLength != 0 && !in.hasBody {
		in.w.Header().Set("Connection", "close")
		_ = http.NewResponseController(in.w).SetReadDeadline(time.Now().Add(strangerWait))
	}
}

// peek reads a refused message only to say what was tried, and only if it is small.
func (in *inbound) peek() {
	if size := in.r.ContentLength; 0 < size && size <= 16<<10 {
		_ = http.NewResponseController(in.w).SetReadDeadline(time.Now().Add(strangerWait))
		body := make([]byte, size)
		if _, err := io.ReadFull(in.r.Body, body); err == nil {
			in.hasBody = true
			in.name(body)
		}
	}
}

func (in *inbound) readBody() (body []byte, _ *refusal) {
	ctx, limit, size := in.r.Context(), int64(in.site.Limits.MessageSize), in.r.ContentLength
	if size > limit {
		return nil, in.tooLarge()
	}
	arriving := in.server.rooms.arriving.Hold(in.req.Caller.User())
	defer arriving.Release()
	hold, wanted := arriving, connectionSize+int(size)
	if size < 0 {
		wanted = connectionSize + wire.SmallMessage
	} else if size > wire.SmallMessage {
		hold, wanted = in.body, int(size)
	}
	if !hold.Take(ctx, wanted, roomWait) {
		return nil, errNoRoom
	}
	var err error
	if size >= 0 {
		body = make([]byte, size)
		_, err = io.ReadFull(in.r.Body, body)
	} else {
		body, err = io.ReadAll(in.body.Meter(ctx, io.LimitReader(in.r.Body, limit+1), roomWait))
	}
	switch {
	case int64(len(body)) > limit:
		return nil, in.tooLarge()
	case errors.Is(err, wire.ErrNoRoom):
		return nil, errNoRoom
	case err != nil:
		return nil, refuse(http.StatusBadRequest, wire.CodeParse, "the request's body ended early")
	}
	in.hasBody = true
	return body, nil
}

func (in *inbound) tooLarge() *refusal {
	return &refusal{http.StatusRequestEntityTooLarge, wire.Limited("the message is larger than %v (limits.messageSize)", in.site.Limits.MessageSize)}
}
