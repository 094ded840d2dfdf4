package connect

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// outage is how long messages wait for a gateway that has been there, and firstOutage for one that never has.
	outage, firstOutage = time.Minute, 3 * time.Second
	// postTime bounds a POST, which waits while one replica hands its session to another.
	postTime = 45 * time.Second
)

// sender is the state of the one goroutine that sends.
type sender struct {
	session *session // nil while there is none
	reached bool
	failure error     // of the last message that could not be sent
	failing time.Time // since when; zero while the gateway answers
	failed  time.Time // when last
}

// session is one with the gateway.
type session struct {
	id string
	// ctx ends, with the reason, when the session is lost.
	ctx  context.Context
	lose context.CancelCauseFunc
	read chan struct{} // closed when its reader has ended
	sent int           // the number of its last message
}

// sendAll sends the client's messages in their order, until they have ended and have their answers.
func (b *bridge) sendAll(ctx context.Context, queue <-chan *outgoing) {
	var renew <-chan time.Time
	for renewal := time.Second; ctx.Err() == nil && (queue != nil || b.waiting()); {
		var lost <-chan struct{}
		if b.session != nil {
			lost, renewal = b.session.ctx.Done(), max(renewal, time.Second)
		}
		if renew == nil && renewal > 0 && b.deaf(b.session != nil) {
			renew = time.After(renewal)
		}
		select {
		case o, more := <-queue:
			if !more {
				queue = nil
			} else {
				b.send(ctx, o)
			}
		case <-lost:
			b.drop(ctx)
		case <-renew:
			renew, renewal = nil, b.renew(unattended(ctx), renewal)
		case <-b.settled:
		case <-ctx.Done():
		}
	}
}

// renew has a client that only listens hear of changes again. It returns how soon to try
// after that, or 0 if there is no use in it until the client asks for something.
func (b *bridge) renew(ctx context.Context, last time.Duration) time.Duration {
	var err error
	if b.session == nil {
		err = b.begin(ctx)
	}
	for _, o := range b.lapsed() {
		// An earlier try may have arrived after all.
		for _, o := range []*outgoing{{text: cancellation(o.messages[0].ID).Bytes()}, o} {
			if err == nil {
				err = b.post(ctx, b.session, o, false)
			}
		}
	}
	switch {
	case err == nil:
		return time.Second
	case passing(err) || b.session != nil:
		return min(2*last, 10*time.Second)
	}
	return 0
}

// send gets a message to the gateway, or else answers it.
func (b *bridge) send(ctx context.Context, o *outgoing) {
	doubtful := false // the session may have it
	for tries := 0; b.wanted(o) || doubtful; tries++ {
		if b.lost() {
			if b.drop(ctx); doubtful && o.has(func(m *wire.Message) bool { return m.Method == wire.CallTool }) {
				b.fail(o, errLost)
				return
			}
			doubtful = false
		}
		var err error
		if b.session == nil && o.messages != nil && !o.has((*wire.Message).IsRequest) {
			return // an answer or a notification is about the session that it was meant for
		} else if b.session == nil {
			err = b.begin(ctx)
		}
		if err == nil {
			err = b.post(ctx, b.session, o, doubtful)
			doubtful = doubtful || mayHaveArrived(err)
		}
		switch {
		case err == nil || ctx.Err() != nil:
			return
		case b.lost() && (tries < 3 || doubtful), passing(err) && b.patient():
			wire.Sleep(ctx, pause(tries))
			continue
		case doubtful:
			err = errors.New(err.Error() + ": outcome unknown")
		}
		b.fail(o, err)
		return
	}
}

func (b *bridge) lost() bool { return b.session != nil && b.session.ctx.Err() != nil }

// patient notes that the gateway is away, and reports whether messages still wait for it.
func (b *bridge) patient() bool {
	now := time.Now()
	if b.failing.IsZero() || now.Sub(b.failed) > outage { // it may have been back meanwhile
		b.failing = now
	}
	b.failed = now
	return now.Sub(b.failing) < firstOutage || b.reached && now.Sub(b.failing) < outage
}

