package upstream

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// watcher is one client's subscription to one resource of a legacy server or a built-in.
type watcher struct{ peer wire.Peer }

func uriParams(uri string) wire.Object { return wire.Object{wire.Text("uri", uri)} }

// watch holds a subscription until ctx ends, across restarts of the server. It
// returns early only if the subscription cannot be made in the first place.
func (l *link) watch(ctx context.Context, req *wire.Request, peer wire.Peer) error {
	ctx, cancel := until(ctx, l.ctx, errClosed)
	defer cancel()
	uri, w := req.Params.Text("uri"), &watcher{peer}
	defer l.dropWatcher(uri, w)

	var held atomic.Bool
	established := func() {
		if held.CompareAndSwap(false, true) {
			peer.Notify(wire.Notification{Method: wire.Acknowledged})
		} else if uri != "" { // it may have changed while the server was away
			peer.Notify(wire.Notification{Method: wire.Updated, Params: uriParams(uri)})
		}
	}
	for retry := (retrier{longest: longestRestart}); retry.next(ctx); {
		in, err := l.connectWithin(ctx)
		if err == nil {
			err = in.mayUse(req)
		}
		switch {
		case err != nil:
		case in.modern():
			err = in.listenTo(ctx, req, peer, established)
		default:
			if !held.Load() {
				in, err = l.addWatcher(ctx, req, w)
			}
			if err == nil {
				established()
				select {
				case <-in.ctx.Done():
				case <-ctx.Done():
				}
			}
		}
		if !held.Load() {
			return err
		}
	}
	return context.Cause(ctx)
}

func (l *link) connectWithin(ctx context.Context) (*instance, error) {
	ctx, cancel := l.server.withTimeout(ctx)
	defer cancel()
	return l.connect(ctx)
}

// listenTo holds a modern subscription to one resource or task until the server or ctx ends it.
func (in *instance) listenTo(ctx context.Context, req *wire.Request, peer wire.Peer, established func()) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	unacknowledged, stop := in.link.server.withTimeout(ctx)
	defer stop()
	acknowledged := context.AfterFunc(unacknowledged, func() { cancel(context.Cause(unacknowledged)) })
	notOffered := wire.Errorf(wire.CodeInvalidParams, "server %s offers no such subscription", in.link.server.config.Key)
	list, subject, change := "resourceSubscriptions", req.Params.Get("uri"), wire.Updated
	if subject == nil {
		list, subject, change = "taskIds", req.Params.Get("taskId"), wire.TaskChanged
	}
	filter := wire.Object{wire.Field(list, wire.Array([]wire.Value{subject}))}
	err := in.listen(&call{ctx: ctx, req: req, peer: peer, stream: func(n wire.Notification) {
		if n.Method == change {
			// A task's question that the client may not have is left for tasks/get to deal with.
			if questions, err := in.link.questionsIn(n.Params); err != nil || req.Client.Capabilities.Check(questions) != nil {
				n.Params = n.Params.With("inputRequests", wire.Value("{}"))
			}
			peer.Notify(n)
		} else if n.Method == wire.Acknowledged && acknowledged() {
			if taken, _ := wire.ParseArray(n.Params.Child("notifications").Get(list)); len(taken) == 0 {
				cancel(notOffered)
			} else {
				established()
			}
		}
	}}, filter)
	if err == nil {
		return notOffered
	}
	return err
}

func (in *instance) listen(c *call, filter wire.Object) error {
	in.link.register(c)
	defer in.link.unregister(c)
	_, err := in.exchange(c, wire.Listen, wire.Object{wire.Field("notifications", filter.Value())})
	return err
}

// addWatcher subscribes on a legacy link. The server is asked each time, so that
// every client gets its refusal.
func (l *link) addWatcher(ctx context.Context, req *wire.Request, w *watcher) (*instance, error) {
	select {
	case l.subscribing <- struct{}{}:
		defer func() { <-l.subscribing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	_, in, err := l.send(ctx, req, w.peer)
	if err == nil {
		l.noteWatcher(req.Params.Text("uri"), w)
	}
	return in, err
}

func (l *link) noteWatcher(uri string, w *watcher) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watchers == nil {
		l.watchers = map[string][]*watcher{}
	}
	l.watchers[uri] = append(l.watchers[uri], w)
}

// dropWatcher ends the server's subscription with the last client's.
func (l *link) dropWatcher(uri string, w *watcher) {
	l.mu.Lock()
	last := len(l.watchers[uri]) == 1 && l.watchers[uri][0] == w
	if last {
		delete(l.watchers, uri)
	} else if i := slices.Index(l.watchers[uri], w); i >= 0 {
		l.watchers[uri] = slices.Delete(l.watchers[uri], i, i+1)
	}
	l.mu.Unlock()
	if !last || !l.holds() { // or the next holder's subscription would end
		return
	}
	ctx, cancel := context.WithTimeout(l.ctx, courtesyTimeout)
	defer cancel()
	select {
	case l.subscribing <- struct{}{}:
		defer func() { <-l.subscribing }()
	case <-ctx.Done():
		return
	}
	if in := l.current(); in != nil && !slices.Contains(l.watched(), uri) {
		_, _ = in.request(ctx, wire.Unsubscribe, uriParams(uri)) // what still comes has no watcher
	}
}

func (l *link) watched() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.watchers))
}

// resubscribe gives a new instance the subscriptions of the one before it.
func (in *instance) resubscribe(ctx context.Context) {
	for _, uri := range in.link.watched() {
		_, _ = in.request(ctx, wire.Subscribe, uriParams(uri)) // the resource may be gone
	}
}

// updated passes a change on to those who watch the resource, or one that it is part of.
func (l *link) updated(n wire.Notification) {
	uri := n.Params.Text("uri")
	l.mu.Lock()
	var watchers []*watcher
	for whole, others := range l.watchers {
		if part, ok := strings.CutPrefix(uri, strings.TrimSuffix(whole, "/")); ok && (uri == whole || strings.IndexAny(part, "/?#") == 0) {
			watchers = append(watchers, others...)
		}
	}
	l.mu.Unlock()
	for _, w := range watchers {
		w.peer.Notify(n)
	}
}
