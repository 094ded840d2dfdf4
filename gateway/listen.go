package gateway

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// subscribe holds one subscription to one resource.
func (x *exchange) subscribe(ctx context.Context) (result wire.Result, err error) {
	out := *x.req
	if out.Params, err = x.resolve(ctx, wire.Resource, x.req.Params); err == nil {
		err = x.begin()
	}
	if err != nil {
		return result, err
	}
	return x.forward(ctx, &out, x.peer)
}

// listen tells the client of changes to its lists and to the resources that it names.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/patterns/subscriptions
func (x *exchange) listen(ctx context.Context) (wire.Result, error) {
	filter, err := wire.ParseObject(x.req.Params.Get("notifications"))
	uris, badURIs := wire.ParseArray(filter.Get("resourceSubscriptions"))
	tasks, badTasks := wire.ParseArray(filter.Get("taskIds"))
	x.call.Arguments = filter.Without("taskIds").Value()
	switch limit := x.g.now().Limits.Subscriptions; {
	case filter == nil || err != nil || badURIs != nil || badTasks != nil:
		return wire.Result{}, wire.Errorf(wire.CodeInvalidParams, `"notifications" must be an object, and its subscriptions lists`)
	case tasks != nil && !x.req.TakesTasks():
		return wire.Result{}, errNoTasksExtension
	case len(uris)+len(tasks) > limit:
		return wire.Result{}, wire.Limited("a stream can have %d subscriptions (limits.subscriptions)", limit)
	}
	if err := x.begin(); err != nil {
		return wire.Result{}, err
	}
	l := x.g.hub.add(x)
	defer x.g.hub.remove(l)
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var agreed wire.Object
	for _, kind := range wire.Kinds {
		if filter.True(kind.Filter) {
			agreed = agreed.With(kind.Filter, wire.Value("true"))
		}
	}
	x.gather(ctx)
	seen := x.digests(agreed)
	changes := &heldBack{peer: x.peer, latest: map[string]wire.Notification{}}
	if held := x.subscribeAll(ctx, "uri", uris, changes, &watching); held != nil {
		agreed = agreed.With("resourceSubscriptions", wire.Array(held))
	}
	if held := x.subscribeAll(ctx, "taskId", tasks, changes, &watching); held != nil {
		agreed = agreed.With("taskIds", wire.Array(held))
	}
	if _, failed := x.record(wire.Result{}, context.Cause(ctx)); failed != nil {
		return wire.Result{}, failed
	}
	x.peer.Notify(wire.Notification{Method: wire.Acknowledged, Params: wire.Object{wire.Field("notifications", agreed.Value())}})
	changes.release()
	for {
		select {
		case <-ctx.Done():
			if cause := context.Cause(ctx); wire.AsError(cause).Outcome == wire.OutcomeDenied {
				return wire.Result{}, cause
			}
			return wire.Result{}, nil
		case <-l.changed:
		}
		// Only what this caller sees counts, so it learns nothing of the rest.
		now := x.digests(agreed)
		for _, kind := range wire.Kinds {
			if notice := kind.Changed; now[notice] != seen[notice] {
				seen[notice] = now[notice] // two kinds share one
				x.peer.Notify(wire.Notification{Method: notice})
			}
		}
		// A session's stream belongs to the roles that it began under. Its client opens the next.
		if !x.req.Client.Modern() && !slices.Equal(x.view().Caller.Roles, x.req.Caller.Roles) {
			return wire.Result{}, nil
		}
	}
}

// digests returns, for each change notice in filter, a digest of the lists that it is about.
func (x *exchange) digests(filter wire.Object) map[string]string {
	view, digests := x.view(), map[string]string{}
	for kind, info := range wire.Kinds {
		if filter.True(info.Filter) {
			digests[info.Changed] += view.List(wire.Kind(kind), x.req.Client.Modern()).Summary().Digest
		}
	}
	return digests
}

// heldBack keeps the latest change of each subject until release, since nothing may
// come before the acknowledgment.
type heldBack struct {
	peer   wire.Peer
	mu     sync.Mutex
	latest map[string]wire.Notification // nil once released
}

func (h *heldBack) notify(subject string, n wire.Notification) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.latest != nil {
		h.latest[subject] = n
	} else {
		h.peer.Notify(n)
	}
}

func (h *heldBack) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, n := range h.latest {
		h.peer.Notify(n)
	}
	h.latest = nil
}

// subscribeAll takes each URI or task id along the path, and returns those that are now watched.
func (x *exchange) subscribeAll(ctx context.Context, key string, subjects []wire.Value, changes *heldBack, watching *sync.WaitGroup) (held []wire.Value) {
	outcomes := map[string]*Subscriber{}
	for _, subject := range subjects {
		if outcomes[string(subject)] != nil {
			continue
		}
		req := *x.req
		req.Method, req.Params, req.Meta = wire.Subscribe, wire.Object{wire.Field(key, subject)}, nil
		req.CallID, req.Began = x.callID(), time.Now()
		s := NewSubscriber(func(n wire.Notification) { changes.notify(key+string(subject), n) })
		outcomes[string(subject)] = s
		watching.Go(func() { s.Run(ctx, x.g, &req) })
	}
	for _, subject := range subjects {
		if s := outcomes[string(subject)]; s != nil && s.Outcome() == nil {
			held = append(held, subject)
		}
		delete(outcomes, string(subject))
	}
	return held
}
