package cluster

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Lease says which replica holds a thing that only one can. It is good while that replica
// is a member, so one heartbeat keeps all its leases. T is a note from a holder to the
// others and to its successor, and a stored format.
type Lease[T any] struct {
	table   *Table[Tenure[T]]
	name    string
	doubted atomic.Bool

	mu      sync.Mutex
	row     Row[Tenure[T]]
	mine    bool
	written Stamp
}

// Tenure is a lease's record.
type Tenure[T any] struct {
	Holder Replica
	Note   T
}

// Claim is what became of claiming a lease.
type Claim[T any] struct {
	Tenure[T]
	Mine bool
	// Inherited is set, once, when it was taken from a replica that died or retired.
	Inherited bool
}

// NewLease returns a lease that is not claimed yet. Its record is forgotten ttl after its
// holder last renewed it.
func NewLease[T any](c *Cluster, name string, ttl time.Duration) *Lease[T] {
	return &Lease[T]{table: NewTable[Tenure[T]](c, "lease", ttl), name: name}
}

// Claim returns the holder, which becomes this replica if there is none. It seldom asks Redis.
func (l *Lease[T]) Claim() (Claim[T], error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.doubted.Swap(false) {
		l.row.Read = Stamp{}
	}
	inherited, err := l.claim()
	return Claim[T]{l.row.Value, l.mine, inherited}, err
}

func (l *Lease[T]) claim() (inherited bool, err error) {
	c := l.table.cluster
	if c.Trusts(l.row.Read) && c.Holding(l.row.Value.Holder) && !l.due() {
		return false, nil
	}
	// A replica that was paused must find out whether it is still a member.
	if !c.Trusts(c.Now()) && (c.redis.down.Load() || c.refresh() != nil) {
		return false, ErrUnavailable
	}
	row, err := l.table.Get(l.name)
	if err == nil && !row.Exists && !l.mine {
		// Redis may just have lost it, and then its holder is about to put it back.
		if c.refresh() != nil {
			return false, ErrUnavailable
		} else if wait := rejoinWait - time.Since(c.members.Load().rejoined); wait > 0 && wire.Sleep(c.ctx, wait) {
			row, err = l.table.Get(l.name)
		}
	}
	for err == nil {
		tenure, foreign := row.Value, row.Exists && row.Value.Holder != c.self
		switch {
		case foreign:
			if vacant, err := c.Vacant(tenure.Holder); err != nil {
				return false, err
			} else if !vacant || l.mine { // or what is held here would hide all that the other did
				l.row, l.mine = row, false
				return false, nil
			}
		case l.mine && row.Exists && !l.due():
			l.row.Read, l.row.tag = row.Read, row.tag
			return false, nil
		case l.mine:
			tenure = l.row.Value
		}
		var swapped bool
		tenure.Holder = c.self
		if row, swapped, err = l.table.Swap(l.name, row, &tenure); swapped {
			l.row, l.mine, l.written = row, true, row.Read
			return foreign, nil
		}
	}
	return false, err
}

// due reports whether the record must be written again: to keep it from expiring, or to
// foil a takeover that began while this replica was out of touch.
func (l *Lease[T]) due() bool {
	return l.mine && (l.written.Age() > l.table.ttl/3 || l.table.cluster.Interrupted(l.written))
}

// Neglected reports whether the lease should be claimed though nothing uses it: because it
// must be renewed, or because its holder is gone.
func (l *Lease[T]) Neglected() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.due() || l.row.Exists && !l.table.cluster.Holding(l.row.Value.Holder)
}

// Doubt makes the next Claim ask Redis. It does not block.
func (l *Lease[T]) Doubt() { l.doubted.Store(true) }

// Note replaces the holder's note. If that fails, a later Claim writes it.
func (l *Lease[T]) Note(note T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.mine {
		return
	}
	l.row.Value.Note = note
	if row, swapped, _ := l.table.Swap(l.name, l.row, &l.row.Value); swapped {
		l.row, l.written = row, row.Read
	} else {
		l.written.epoch = -1
	}
}

// Release gives the lease up, with its note. If that fails the record expires.
func (l *Lease[T]) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mine {
		_, _, _ = l.table.Swap(l.name, l.row, nil)
		l.row, l.mine = Row[Tenure[T]]{}, false
	}
}
