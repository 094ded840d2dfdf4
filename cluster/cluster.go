// Package cluster makes replicas one gateway. It knows which of them are alive, keeps
// the short-lived records that they share, and carries calls between them.
//
// All of it goes through Redis, encrypted. Without Redis a cluster is this process
// alone: its records are in memory, and it has no peers.
package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Replica names one run of a gateway process. It holds only letters and digits.
type Replica string

// The errors of a cluster. Each may come with a reason for the audit log.
var (
	// ErrUnavailable says that nothing was done for want of Redis.
	ErrUnavailable = wire.Errorf(wire.CodeUnavailable, "the gateway cannot reach the state that its replicas share: try again shortly")
	// ErrMoved says that a call did not run, since its replica is gone or no longer holds what it is about.
	ErrMoved = wire.Errorf(wire.CodeUnavailable, "another replica is taking over: try again shortly")
	// ErrLost says that a call was sent to a replica, which never answered.
	ErrLost = wire.Failuref(wire.OutcomeUnknown, "the gateway replica that ran the request went away, or was cut off from Redis, before it answered: outcome unknown")
)

// Options configures a Cluster.
type Options struct {
	RedisURL string // empty for a cluster of one
	Secrets  seal.Secrets
	Name     string // of this replica, for people
	Database string // the id of its database; empty until that is known
}

// Cluster is safe for concurrent use. Its services, topics and watchers are set up
// before [Cluster.Start]. No operation on records takes longer than a few seconds.
type Cluster struct {
	self   Replica
	name   string
	cipher *seal.Cipher
	names  seal.Key // of the oldest secret, so that a rotation moves no record
	keys   keyList
	store  store
	meters localMeters
	redis  *redisStore // the same store; nil in a cluster of one

	ctx        context.Context
	stop       context.CancelFunc
	serving    context.Context
	retire     context.CancelFunc
	background sync.WaitGroup
	refused    chan error
	changed    wire.Signal

	handlers map[string]handler
	watchers []func()
	ping     *Service[bool, struct{}] // true has the peer look at the members again
	bye      *Topic[struct{}]
	back     *backChannel

	started atomic.Bool
	pulse   pulse
	epoch   atomic.Int64 // grows whenever changes to records may have gone unannounced
	heard   atomic.Int64 // when the last good heartbeat began, as a [Stamp] counts time
	members atomic.Pointer[members]
}

// New returns a cluster that this process has not joined, and whose records it can read.
func New(options Options) (*Cluster, error) {
	names := options.Secrets.Keys(seal.SharedNames)
	c := &Cluster{
		self: Replica(rand.Text()[:10]), name: options.Name,
		cipher: seal.NewCipher(options.Secrets, seal.Shared), names: names[len(names)-1], keys: listKeys(names),
		refused: make(chan error, 1), changed: wire.NewSignal(), handlers: map[string]handler{},
	}
	c.pulse.database = options.Database
	c.members.Store(&members{})
	if options.RedisURL == "" {
		c.store = newMemoryStore()
	} else {
		var err error
		if c.redis, err = newRedisStore(options.RedisURL); err != nil {
			return nil, fmt.Errorf("redisUrl: %w", err)
		}
		c.store = c.redis
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.serving, c.retire = context.WithCancel(c.ctx)
	c.ping = NewService(c, "ping", func(_ context.Context, _ Replica, look bool) (_ struct{}, err error) {
		if look {
			err = c.refresh()
		}
		return struct{}{}, err
	})
	c.bye = NewTopic(c, "bye", func(from Replica, _ struct{}) {
		if p := c.members.Load().peers[from]; p != nil {
			p.left.Store(true)
		}
	})
	c.back = newBackChannel(c)
	return c, nil
}

// Join makes this process a member. It fails if Redis or the other members refuse it.
// If Redis only cannot be reached, it goes on trying in the background.
func (c *Cluster) Join() error {
	if !c.Shared() {
		return nil
	}
	if err := c.refresh(); err != nil && !errors.Is(err, ErrUnavailable) {
		return err
	}
	c.background.Go(c.keepBeating)
	return nil
}

// Start begins to take the other replicas' calls, and waits until they know of this one.
func (c *Cluster) Start() {
	if c.Shared() {
		c.background.Go(c.receive)
		c.background.Go(c.runWatchers)
		c.started.Store(true)
		c.ping.Each(true)
	}
}

// Refused yields why this process may not be a member, if that comes out after Join.
func (c *Cluster) Refused() <-chan error { return c.refused }

// Self returns this replica.
func (c *Cluster) Self() Replica { return c.self }

// Name returns what people call this replica.
func (c *Cluster) Name() string { return c.name }

// Shared reports whether there can be other replicas.
func (c *Cluster) Shared() bool { return c.redis != nil }

// Behind returns how many rotations ago the secret is that every replica has.
func (c *Cluster) Behind() int { return c.members.Load().behind }

// FirstID returns where to start numbering requests that share a session with those of other replicas.
func (c *Cluster) FirstID() int64 {
	if !c.Shared() {
		return 0
	}
	return mathrand.Int64N(1 << 45) // which leaves them exact in a float
}

// Watch has changed called, from one goroutine, after a replica has come or gone, and
// after a time in which changes to records may have gone unannounced.
func (c *Cluster) Watch(changed func()) { c.watchers = append(c.watchers, changed) }

func (c *Cluster) runWatchers() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.changed:
			for _, changed := range c.watchers {
				changed()
			}
		}
	}
}

