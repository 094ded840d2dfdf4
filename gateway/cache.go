package gateway

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream"
)

// results is this replica's cache. It holds what servers have sent, before that is filtered for a caller.
type results struct {
	entries func() *otter.Cache[cacheKey, cached]
	updated *cluster.Topic[string]

	mu     sync.Mutex
	epochs map[string]int // for each server, how often it has announced a change to a resource
}

type cacheKey struct {
	server  *upstream.Server // which is another once its config has changed
	request [sha256.Size]byte
}

type cached struct {
	result wire.Result
	record string // of the call that fetched it
	asked  time.Time
	ttl    time.Duration
}

func newResults(replicas *cluster.Cluster) *results {
	r := &results{epochs: map[string]int{}}
	r.updated = cluster.NewTopic(replicas, "cache.updated", func(_ cluster.Replica, server string) { r.epoch(server, 1) })
	r.entries = sync.OnceValue(func() *otter.Cache[cacheKey, cached] {
		const overhead = 512
		return otter.Must(&otter.Options[cacheKey, cached]{
			MaximumWeight:    1,
			Weigher:          func(_ cacheKey, c cached) uint32 { return uint32(c.result.Fields.Size() + overhead) },
			ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[cacheKey, cached]) time.Duration { return e.Value.ttl }),
		})
	})
	return r
}

func (r *results) epoch(server string, add int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.epochs[server] += add
	return r.epochs[server]
}

// outdate makes every replica read a server's resources anew.
func (r *results) outdate(server string) {
	r.epoch(server, 1)
	r.updated.Publish(server)
}

// cacheRule returns the rule under which the result of out is kept, or nil.
func (x *exchange) cacheRule(out *wire.Request) *policy.CacheRule {
	if x.req.Method != wire.CallTool && x.req.Method != wire.ReadResource || x.route.Approval != config.NoApproval || x.route.Server.Memory != nil ||
		x.req.Params.Has("requestState") || out.Params.Has("inputResponses") || out.Params.Has("task") {
		return nil
	}
	return x.policy.CacheRule(&x.route.Query)
}

func (x *exchange) cacheKey(ctx context.Context, out *wire.Request, public bool) cacheKey {
	server := x.route.Server.Key
	parts := []string{out.Method, strconv.FormatBool(out.Client.Modern()), "", "", ""}
	if !public {
		parts[2], parts[3] = out.Caller.Issuer, out.Caller.Subject
	}
	if auth := x.route.Server.Auth; auth.Connects() {
		parts = append(parts, x.g.pool.Server(server).ConnectionID(ctx, out.Caller.User()))
	} else if auth.Personal() { // which tells the server what the caller's own credential has
		parts = slices.Concat(parts, []string{out.Caller.CredentialID}, out.Caller.Roles, []string{""}, out.Caller.Groups)
	}
	if out.Method == wire.CallTool {
		parts[4] = x.route.Item.Digest()
	} else {
		parts[4] = strconv.Itoa(x.g.results.epoch(server, 0))
	}
	return cacheKey{x.g.pool.Server(server), sha256.Sum256(append(wire.Strings(parts), wire.Canonical(out.Params.Value())...))}
}

// fetch gives a request to the route's server, unless the cache has its result.
func (x *exchange) fetch(ctx context.Context, out *wire.Request, client wire.Peer) (wire.Result, error) {
	back, rule := &relay{x: x, client: client}, x.cacheRule(out)
	if rule == nil {
		return x.g.pool.Handle(ctx, x.route.Server.Key, out, back)
	}
	public := rule.Public && !x.route.Server.IsPrivate()
	entries, key, began := x.g.results.entries(), x.cacheKey(ctx, out, public), time.Now()
	if hit, found := entries.GetIfPresent(key); found && time.Since(hit.asked) < rule.TTL {
		x.note = fmt.Sprintf("answered from the cache, with the result of %s", hit.record)
		return hit.result, nil
	}
	if public { // or one user could choose, by what the key does not have, what all the others get
		out = new(*out)
		out.Trace.State = ""
		out.Meta = slices.DeleteFunc(slices.Clone(out.Meta), func(m wire.Member) bool { return m.Name != wire.MetaProgressToken && m.Name != wire.MetaTraceParent })
	}
	result, err := x.g.pool.Handle(ctx, x.route.Server.Key, out, back)
	if err == nil && !back.asked.Load() && !result.NeedsInput() && !result.IsTask() && !result.Fields.True("isError") {
		if size := uint64(x.g.now().Limits.CacheSize); entries.GetMaximum() != size {
			entries.SetMaximum(size)
		}
		kept := result
		kept.Fields = kept.Fields.Clone() // and not the buffer around it
		entries.Set(key, cached{kept, x.id.String(), began, rule.TTL})
	}
	return result, err
}
