package cluster

import (
	"context"
	"crypto/rand"
	_ "embed"
	"maps"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Meter admits Limit uses. A use counts until its Slot of time, and Span more, have passed.
// With no Slot it counts until it is given back.
type Meter struct {
	Name  string
	Limit int
	Slot  time.Duration // whole milliseconds; slots begin at the Unix epoch
	Span  int
}

// Taken is what became of [Cluster.Take].
type Taken struct {
	// Full is the meter that keeps the use waiting longest, and nil if it is admitted.
	Full *Meter
	// Wait is how long until Full has room, or 0 if that is when a use is given back.
	Wait time.Duration
	// Return gives an admitted use back. It must be called, once.
	Return func()
}

// Take counts one use on all the meters, or on none if one is full.
func (c *Cluster) Take(meters []Meter) (Taken, error) {
	if !c.Shared() {
		return c.meters.take(meters, time.Now()), nil
	}
	return c.takeShared(meters)
}

// localMeters is those of a cluster of one.
type localMeters struct {
	mu     sync.Mutex
	counts map[string]*count
	swept  time.Time
}

type count struct {
	total   int
	slots   []slot // oldest first
	expires int64
}

// slot is the uses that count until a time, in Unix milliseconds.
type slot struct {
	until int64
	uses  int
}

func (l *localMeters) take(meters []Meter, at time.Time) (t Taken) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, held := at.UnixMilli(), false
	if l.counts == nil {
		l.counts = map[string]*count{}
	} else if at.Sub(l.swept) > time.Minute {
		maps.DeleteFunc(l.counts, func(_ string, c *count) bool { return c.expires != 0 && c.expires <= now })
		l.swept = at
	}
	for i, m := range meters {
		c := l.counts[m.Name]
		if c == nil {
			continue
		}
		for len(c.slots) > 0 && c.slots[0].until <= now {
			c.total, c.slots = c.total-c.slots[0].uses, c.slots[1:]
		}
		var wait time.Duration
		for left, s := c.total, c.slots; left >= m.Limit && len(s) > 0; left, s = left-s[0].uses, s[1:] {
			wait = time.Duration(s[0].until-now) * time.Millisecond
		}
		if c.total >= m.Limit && (t.Full == nil || wait > t.Wait) {
			t.Full, t.Wait = &meters[i], wait
		}
	}
	if t.Full != nil {
		return t
	}
	for _, m := range meters {
		c := l.counts[m.Name]
		if c == nil {
			c = new(count)
			l.counts[m.Name] = c
		}
		if c.total++; m.Slot == 0 {
			held = true
			continue
		}
		width := m.Slot.Milliseconds()
		if until := (now/width + int64(m.Span) + 1) * width; until > c.expires {
			c.slots, c.expires = append(c.slots, slot{until: until}), until
		} else if len(c.slots) == 0 { // the clock has gone back
			c.slots = []slot{{until: c.expires}}
		}
		c.slots[len(c.slots)-1].uses++
	}
	if t.Return = func() {}; held {
		t.Return = func() { l.giveBack(meters) }
	}
	return t
}

func (l *localMeters) giveBack(meters []Meter) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range meters {
		if c := l.counts[m.Name]; m.Slot == 0 {
			if c.total--; c.total == 0 {
				delete(l.counts, m.Name)
			}
		}
	}
}

// holdTime is how long a use outlasts the replica that should give it back.
const holdTime = 3 * LeasePeriod

var (
	//go:embed take.lua
	takeSource string
	takeScript = redis.NewScript(takeSource)
	//go:embed hold.lua
	holdSource string
	holdScript = redis.NewScript(holdSource)
)

func (c *Cluster) takeShared(meters []Meter) (Taken, error) {
	id := rand.Text()[:16]
	var keys, held []string
	args := []any{id, holdTime.Milliseconds()}
	for _, m := range meters {
		// The braces put them all on one node of a Redis Cluster, where one script can reach them.
		key := c.redis.prefix + c.key("{meter}", m.Name)
		if keys, args = append(keys, key), append(args, m.Limit, m.Slot.Milliseconds(), m.Span); m.Slot == 0 {
			held = append(held, key)
		}
	}
	var reply []int64
	err := c.redis.do(func(ctx context.Context, r redis.UniversalClient) (err error) {
		reply, err = takeScript.Run(ctx, r, keys, args...).Int64Slice()
		return err
	})
	switch {
	case err != nil:
		return Taken{}, err
	case reply[0] > 0:
		return Taken{Full: &meters[reply[0]-1], Wait: time.Duration(reply[1]) * time.Millisecond}, nil
	case held == nil:
		return Taken{Return: func() {}}, nil
	}
	return Taken{Return: c.hold(held, id)}, nil
}

// hold renews a use until it is given back. If that fails, it expires.
func (c *Cluster) hold(keys []string, id string) (giveBack func()) {
	var mu sync.Mutex
	var renewal *time.Timer
	set := func(ttl time.Duration) {
		_ = c.redis.do(func(ctx context.Context, r redis.UniversalClient) error {
			return holdScript.Run(ctx, r, keys, id, ttl.Milliseconds()).Err()
		})
	}
	mu.Lock()
	defer mu.Unlock()
	renewal = time.AfterFunc(holdTime/3, func() {
		mu.Lock()
		defer mu.Unlock()
		if renewal != nil {
			set(holdTime)
			renewal.Reset(holdTime / 3)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		renewal.Stop()
		renewal = nil
		set(0)
	}
}