// Serving returns a context that ends with [Cluster.Retire].
func (c *Cluster) Serving() context.Context { return c.serving }

// Retire lets the others take over what this replica holds. Calls that run go on.
func (c *Cluster) Retire() {
	if c.retire(); c.Shared() && c.refresh() == nil {
		c.ping.Each(true)
	}
}

// Busy reports whether another replica's call runs here.
func (c *Cluster) Busy() bool {
	for _, p := range c.members.Load().peers {
		if p.busy() {
			return true
		}
	}
	return false
}

// Cancel ends the calls of other replicas that run here.
func (c *Cluster) Cancel(cause error) {
	for _, p := range c.members.Load().peers {
		p.cancelServed(cause)
	}
}

// Close sends what is still to be sent, and leaves.
func (c *Cluster) Close() {
	c.bye.Publish(struct{}{})
	c.Flush()
	c.stop()
	if self := c.members.Load().self; self.replica != "" {
		c.post(self, nil) // which ends the wait for the next packet
	}
	c.background.Wait()
	if c.Shared() {
		if err := c.leave(); err != nil {
			slog.Warn("the other replicas could not be told that this one has stopped; they will notice", "error", wire.AsError(err).Reason)
		}
		c.redis.close()
	}
}

// Stamp is a moment at which a record was read.
type Stamp struct {
	epoch int64
	at    time.Duration
}

var began = time.Now()

// Now returns the stamp for a record that is about to be read.
func (c *Cluster) Now() Stamp { return Stamp{c.epoch.Load(), time.Since(began)} }

// Age returns how long ago the stamp was taken.
func (s Stamp) Age() time.Duration { return time.Since(began) - s.at }

// trustFor bounds the life of a copy that has missed a change, which takes a failover
// that lost the change or a writer that died before announcing it.
const trustFor = 30 * time.Second

// Trusts reports whether the copy of a record whose changes are announced is still good:
// whether this replica has been in touch with the others since it was read.
func (c *Cluster) Trusts(s Stamp) bool {
	if s == (Stamp{}) || !c.Shared() {
		return s != Stamp{}
	}
	now := time.Since(began)
	return !c.Interrupted(s) && now-s.at < trustFor && now-time.Duration(c.heard.Load()) < suspectAfter
}

// Interrupted reports whether this replica has lost touch with Redis since a stamp was taken.
func (c *Cluster) Interrupted(s Stamp) bool { return s.epoch != c.epoch.Load() }
