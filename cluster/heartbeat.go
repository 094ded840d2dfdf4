package cluster

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	beatInterval = time.Second
	// suspectAfter is how long a replica may be silent before nothing waits for it, and
	// before it doubts its own copies.
	suspectAfter = 2500 * time.Millisecond
	// LeasePeriod is how long it may be silent before the others take over what it holds.
	LeasePeriod = 5 * time.Second
)

//go:embed beat.lua
var beatSource string

var beatScript = redis.NewScript(beatSource)

// pulse is the state of the heartbeat. Its lock is held for the length of one.
type pulse struct {
	sync.Mutex
	began    time.Time     // of the last one
	err      error         // its outcome
	life     int           // grows each time this replica finds itself expelled
	joined   bool          // in this life
	buried   map[life]bool // the peers that it has taken for dead in this life
	database string
	accepted bool // no live member has another secret or database
}

func (p *pulse) bury(l life) {
	if p.buried == nil {
		p.buried = map[life]bool{}
	}
	p.buried[l] = true
}

func (c *Cluster) keepBeating() {
	for wait := beatInterval; wire.Sleep(c.ctx, wait); {
		if wait = beatInterval; c.refresh() != nil {
			wait /= 4
		}
	}
}

// UseDatabase names this replica's database once that is known. It fails if a live
// member has another, and with [ErrUnavailable] until that is known. One that is replaced later is so for all members.
func (c *Cluster) UseDatabase(id string) error {
	c.pulse.Lock()
	c.pulse.database, c.pulse.accepted = id, c.pulse.accepted && c.pulse.database != ""
	accepted := c.pulse.accepted
	c.pulse.Unlock()
	if c.Shared() && !accepted {
		return c.refresh()
	}
	return nil
}

// refresh returns after a heartbeat that began later than the call.
func (c *Cluster) refresh() error {
	asked, p := time.Now(), &c.pulse
	p.Lock()
	defer p.Unlock()
	if p.began.After(asked) || c.ctx.Err() != nil {
		return p.err
	}
	before := p.err
	p.began = time.Now()
	p.err = c.beat()
	switch c.redis.down.Store(p.err != nil); {
	case p.err == nil:
		if c.heard.Store(int64(p.began.Sub(began))); before != nil {
			slog.Info("Redis can be reached again")
			c.changed.Raise()
		}
	case !errors.Is(p.err, ErrUnavailable):
		select {
		case c.refused <- p.err:
		default:
		}
	case before == nil:
		c.epoch.Add(1)
		slog.Error("Redis cannot be reached, so requests that need it get 503", "error", wire.AsError(p.err).Reason)
	}
	return p.err
}

func (c *Cluster) beat() error {
	p := &c.pulse
	database, state := cmp.Or(p.database, unknownDatabase), stateServing
	if c.serving.Err() != nil {
		state = stateRetired
	}
	for {
		id := life{c.self, p.life}
		ctx, cancel := context.WithTimeout(context.Background(), redisTimeout)
		reply, err := beatScript.Run(ctx, c.redis.client, []string{c.redis.membersKey()}, id.field(),
			strings.Join([]string{string(c.keys), database, state, c.name}, " "), string(c.keys), database,
			!p.joined, !p.accepted, LeasePeriod.Milliseconds(), suspectAfter.Milliseconds()).Slice()
		if cancel(); err != nil {
			if refusal := c.redis.refusal(err); refusal != nil && c.members.Load().self.replica == "" {
				return refusal
			}
			return c.redis.unavailable(err)
		}
		verdict, others := parseBeat(reply)
		// A failover can undo an expulsion, and the two ends of a channel then disagree.
		risen := slices.ContainsFunc(others, func(m Member) bool { return p.buried[m.life] && !m.Suspect() })
		switch {
		case verdict == "differs":
			return c.difference(others[0], p.database)
		case verdict == "expelled" || risen:
			slog.Warn("Redis has lost data, or the other replicas took this one for dead; it joins again")
			_ = c.leave() // or else that life lapses
			p.life, p.joined, p.buried = p.life+1, false, nil
			c.epoch.Add(1)
		default:
			c.setMembers(id, slices.DeleteFunc(others, func(m Member) bool { return p.buried[m.life] }))
			if !p.joined && c.started.Load() {
				c.background.Go(c.introduce)
			}
			p.joined, p.accepted = true, true
			return nil
		}
	}
}

// introduce has the others find this replica. Until then they have told it of no change.
func (c *Cluster) introduce() {
	c.ping.Each(true)
	c.epoch.Add(1)
}

func parseBeat(reply []any) (verdict string, others []Member) {
	verdict, _ = reply[0].(string)
	now, _ := reply[1].(int64)
	flat, _ := reply[2].([]any)
	for i := 0; i+1 < len(flat); i += 2 {
		field, _ := flat[i].(string)
		value, _ := flat[i+1].(string)
		m, _ := parseMember(field, value, time.UnixMilli(now))
		others = append(others, m)
	}
	return verdict, others
}

// ErrOtherSecret is in the error for a replica whose secret is not that of the others.
var ErrOtherSecret = errors.New("give them all the same secret, or for a rotation put theirs first in previousSecrets; taking one out of that needs a stop of all replicas")

func (c *Cluster) difference(other Member, database string) error {
	if !c.keys.fits(other.keys) {
		return fmt.Errorf("this replica's secret differs from that of the live replica %s (key %s here, %s there): %w", other.Name, c.keys, other.keys, ErrOtherSecret)
	}
	return fmt.Errorf("this replica's database differs from that of the live replica %s (id %s here, %s there): give them all the same databaseUrl", other.Name, database, other.Database)
}

// Compare says, without joining, whether the live members would refuse a replica with this
// cluster's secret and a database. An empty one is not known.
func (c *Cluster) Compare(database string) error {
	members, err := c.Members()
	for _, m := range members {
		if !m.Suspect() && (!c.keys.fits(m.keys) || m.Database != database && m.Database != unknownDatabase && database != "") {
			return c.difference(m, database)
		}
	}
	return err
}

func (c *Cluster) leave() error {
	self := c.members.Load().self
	if self.replica == "" {
		return nil
	}
	return c.redis.do(func(ctx context.Context, r redis.UniversalClient) error {
		_, err := r.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.HDel(ctx, c.redis.membersKey(), self.field())
			pipe.Del(ctx, c.redis.inboxKey(self))
			return nil
		})
		return err
	})
}
