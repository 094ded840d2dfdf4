package upstream

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// audience is who has used a link. Nothing in a question or a log line says which
// call it belongs to, and either can trail its call. So unless the transport tells,
// it goes to a client only when no other user could be meant.
type audience struct {
	last     wire.Owner
	switched time.Time // when last took over from another user; zero if there was never another
}

// nobody stands in for the call of a message that is known to be no client's.
var nobody = new(call)

// note takes the start or the end of a call.
func (a *audience) note(c *call) {
	if c.req != nil && c.req.Caller.User() != a.last {
		if a.last != (wire.Owner{}) {
			a.switched = time.Now()
		}
		a.last = c.req.Caller.User()
	}
}

// running returns the clients' calls, newest first. The caller holds l.mu.
func (l *link) running() []*call {
	var calls []*call
	for _, c := range l.calls {
		if c.req != nil && c.stream == nil {
			calls = append(calls, c)
		}
	}
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(b.id, a.id) })
	return calls
}

// askersFor returns the calls that a question may belong to, the likeliest first,
// and the link's owner if it has one. They are all one user's.
func (in *instance) askersFor(on *call) ([]*call, wire.Peer) {
	if on != nil && on.req != nil {
		return []*call{on}, nil
	}
	l, tasks := in.link, in.tasks.unfinished()
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := l.running()
	slices.SortStableFunc(calls, func(a, b *call) int { return cmp.Compare(a.questions.Load(), b.questions.Load()) })
	if l.private() {
		return calls, l.beyond()
	}
	another := func(c *call) bool { return c.req.Caller.User() != l.audience.last }
	if on != nil || time.Since(l.audience.switched) < l.server.config.Timeout || slices.ContainsFunc(calls, another) || slices.ContainsFunc(tasks, another) {
		return nil, nil
	}
	return calls, nil
}

// listenerFor returns who hears a log line or another notification, or nil. A shared
// link must have had only one user, since a server logs at any time.
func (l *link) listenerFor(n wire.Notification, on *call) wire.Peer {
	if on != nil && on.req != nil {
		return on.peer
	}
	if on == nobody || !l.private() && on != nil {
		return nil
	}
	if peer := l.callerFor(n); peer != nil || !l.private() {
		return peer
	}
	return l.beyond()
}

// callerFor returns the peer of a call here that wants a notification, or nil. The link may be nil.
func (l *link) callerFor(n wire.Notification) wire.Peer {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.running() {
		if (l.private() || l.audience.switched.IsZero()) && (c.req.LogLevel != 0 || !c.req.Client.Modern()) && c.req.LogLevel.Admits(n) {
			return c.peer
		}
	}
	return nil
}
