// Package gateway is the one path that every request takes, whatever its transport
// and generation: resolve its name, decide, record, call the server, record again.
package gateway

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/gateway/omni"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
	"github.com/mcpgateway/mcp-gateway/upstream"
	"github.com/mcpgateway/mcp-gateway/upstream/oauth"
)

const (
	// startWait is how long readiness waits for servers that are slow to start.
	startWait = 10 * time.Second
	// listWait is how much of that a list waits. The rest is announced as a change.
	listWait = 1500 * time.Millisecond
)

// Gateway is a [wire.Handler] for requests whose caller is known.
type Gateway struct {
	setup    atomic.Pointer[setup]
	secrets  seal.Secrets
	cluster  *cluster.Cluster
	afar     afar
	log      *audit.Log
	registry *registry.Mirror
	catalog  *catalog.Catalog
	pool     *upstream.Pool
	broker   *oauth.Broker
	offers   *seal.Box[offer]
	omnis    *seal.Box[omniState]
	states   *seal.Box[roundState]
	tasks    *seal.Box[taskState]
	results  *results
	hub      hub
	parking  parking
	unseen   unseen
	reviews  atomic.Int64
	requests *telemetry.Requests
	failures *rate.Limiter // of their lines in the log

	ctx             context.Context
	stop            context.CancelCauseFunc
	ready, listable context.Context // each ends when its wait is over

	mu      sync.Mutex
	closed  bool
	permits map[*permit]struct{}
	running wire.Tally     // for each user, the requests that are begun and not finished
	work    sync.WaitGroup // those, and what outlives them
}

// New returns a gateway, and starts to connect to its servers.
func New(c *config.Config, secrets seal.Secrets, replicas *cluster.Cluster, log *audit.Log, store *registry.Store, metrics prometheus.Registerer) *Gateway {
	g := &Gateway{
		secrets: secrets, cluster: replicas, log: log, registry: registry.NewMirror(store, replicas, c.DataDir), results: newResults(replicas),
		states: seal.NewBox[roundState](secrets, seal.Rounds), tasks: seal.NewBox[taskState](secrets, seal.Tasks),
		offers: seal.NewBox[offer](secrets, seal.ConnectRounds), omnis: seal.NewBox[omniState](secrets, seal.OmniRounds),
		hub:     hub{listeners: map[wire.Owner][]*listener{}},
		parking: parking{calls: map[string]*parked{}},
		unseen:  unseen{more: wire.NewSignal()},
		permits: map[*permit]struct{}{}, failures: rate.NewLimiter(10, 100),
	}
	g.ctx, g.stop = context.WithCancelCause(context.Background())
	g.setup.Store(g.newSetup(c, new(setup)))
	g.catalog = catalog.New(c, g.now().policy, g.catalogChanged)
	g.requests = telemetry.NewRequests(metrics, func(server, tool string) bool {
		return g.catalog.HasTool(server, tool) || server == "" && omni.IsTool(tool)
	})
	g.afar = newAfar(g)
	g.broker = oauth.NewBroker(oauth.Options{
		Secrets: secrets, Cluster: replicas, Store: store, BaseURL: func() string { return g.now().BaseURL },
		ProviderToken: func(ctx context.Context, c *wire.Caller) (string, error) { return g.now().auth.ProviderToken(ctx, c) },
	})
	g.pool = upstream.NewPool(c, replicas, store.DB(), g.broker, observer{g.catalog, g})
	g.work.Go(g.keepDefinitions)
	g.pool.Start()

	ready, tried := context.WithTimeout(g.ctx, startWait)
	listable, release := context.WithTimeout(ready, listWait)
	g.ready, g.listable = ready, listable
	g.work.Go(func() {
		defer release()
		defer tried()
		g.pool.Tried(ready)
	})
	return g
}

// Join reads the keys, blocks and pins, and learns what the other replicas show to single users.
// The cluster must have started.
func (g *Gateway) Join() {
	g.registry.Start(g.reviewAll)
	g.pool.Join()
}

var noState = new(registry.State)

