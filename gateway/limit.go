package gateway

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// A rate's time is counted in this many slots. A call counts for up to one slot longer than
// that time, so that no stretch of it ever has more calls than the limit.
const rateSlots = 60

const day = 24 * time.Hour

// meter counts the call against its limits. A later round of it counts only while it runs.
func (x *exchange) meter(limits []*policy.Limit, laterRound bool) (release func(), _ error) {
	var meters []cluster.Meter
	var owners []*policy.Limit
	for _, l := range limits {
		for _, name := range counters(l, &x.route.Query) {
			if l.Rate.Count > 0 && !laterRound {
				slot := (l.Rate.Per/rateSlots + time.Millisecond - 1).Truncate(time.Millisecond)
				meters = append(meters, cluster.Meter{Name: name + strconv.FormatInt(slot.Milliseconds(), 10), Limit: l.Rate.Count, Slot: slot, Span: rateSlots})
			}
			if l.Daily > 0 && !laterRound {
				meters = append(meters, cluster.Meter{Name: name + "daily", Limit: l.Daily, Slot: day})
			}
			if l.Concurrency > 0 {
				meters = append(meters, cluster.Meter{Name: name + "running", Limit: l.Concurrency})
			}
		}
		for len(owners) < len(meters) {
			owners = append(owners, l)
		}
	}
	if meters == nil {
		return func() {}, nil
	}
	taken, err := x.g.cluster.Take(meters)
	if err != nil || taken.Full == nil {
		return taken.Return, err
	}
	return nil, refuseOver(owners[slices.Index(meters, *taken.Full)], taken)
}

// counters returns the names under which a limit counts a query: one, or one for each of the caller's roles.
func counters(l *policy.Limit, q *policy.Query) (names []string) {
	name := wire.AppendQuote(make([]byte, 0, 128), l.Name)
	for _, per := range l.Per {
		switch name = append(name, per...); per {
		case "user":
			name = wire.AppendQuote(wire.AppendQuote(name, q.Caller.Issuer), q.Caller.Subject)
		case "server":
			name = wire.AppendQuote(name, q.Server)
		case "tool":
			name = wire.AppendQuote(append(wire.AppendQuote(name, q.Server), byte('0'+q.Kind)), itemName(q))
		}
	}
	for _, role := range l.Roles {
		if slices.Contains(l.Per, "role") && slices.Contains(q.Caller.Roles, role) && !slices.Contains(names, string(name)+string(wire.Quote(role))) {
			names = append(names, string(name)+string(wire.Quote(role)))
		}
	}
	if names == nil {
		return []string{string(name)}
	}
	return names
}

// itemName counts a server's resources as one, since one resource has any number of URIs.
func itemName(q *policy.Query) string {
	if q.Kind.HasURI() {
		return ""
	}
	return q.Name
}

func refuseOver(l *policy.Limit, taken cluster.Taken) error {
	seconds := max(int64(math.Ceil(taken.Wait.Seconds())), 1)
	when := fmt.Sprintf("retry in %d seconds, at %s", seconds, time.Now().Add(time.Duration(seconds)*time.Second).UTC().Format(time.RFC3339))
	var what string
	switch m := taken.Full; {
	case m.Slot == 0:
		what, when = fmt.Sprintf("limit of %d calls at once", m.Limit), "retry when one has ended, in a second or later"
	case m.Span == 0:
		what = fmt.Sprintf("quota of %d calls a day", m.Limit)
	default:
		what = fmt.Sprintf("limit of %d calls in %g seconds", m.Limit, l.Rate.Per.Seconds())
	}
	return wire.Limited("the %s is reached (rateLimits.%s), so this one did not run: %s", what, l.Name, when).
		WithData(wire.Object{wire.Field("retryAfterSeconds", wire.Int(seconds))})
}
