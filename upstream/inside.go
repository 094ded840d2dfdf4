package upstream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// inside runs a built-in for its server. Of the common link it uses the listing, the watchers and the lifetime.
type inside struct {
	builtin.Server
	server *Server
	offer  atomic.Pointer[builtin.Offer] // nil until it has listed
	turns  turns

	mu        sync.Mutex
	endpoints map[endpointID]*endpoint
}

func newInside(s *Server) *inside {
	p := s.pool
	b := &inside{server: s, turns: turns{limit: s.config.Concurrency}, endpoints: map[endpointID]*endpoint{}}
	b.Server = newBuiltin(&builtin.Env{
		Server: s.config, DataDir: p.dataDir, Store: p.store, Limits: p.limits.Load, Send: b.send,
		UserDir: func(user wire.Owner) string { return userDir(p.dataDir, user) },
	})
	return b
}

// supervise keeps the listing current, and closes the built-in after its last call.
func (b *inside) supervise() {
	s := b.server
	for failures := 0; s.ctx.Err() == nil; {
		began, wait := time.Now(), s.config.RefreshInterval
		if err := b.list(); err != nil {
			failures++
			wait = min(wait, backoff(failures, longestRestart))
			s.report(Status{State: Down, Problem: s.describe(err)})
		} else {
			failures = 0
			s.report(Status{State: Ready})
			wait = max(wait, min(10*time.Since(began), 5*wait)) // so that watching a large folder takes little
		}
		select {
		case <-time.After(wait):
		case <-s.hurry:
		case <-s.ctx.Done():
		}
	}
	<-s.common.ctx.Done()
	b.Close()
	b.closeIdle()
}

func (b *inside) list() (err error) {
	s := b.server
	defer b.survive(&err)
	ctx, cancel := context.WithTimeoutCause(s.ctx, s.config.StartTimeout, fmt.Errorf("it was not ready within %v (startTimeout)", s.config.StartTimeout))
	defer cancel()
	offer, err := b.List(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	before := b.offer.Swap(offer)
	if offer == before {
		return nil
	} else if !s.config.Auth.Personal() { // or each user is shown it once they have a credential
		s.common.publish(&offer.Listing)
	}
	for _, warning := range offer.Warnings {
		if before != nil && !slices.Contains(before.Warnings, warning) { // the first are in the report of the start
			slog.Warn("a built-in server has left something out", "server", s.config.Key, "warning", s.scrub(warning))
		}
	}
	for _, uri := range s.common.watched() {
		if before != nil && before.Versions[uri] != offer.Versions[uri] {
			s.common.updated(wire.Notification{Method: wire.Updated, Params: uriParams(uri)})
		}
	}
	return nil
}

// survive keeps a fault in a parser of other people's data from ending the gateway.
func (b *inside) survive(err *error) {
	if cause := recover(); cause != nil {
		slog.Error("a built-in server has failed", "server", b.server.config.Key, "error", fmt.Sprint(cause), "stack", string(debug.Stack()))
		*err = lost(errors.New("the gateway's code for it has failed, as its log says"))
	}
}

// listing waits for the first.
func (b *inside) listing(ctx context.Context) (*builtin.Offer, error) {
	if b.offer.Load() == nil {
		b.server.Listed(ctx)
	}
	if offer := b.offer.Load(); offer != nil {
		return offer, nil
	} else if b.server.retired() {
		return nil, errReplaced
	}
	return nil, unavailable(errors.New(b.server.Status().Problem))
}

func (b *inside) serve(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	s := b.server
	l, err := s.share()
	if err != nil {
		return wire.Result{}, err
	}
	defer s.pool.release(l)
	req.Clock.Start(wire.ForServer)
	defer req.Clock.Stop(wire.ForServer)
	switch offer, err := b.listing(ctx); {
	case err != nil:
		return wire.Result{}, err
	case req.Params.Has("task") && req.Client.Version == wire.LegacyVersion:
		return wire.Result{}, wire.ErrNoTask
	case wire.Interactive(req.Method):
		return b.run(ctx, req, peer)
	case req.Method == wire.Complete:
		return wire.NewResult(wire.Field("completion", wire.Value(`{"values":[]}`))), nil
	case req.Method == wire.Subscribe && offer.Versions[req.Params.Text("uri")] != 0:
		uri, w := req.Params.Text("uri"), &watcher{peer}
		l.noteWatcher(uri, w)
		defer l.dropWatcher(uri, w)
		peer.Notify(wire.Notification{Method: wire.Acknowledged})
		<-ctx.Done()
		return wire.Result{}, context.Cause(ctx)
	}
	return wire.Result{}, wire.Errorf(wire.CodeInvalidParams, "server %s offers no such subscription or task", s.config.Key)
}

func (b *inside) run(ctx context.Context, req *wire.Request, peer wire.Peer) (result wire.Result, err error) {
	s := b.server
	if s.config.Code != nil && req.Via == wire.Script { // which would hold a turn while it waits for one
		return result, builtin.Forbidden("a script cannot run another")
	}
	ctx, cancel := s.withTimeout(ctx)
	defer cancel()
	done, err := b.turns.take(ctx, req.Caller.User())
	if err != nil {
		return result, err
	}
	defer done()
	defer b.survive(&err)
	result, err = b.Handle(ctx, req, peer)
	mistake, isMistake := errors.AsType[builtin.Mistake](err)
	outage, isOutage := errors.AsType[builtin.Outage](err)
	switch {
	case err == nil && result.Fields.Size() > int(s.pool.limits.Load().MessageSize):
		return wire.Result{}, s.pool.tooLarge()
	case err == nil:
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case isMistake && req.Method == wire.CallTool:
		return wire.ToolError(string(mistake)), nil
	case isMistake:
		err = wire.Errorf(wire.CodeInvalidParams, "%s", mistake)
	case isOutage && outage.Begun:
		err = lost(outage.Cause)
	case isOutage:
		err = unavailable(outage.Cause)
	}
	return result, err
}

// Warnings returns what a built-in has left out, and why.
func (s *Server) Warnings() (all []string) {
	if s == nil || s.inside == nil || s.inside.offer.Load() == nil {
		return nil
	}
	for _, warning := range s.inside.offer.Load().Warnings {
		all = append(all, wire.VisibleLines(s.scrub(warning)))
	}
	return all
}

// sessionKeeper is a built-in that keeps something for a session.
type sessionKeeper interface {
	EndSession(ctx context.Context, owner wire.Owner)
}

func (b *inside) endSession(owner wire.Owner) {
	if keeper, ok := b.Server.(sessionKeeper); ok && b.server.config.Isolation == config.PerSession {
		b.server.pool.spawn(func() {
			ctx, cancel := context.WithTimeout(b.server.pool.ctx, courtesyTimeout)
			defer cancel()
			keeper.EndSession(ctx, owner)
		})
	}
}
