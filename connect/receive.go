package connect

import (
	"bufio"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/frame"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// firstEventTime is how long a stream may take to show that it gets through.
	firstEventTime = 2 * time.Second
	// keptTime is how long a gateway keeps a session that no one reads.
	keptTime = 5 * time.Minute
)

// reading is what has been learnt of the network. It belongs to the goroutine that reads the session.
type reading struct {
	polling  bool
	streamed bool          // one that fails after that may have met a takeover, and gets another try
	wait     time.Duration // of a poll
}

var errNoStream = errors.New("no event stream gets through")

// receive delivers a session's messages, each once and in order. It returns why the session is lost.
func (b *bridge) receive(s *session) error {
	next, heard := 0, time.Now()
	for failures, strikes, suspect := 0, 0, false; ; {
		var err error
		var worked bool
		if b.polling || suspect {
			worked, err = b.poll(s, &next, suspect)
		} else {
			if worked, err = b.stream(s, &next); worked && !errors.Is(err, errSilent) {
				b.streamed, strikes = true, 0
			}
		}
		switch status := refusalIn(err).status; {
		case s.ctx.Err() != nil:
			return context.Cause(s.ctx)
		case suspect && worked && (strikes > 0 || !b.streamed): // so it is not the gateway that is away
			slog.Info("event streams do not get through, so long-polling is used")
			b.polling = true
		case suspect && worked:
			strikes++
		case isLoss(err), status == http.StatusUnauthorized, status == http.StatusForbidden && refusalIn(err).own != nil,
			errors.Is(err, errNoToken) && !errors.Is(err, errNotNow), !worked && time.Since(heard) > keptTime:
			return err
		}
		// A gateway that restarts breaks a stream too, but its proxy then says so with a 5xx.
		if suspect = !b.polling && !suspect && (errors.Is(err, errNoStream) || errors.Is(err, errSilent)); worked {
			failures, heard = 0, time.Now()
		} else if !suspect {
			wire.Sleep(s.ctx, pause(failures))
			failures++
		}
	}
}

// stream reads events until their connection ends, and reports whether any came.
func (b *bridge) stream(s *session, next *int) (worked bool, _ error) {
	watch := newWatchdog(s.ctx)
	defer watch.stop()
	header := http.Header{"Accept": {wire.TypeEvents}, wire.HeaderLastEventID: {s.id + "-" + strconv.Itoa(*next)}}
	resp, err := b.do(watch, firstEventTime, http.MethodGet, b.at(wire.PathSSE), header, nil)
	if r := refusalIn(err); r.own == nil && r.status != 0 && (r.status < http.StatusBadGateway || r.status > http.StatusServiceUnavailable) {
		return false, errors.Join(errNoStream, errors.New(err.Error()))
	} else if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	body, began := watch.guard(resp.Body, firstEventTime), time.Now()
	for lines, events := bufio.NewReaderSize(body, 64<<10), (frame.Events{Limit: largest}); ; {
		before := events.LastID
		kind, data, err := events.Next(lines)
		switch {
		case err != nil && !worked:
			return false, errors.Join(errNoStream, watch.explain(err))
		case err != nil:
			wire.Sleep(s.ctx, 100*time.Millisecond-time.Since(began))
			return true, watch.explain(err)
		case kind == frame.EndpointEvent:
			worked, body.allow = true, silence
		case worked && events.LastID != before: // or else it was cut off
			b.deliver(data)
			*next++
		}
	}
}

// poll fetches messages once. With atOnce it waits for none.
func (b *bridge) poll(s *session, next *int, atOnce bool) (worked bool, _ error) {
	wait, began := b.wait, time.Now()
	if atOnce {
		wait = 0
	}
	target := b.at(wire.PathPoll, "seq="+strconv.Itoa(*next), "wait="+strconv.Itoa(int(wait.Seconds())))
	_, body, err := b.fetch(s.ctx, http.MethodGet, target, s.id, nil, wait+wire.KeepAlive)
	if took := time.Since(began); err != nil && refusalIn(err).own == nil && took >= time.Second && !atOnce {
		b.wait = min(max(took/2, time.Second), b.wait) // something cuts a connection that is idle for that long
	}
	if err != nil {
		return false, err
	}
	answer, _ := wire.ParseObject(body)
	messages, err := wire.ParseArray(answer.Get("messages"))
	if err != nil || answer.Get("messages") == nil {
		return false, errNoGateway // as on a network that wants a login first
	}
	if len(messages) == 0 && !atOnce && time.Since(began) >= wait.Truncate(time.Second) {
		b.wait = min(b.wait+time.Second/8, wire.KeepAlive) // the cut may have been by chance
	}
	for _, m := range messages {
		b.deliver(m)
	}
	*next += len(messages)
	return true, nil
}
