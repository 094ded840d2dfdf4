package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// life is a replica from its joining until it is expelled. Messages go from one life to another.
type life struct {
	replica Replica
	n       int
}

func (l life) String() string { return string(l.replica) + "." + strconv.Itoa(l.n) }

func (l life) field() string { return "r:" + l.String() }

const (
	stateServing, stateRetired = "serving", "retired"
	unknownDatabase            = "-"
)

// Member is a replica as Redis lists it.
type Member struct {
	Replica  Replica
	Name     string
	Database string
	Retired  bool
	Silent   time.Duration // since its last heartbeat

	keys keyList
	life life
}

// Suspect reports whether the member has missed heartbeats.
func (m Member) Suspect() bool { return m.Silent > suspectAfter }

func parseMember(field, value string, now time.Time) (m Member, ok bool) {
	id, isMember := strings.CutPrefix(field, "r:")
	replica, n, _ := strings.Cut(id, ".")
	parts := strings.SplitN(value, " ", 5)
	if !isMember || len(parts) < 5 {
		return m, false
	}
	expiry, _ := strconv.ParseInt(parts[0], 10, 64)
	m = Member{Replica: Replica(replica), keys: keyList(parts[1]), Database: parts[2], Retired: parts[3] == stateRetired, Name: parts[4]}
	m.life.replica, m.Silent = m.Replica, LeasePeriod-time.UnixMilli(expiry).Sub(now)
	m.life.n, _ = strconv.Atoi(n)
	return m, true
}

// Members asks Redis for all replicas, in the order of their names.
func (c *Cluster) Members() (all []Member, err error) {
	err = c.redis.do(func(ctx context.Context, r redis.UniversalClient) error {
		now, err := r.Time(ctx).Result()
		if err != nil {
			return err
		}
		fields, err := r.HGetAll(ctx, c.redis.membersKey()).Result()
		for field, value := range fields {
			if m, ok := parseMember(field, value, now); ok {
				all = append(all, m)
			}
		}
		return err
	})
	slices.SortFunc(all, func(a, b Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Replica, b.Replica)) })
	return all, err
}

// members is what one heartbeat found. It never changes.
type members struct {
	self     life
	rejoined time.Time // zero in the first life
	peers    map[Replica]*peer
	states   map[Replica]Member
	behind   int // how many rotations of the secret some peer has not had
}

func (c *Cluster) setMembers(self life, others []Member) {
	old := c.members.Load()
	next := &members{self: self, rejoined: old.rejoined, peers: map[Replica]*peer{}, states: map[Replica]Member{}}
	changed := self != old.self
	if changed && self.n > 0 {
		next.rejoined = time.Now()
	}
	// A failover can bring back a life that has ended, so the newest counts.
	slices.SortFunc(others, func(a, b Member) int { return cmp.Compare(b.life.n, a.life.n) })
	for _, m := range others {
		if _, seen := next.states[m.Replica]; seen || m.Replica == c.self {
			continue
		}
		before, known := old.states[m.Replica]
		if next.states[m.Replica] = m; !c.keys.fits(m.keys) {
			if !known && !m.Suspect() {
				slog.Error("a replica with another secret uses the same Redis, and is ignored", "replica", m.Name)
			}
			continue
		}
		next.behind = max(next.behind, c.keys.rotations()-m.keys.rotations())
		p := old.peers[m.Replica]
		if p == nil || p.self != self || p.other != m.life {
			p = newPeer(c, self, m.life)
		}
		next.peers[m.Replica], changed = p, changed || p != old.peers[m.Replica] || m.Retired != before.Retired
	}
	c.members.Store(next)
	for replica, p := range old.peers {
		if next.peers[replica] != p {
			if p.end(); self == old.self && !p.left.Load() {
				c.pulse.bury(p.other)
			}
			changed = true
		}
		if m := old.states[replica]; next.peers[replica] == nil && !m.Retired && self == old.self {
			slog.Warn("a replica has died; the others take over", "replica", m.Name)
		}
	}
	if changed {
		c.changed.Raise()
	}
}

// Peers returns the other replicas that have not missed heartbeats.
func (c *Cluster) Peers() []Replica {
	replicas, _ := c.responsive()
	return replicas
}

func (c *Cluster) responsive() (replicas []Replica, all bool) {
	m, all := c.members.Load(), true
	for replica, p := range m.peers {
		switch {
		case p.left.Load():
		case m.states[replica].Suspect():
			all = false
		default:
			replicas = append(replicas, replica)
		}
	}
	return replicas, all
}

// Holding reports whether a replica is known to keep what it holds. One that has only just joined may not be.
func (c *Cluster) Holding(replica Replica) bool {
	m := c.members.Load()
	return replica == c.self || m.peers[replica] != nil && !m.states[replica].Retired
}

// rejoinWait is how long after Redis has lost its data a replica leaves the others to
// put their leases back.
const rejoinWait = 3 * beatInterval

// Vacant reports whether what a replica held may be taken over, as it may from no replica.
func (c *Cluster) Vacant(holder Replica) (bool, error) {
	if c.Holding(holder) {
		return false, nil
	} else if holder == "" {
		return true, nil
	}
	_, err := c.find(holder)
	return err == nil && !c.Holding(holder), err
}

// Gone reports whether another replica has certainly stopped, or been taken for dead.
func (c *Cluster) Gone(replica Replica) (bool, error) {
	p, err := c.find(replica)
	return p == nil && err == nil, err
}

// find returns the way to a replica, or nil if it is certainly gone.
func (c *Cluster) find(replica Replica) (*peer, error) {
	if c.members.Load().peers[replica] == nil && c.Shared() && (c.redis.down.Load() || c.refresh() != nil) {
		return nil, ErrUnavailable
	} else if p := c.members.Load().peers[replica]; p != nil && !p.left.Load() {
		return p, nil
	}
	return nil, nil
}
