package cluster

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// store keeps what expires. Each method is atomic, and fails only with [ErrUnavailable].
type store interface {
	// get returns nil if there is no such record.
	get(key string) ([]byte, error)
	// swap replaces a record that has this tag, or makes one if tag is empty and there is
	// none. A nil value deletes it. If it does nothing it returns what the record holds.
	swap(key string, tag, value []byte, ttl time.Duration) (swapped bool, held []byte, err error)
	remove(key string) error
	// add changes a number that starts at 0, and returns it.
	add(key string, n int, ttl time.Duration) (int, error)
	// enter puts a member in a set for a time, and returns how many the set has.
	enter(key, member string, ttl time.Duration) (int, error)
	exit(key, member string) error
	size(key string) (int, error)
	// oldest returns the n members that expire first.
	oldest(key string, n int) ([]string, error)
}

// tagSize is how much of a sealed record tells it from every other: it ends in the nonce.
const tagSize = 36

func tagOf(sealed []byte) []byte { return sealed[:min(len(sealed), tagSize)] }

// memoryStore is the store of a cluster of one.
type memoryStore struct {
	mu      sync.Mutex
	entries map[string]*entry
	swept   time.Time
}

type entry struct {
	expires time.Time
	value   []byte
	number  int
	members map[string]time.Time
	purged  time.Time
}

func newMemoryStore() *memoryStore { return &memoryStore{entries: map[string]*entry{}} }

// with runs use on the entry of a key, which is kept only if it has not expired afterwards.
func (s *memoryStore) with(key string, use func(e *entry, now time.Time)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if now.Sub(s.swept) > time.Minute {
		maps.DeleteFunc(s.entries, func(_ string, e *entry) bool { return !e.expires.After(now) })
		s.swept = now
	}
	e := s.entries[key]
	if e == nil || !e.expires.After(now) {
		e = new(entry)
	}
	if use(e, now); e.expires.After(now) {
		s.entries[key] = e
	} else {
		delete(s.entries, key)
	}
	return nil
}

func (s *memoryStore) get(key string) (value []byte, err error) {
	err = s.with(key, func(e *entry, _ time.Time) { value = e.value })
	return value, err
}

func (s *memoryStore) swap(key string, tag, value []byte, ttl time.Duration) (swapped bool, held []byte, err error) {
	err = s.with(key, func(e *entry, now time.Time) {
		switch swapped = bytes.Equal(tagOf(e.value), tag); {
		case !swapped:
			held = e.value
		case value == nil:
			*e = entry{}
		default:
			e.value, e.expires = value, now.Add(ttl)
		}
	})
	return swapped, held, err
}

func (s *memoryStore) remove(key string) error {
	return s.with(key, func(e *entry, _ time.Time) { *e = entry{} })
}

func (s *memoryStore) add(key string, n int, ttl time.Duration) (sum int, err error) {
	err = s.with(key, func(e *entry, now time.Time) {
		e.number, e.expires = e.number+n, now.Add(ttl)
		sum = e.number
	})
	return sum, err
}

func (s *memoryStore) enter(key, member string, ttl time.Duration) (size int, err error) {
	err = s.with(key, func(e *entry, now time.Time) {
		if e.members == nil {
			e.members = map[string]time.Time{}
		}
		e.purge(now)
		e.expires = now.Add(ttl)
		e.members[member] = e.expires
		size = len(e.members)
	})
	return size, err
}

func (s *memoryStore) exit(key, member string) error {
	return s.with(key, func(e *entry, _ time.Time) {
		if delete(e.members, member); len(e.members) == 0 {
			*e = entry{}
		}
	})
}

func (s *memoryStore) size(key string) (n int, err error) {
	err = s.with(key, func(e *entry, now time.Time) {
		e.purge(now)
		n = len(e.members)
	})
	return n, err
}

// purge reads the whole set, so a large one is not purged each time.
func (e *entry) purge(now time.Time) {
	if now.Sub(e.purged) >= time.Duration(len(e.members))*100*time.Microsecond {
		maps.DeleteFunc(e.members, func(_ string, expires time.Time) bool { return !expires.After(now) })
		e.purged = now
	}
}

func (s *memoryStore) oldest(key string, n int) (members []string, err error) {
	err = s.with(key, func(e *entry, _ time.Time) {
		members = slices.SortedFunc(maps.Keys(e.members), func(a, b string) int { return cmp.Or(e.members[a].Compare(e.members[b]), cmp.Compare(a, b)) })
	})
	return members[:min(n, len(members))], err
}
