package transport

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

const (
	// longestPoll bounds how long a poll waits for a message.
	longestPoll = time.Minute
	// pollSize is how much one answer has, unless that is one message.
	pollSize = 4 << 20
)

// servePoll serves long-polling, in which no response is a stream.
func (in *inbound) servePoll() *refusal {
	if refused := in.admitMessage(allowedMethods); refused != nil {
		return refused
	}
	switch id := in.header(wire.HeaderSession); {
	case in.r.Method == http.MethodOptions:
		return nil
	case in.r.Method == http.MethodPost:
		number, refused := in.number("n", 0, 1<<53)
		if refused != nil {
			return refused
		} else if id == "" {
			return in.postFirst(number)
		}
		return in.postMessage(id, number)
	case id == "":
		return refuse(http.StatusBadRequest, wire.CodeInvalidRequest, "the request has no %s header: the answer to a first POST has it", wire.HeaderSession)
	case in.r.Method == http.MethodGet:
		return in.poll(id)
	case in.r.Method == http.MethodDelete:
		return in.delete(in.sessionWithID(id))
	}
	in.w.Header().Set("Allow", allowedMethods)
	return refuse(http.StatusMethodNotAllowed, wire.CodeInvalidRequest, "this is the endpoint for long-polling: send messages with POST, and fetch them with GET")
}

// number returns a parameter of the URL that is a whole number.
func (in *inbound) number(name string, unless, most uint64) (uint64, *refusal) {
	if !in.query.Has(name) {
		return unless, nil
	}
	n, err := strconv.ParseUint(in.query.Get(name), 10, 64)
	if err != nil || n > most {
		return 0, refuse(http.StatusBadRequest, wire.CodeInvalidRequest, "%s must be a whole number from 0 to %d", name, most)
	}
	return n, nil
}

// postFirst starts a session, with the POST's message if it has one.
func (in *inbound) postFirst(number uint64) *refusal {
	if refused := in.checkType(); refused != nil {
		return refused
	}
	body, refused := in.readBody()
	if refused != nil {
		return refused
	}
	c, id, refused := in.openChannel(true)
	if refused != nil {
		return refused
	}
	if len(body) == 0 {
		in.req.Method = http.MethodPost
		_ = in.server.gateway.Record(&in.req, nil)
		c.Stored()
	} else if refused = in.postToChannel(c.session, body, number); refused != nil {
		_ = in.server.sessions.Delete(c.session) // or else it ends unread
		return refused
	}
	in.w.Header()[wire.HeaderSession] = []string{id}
	in.w.WriteHeader(http.StatusAccepted)
	return nil
}

// polled is the messages of a channel from the offset that was asked for.
type polled struct{ Messages [][]byte }

// poll blocks until there are some, for as long as wait.
func (c *channel) poll(ctx context.Context, caller *wire.Caller, offset int, wait time.Duration) (polled, error) {
	reader, done, err := c.read(caller, offset)
	if err != nil {
		return polled{}, err
	}
	defer done()
	defer reader.Close()
	for timer := (*time.Timer)(nil); ; {
		// They count as sent only when the next poll asks for what follows them.
		switch messages, last, err := reader.Next(nil); {
		case errors.Is(err, session.ErrReplaced):
			return polled{}, nil
		case err != nil:
			return polled{}, session.ErrNoSuchPlace
		case len(messages) > 0:
			return polled{session.Within(messages, pollSize)}, nil
		case last:
			return polled{}, cluster.ErrMoved
		case timer == nil:
			timer = time.NewTimer(wait)
			defer timer.Stop()
		}
		select {
		case <-reader.Ready():
		case <-timer.C:
			return polled{}, nil
		case <-ctx.Done():
			return polled{}, nil
		}
	}
}

var noStore = []string{"no-store"}

func (in *inbound) poll(id string) *refusal {
	seq, refused := in.number("seq", 0, 1<<31-1)
	if refused != nil {
		return refused
	}
	seconds, refused := in.number("wait", uint64(wire.KeepAlive/time.Second), uint64(longestPoll/time.Second))
	if refused != nil {
		return refused
	}
	s, refused := in.sessionWithID(id)
	if refused != nil {
		in.recorded = in.r.Context().Err() != nil
		return refused
	}
	var got polled
	ctx, wait := in.r.Context(), time.Duration(seconds)*time.Second
	err := in.atChannel(ctx, s, func(c *channel) (err error) {
		got, err = c.poll(ctx, in.req.Caller, int(seq), wait)
		return err
	}, func(home cluster.Replica) (err error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(in.server.open, cancel)()
		if got, err = in.server.afar.poll.Call(ctx, home, reading{in.carried(), int(seq), wait}); ctx.Err() != nil {
			return nil
		}
		return err
	})
	if ctx.Err() != nil {
		return nil // as when a client ends its session and its poll at once
	}
	// It may have expired, or been blocked, during the wait.
	if refused := in.authenticate(in.credential()); refused != nil {
		return refused
	} else if err != nil {
		return refusalOf(err)
	}
	parts := append(make([][]byte, 0, 2*len(got.Messages)+2), messagesStart)
	for i, message := range got.Messages {
		if i > 0 {
			parts = append(parts, comma)
		}
		parts = append(parts, message)
	}
	end := strconv.AppendUint([]byte(`],"next":`), seq+uint64(len(got.Messages)), 10)
	in.w.Header()["Cache-Control"] = noStore
	writeBody(in.w, http.StatusOK, append(parts, append(end, '}')))
	return nil
}

var messagesStart, comma = []byte(`{"messages":[`), []byte(",")