var errLost = errors.New("the session with the gateway was lost before it answered: outcome unknown")

func pause(failures int) time.Duration {
	return min(50*time.Millisecond<<min(failures, 6), 2*time.Second)
}

// passing reports whether the same request could succeed later.
func passing(err error) bool {
	status := refusalIn(err).status
	return status == 0 && !errors.Is(err, errNoToken) && !errors.Is(err, errNoGateway) || errors.Is(err, errNotNow) || status >= http.StatusInternalServerError || status == http.StatusRequestTimeout
}

func mayHaveArrived(err error) bool {
	op, _ := errors.AsType[*net.OpError](err)
	return err != nil && passing(err) && refusalIn(err).own == nil && !errors.Is(err, errNoToken) && (op == nil || op.Op != "dial" && op.Op != "proxyconnect") ||
		refusalIn(err).status == http.StatusServiceUnavailable // another replica may have taken it, and then died
}

// isLoss reports whether the gateway has said that a session is of no more use.
func isLoss(err error) bool {
	r := refusalIn(err)
	return r.own != nil && (r.status == http.StatusNotFound || r.status == http.StatusGone || r.status == http.StatusConflict)
}

// post makes one try. A message that is sent again keeps its number, by which the gateway knows it.
func (b *bridge) post(ctx context.Context, s *session, o *outgoing, again bool) error {
	if !again {
		s.sent++
	}
	const slowest = 100 << 10 // bytes a second
	within := postTime + time.Duration(len(o.text)/slowest)*time.Second
	began := time.Now()
	_, _, err := b.fetch(ctx, http.MethodPost, b.at(wire.PathPoll, "n="+strconv.Itoa(s.sent)), s.id, o.text, within)
	if err == nil {
		b.failing = time.Time{}
		b.noteTaken(o, began)
	} else if isLoss(err) {
		s.lose(err)
	}
	return err
}

var errNoGateway = errors.New("what answers at the URL is not a gateway")

// begin starts a session, which is like the last.
func (b *bridge) begin(ctx context.Context) error {
	header, _, err := b.fetch(ctx, http.MethodPost, b.at(wire.PathPoll), "", nil, silence)
	if r := refusalIn(err); err == nil && header.Get(wire.HeaderSession) == "" || r.own == nil && (r.status == http.StatusNotFound || r.status == http.StatusMethodNotAllowed) {
		return fmt.Errorf("%w, or a proxy does not pass on %s", errNoGateway, b.at(wire.PathPoll).Path)
	} else if err != nil {
		return err
	}
	s := &session{id: header.Get(wire.HeaderSession), read: make(chan struct{})}
	s.ctx, s.lose = context.WithCancelCause(unattended(ctx))
	b.session, b.reached = s, true
	go func() {
		defer close(s.read)
		s.lose(b.receive(s))
	}()
	for _, o := range b.replay() {
		b.expect(o)
		if err := b.post(ctx, s, o, false); err != nil {
			b.withdraw(o.messages[0].ID)
			s.lose(err)
			return err
		}
	}
	return nil
}

// drop gives up a session that is lost, and all that it owed.
func (b *bridge) drop(ctx context.Context) {
	s := b.session
	<-s.read
	if ctx.Err() != nil {
		return
	}
	slog.Warn("the session is lost; the next will be a new one", "error", context.Cause(s.ctx))
	for _, id := range b.unanswered() {
		b.write(cancellation(id).Line())
	}
	for _, id := range b.lose(false) {
		b.answer(id, wire.Errorf(wire.CodeInternal, "gateway connect: %v (%v)", errLost, context.Cause(s.ctx)))
	}
	b.leave(ctx)
}

// leave ends the session, if there is one.
func (b *bridge) leave(ctx context.Context) {
	if s := b.session; s != nil {
		b.session = nil
		s.lose(nil)
		ctx, cancel := context.WithTimeout(unattended(context.WithoutCancel(ctx)), time.Second)
		defer cancel()
		_, _, _ = b.fetch(ctx, http.MethodDelete, b.at(wire.PathPoll), s.id, nil, time.Second) // or else it ends unread
	}
}