// state returns the blocks and pins in force. No caller is let in while they are not known.
func (g *Gateway) state() *registry.State {
	state, _ := g.registry.Current()
	return cmp.Or(state, noState)
}

// ErrStopping is the cause with which a shutdown ends requests.
var ErrStopping = wire.Failuref(wire.OutcomeUnknown, "the gateway is shutting down: outcome unknown")

// Retire lets the other replicas take over what this one holds. Calls go on.
func (g *Gateway) Retire() { g.pool.Retire() }

// Cancel ends the calls that have outlived their requests.
func (g *Gateway) Cancel() { g.stop(ErrStopping) }

// Close waits for running requests, whose contexts the caller has ended, and then stops the servers.
func (g *Gateway) Close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.Cancel()
	g.work.Wait()
	g.pool.Close()
	g.registry.Close()
}

// Started is closed when every server has been tried once, or the wait for that is over.
func (g *Gateway) Started() <-chan struct{} { return g.ready.Done() }

// Ready reports whether the gateway has started, knows its blocks and can record requests.
func (g *Gateway) Ready() bool {
	return g.ready.Err() != nil && g.state() != noState && g.log.Healthy()
}

// Busy reports whether a request runs here, or a call waits for a client's answer.
func (g *Gateway) Busy() bool {
	g.parking.mu.Lock()
	parked := len(g.parking.calls)
	g.parking.mu.Unlock()
	return parked+g.Running() > 0
}

// Running returns how many requests, questions and subscriptions are begun and not finished.
func (g *Gateway) Running() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.running.Total()
}

// Report returns how each server is doing, and what the config says in vain.
func (g *Gateway) Report() *Report {
	return newReport(g.now().Config, g.now().policy, g.catalog, g.pool)
}

// Status returns how a server is doing.
func (g *Gateway) Status(server string) upstream.Status { return g.pool.Server(server).Status() }

// Usage returns what a server has on this replica.
func (g *Gateway) Usage(server string) upstream.Usage { return g.pool.Server(server).Usage() }

// EndSession frees what servers hold for a session that has ended. It does not block.
func (g *Gateway) EndSession(owner wire.Owner) { g.pool.EndSession(owner) }

// Handle implements [wire.Handler]. Its errors are [*wire.Error].
//
// subscriptions/listen and resources/subscribe are acknowledged through peer, and
// then last until ctx ends.
func (g *Gateway) Handle(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	return g.HandleWithin(ctx, end, req, peer)
}

// HandleWithin is Handle for a request that has a context of its own, which end ends.
func (g *Gateway) HandleWithin(ctx context.Context, end context.CancelCauseFunc, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	return g.handle(ctx, end, req, peer, 0)
}

// handle takes a request whose user has been sent to connect so many times.
func (g *Gateway) handle(ctx context.Context, end context.CancelCauseFunc, req *wire.Request, peer wire.Peer, offers int) (wire.Result, error) {
	x := g.newExchange(req, peer)
	x.permit.end, x.offers = end, offers
	x.startSpan()
	defer x.release()
	result, err := x.dispatch(ctx)
	if oauth.NeedsConnecting(err) {
		return x.offerLink(ctx, wire.AsError(err))
	}
	return x.finish(result, err)
}

// Record records an exchange that a transport has dealt with itself, and returns
// err, which may be nil, as the client should get it.
func (g *Gateway) Record(req *wire.Request, err error) error {
	x := g.newExchange(req, nil)
	if id, failed := x.record(wire.Result{}, err); failed == nil && err != nil {
		return quote(wire.AsError(err), id)
	}
	return err
}

// admit counts a request that will take a while.
func (g *Gateway) admit(user wire.Owner) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch limit := g.now().Limits.RequestsPerUser; {
	case g.closed:
		return wire.Failuref(wire.OutcomeError, "the gateway is shutting down")
	case g.running.Of(user) >= limit:
		return wire.Limited("you have %d requests and subscriptions open, which is the limit (limits.requestsPerUser)", limit)
	}
	g.running.Add(user, 1)
	g.work.Add(1)
	return nil
}

func (g *Gateway) dismiss(user wire.Owner) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running.Add(user, -1)
	g.work.Done()
}
