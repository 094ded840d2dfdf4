package wire

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// SmallMessage is the size up to which a message needs no room.
const SmallMessage = 64 << 10

// Room bounds the memory of the messages that are under way. A user can have only as much of it as is
// still free, so there is some left for the next. Its zero value has none.
type Room struct {
	mu    sync.Mutex
	limit int
	held  Tally
	// waiting is what is in memory already and has no room yet.
	waiting Tally
	// ahead has for each user the one that may go on past their share, while the room is less than twice full.
	// So those which each have a part of a message cannot all wait for each other, nor a user for another.
	ahead map[Owner]*Hold
	freed chan struct{} // nil unless something waits
}

// Resize sets how many bytes it has.
func (r *Room) Resize(limit int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.limit = limit
}

// Held returns how many are taken.
func (r *Room) Held() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.held.Total()
}

// Hold is what one request has of a room. A nil one, and one that is released, take anything without counting it.
type Hold struct {
	room  *Room
	user  Owner
	state atomic.Int32
	// Guarded by the room's lock. spare is what a reader has taken for a result that has not been covered.
	size, spare int
}

const (
	unused int32 = iota
	used
	released
)

// Hold returns an empty one.
func (r *Room) Hold(user Owner) *Hold { return &Hold{room: r, user: user} }

// Another returns an empty one of the same room and user.
func (h *Hold) Another() *Hold {
	if h == nil {
		return nil
	}
	return h.room.Hold(h.user)
}

// Take reports whether it has got so many more bytes within a time.
func (h *Hold) Take(ctx context.Context, size int, patience time.Duration) bool {
	return h.take(ctx, size, patience, false)
}

func (h *Hold) take(ctx context.Context, size int, patience time.Duration, isPart bool) bool {
	if h == nil {
		return true
	}
	var timeout <-chan time.Time
	for {
		got, freed := h.try(size, isPart)
		if freed == nil {
			return got
		} else if timeout == nil {
			timeout = time.After(patience)
		}
		select {
		case <-freed:
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// try reports whether it has got the bytes. If it might later, freed is closed then.
func (h *Hold) try(size int, isPart bool) (got bool, freed <-chan struct{}) {
	r := h.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if h.state.CompareAndSwap(unused, used); h.state.Load() == released {
		return true, nil
	} else if h.size+size > r.limit/2 { // it would wait for itself
		return false, nil
	}
	fits := r.held.Of(h.user)+size <= r.limit-r.held.Total()
	if ahead := r.ahead[h.user]; !fits && (ahead == nil || ahead == h) && r.held.Total()+size <= 2*r.limit {
		if r.ahead == nil {
			r.ahead = map[Owner]*Hold{}
		}
		r.ahead[h.user], fits = h, true
	}
	if !fits {
		if r.freed == nil {
			r.freed = make(chan struct{})
		}
		return false, r.freed
	}
	r.held.Add(h.user, size)
	if h.size += size; isPart {
		h.spare += size
	}
	return true, nil
}

// Cover is Take for a result that is in memory already. It counts what [Hold.Meter] has taken for it.
func (h *Hold) Cover(ctx context.Context, size int, patience time.Duration) bool {
	if h == nil || size <= SmallMessage {
		return true
	}
	r := h.room
	r.mu.Lock()
	defer r.mu.Unlock()
	counted := min(size, h.spare)
	if h.spare, size = h.spare-counted, size-counted; size <= SmallMessage {
		return true
	} else if r.waiting.Of(h.user)+size > r.limit {
		return false
	}
	r.waiting.Add(h.user, size)
	r.mu.Unlock()
	taken := h.Take(ctx, size, patience)
	r.mu.Lock()
	r.waiting.Add(h.user, -size)
	return taken
}

// give returns up to so many bytes. The caller holds the room's lock.
func (h *Hold) give(size int) {
	r := h.room
	size = min(size, h.size)
	r.held.Add(h.user, -size)
	if h.size, h.spare = h.size-size, max(h.spare-size, 0); h.size == 0 && r.ahead[h.user] == h {
		delete(r.ahead, h.user)
	}
	if r.freed != nil {
		close(r.freed)
		r.freed = nil
	}
}

// Release returns all that it has, for good.
func (h *Hold) Release() {
	if h != nil && h.state.Swap(released) == used {
		h.room.mu.Lock()
		defer h.room.mu.Unlock()
		h.give(h.size)
	}
}

// ErrNoRoom refuses a message for which there is none.
var ErrNoRoom = Limited("the gateway holds too many large messages at once, yours among them (limits.messageMemory): try again when those have ended")

// Metered is a reader that takes room for a message as its bytes come. It fails with [ErrNoRoom].
type Metered struct {
	io.Reader
	ctx         context.Context
	hold        *Hold
	patience    time.Duration
	read, taken int
}

// Meter returns one.
func (h *Hold) Meter(ctx context.Context, r io.Reader, patience time.Duration) *Metered {
	return &Metered{Reader: r, ctx: ctx, hold: h, patience: patience}
}

// Expect takes the room for so many bytes at once.
func (m *Metered) Expect(size int) error {
	if size > SmallMessage {
		if !m.hold.take(m.ctx, size, m.patience, true) {
			return ErrNoRoom
		}
		m.taken += size
	}
	return nil
}

func (m *Metered) Read(b []byte) (int, error) {
	if m.read > max(m.taken, SmallMessage) {
		if err := m.Expect(m.read - m.taken + max(m.read/4, 2*SmallMessage)); err != nil {
			return 0, err
		}
	}
	n, err := m.Reader.Read(b)
	m.read += n
	return n, err
}

// Next says that the message which was read is no longer held.
func (m *Metered) Next() {
	if m.hold != nil && m.taken > 0 {
		m.hold.room.mu.Lock()
		defer m.hold.room.mu.Unlock()
		m.hold.give(m.taken)
	}
	m.read, m.taken = 0, 0
}
