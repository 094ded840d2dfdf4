package cluster

import (
	"log/slog"
	"slices"
	"time"
)

// Table holds records of one kind, by name. Each is encrypted, and expires.
// Its kind and the fields of T are a stored format.
type Table[T any] struct {
	cluster *Cluster
	kind    string
	ttl     time.Duration
}

// NewTable returns the table of a kind, whose records last for ttl after they are written.
func NewTable[T any](c *Cluster, kind string, ttl time.Duration) *Table[T] {
	return &Table[T]{c, kind, ttl}
}

// Row is a record as it was read. The zero Row is that of a name with no record.
type Row[T any] struct {
	Value  T
	Exists bool
	Read   Stamp
	tag    []byte
}

func (t *Table[T]) row(key string, sealed []byte, read Stamp) Row[T] {
	if sealed == nil {
		return Row[T]{Read: read}
	}
	value, err := open[T](t.cluster, key, sealed)
	if err != nil {
		slog.Warn("a record in Redis cannot be read, and is taken for missing", "key", key, "error", err)
	}
	return Row[T]{value, err == nil, read, slices.Clone(tagOf(sealed))}
}

// Get reads a record.
func (t *Table[T]) Get(name string) (Row[T], error) {
	key, read := t.cluster.key(t.kind, name), t.cluster.Now()
	sealed, err := t.cluster.store.get(key)
	return t.row(key, sealed, read), err
}

// Swap writes a record unless it has changed since it was read as old, and returns it as
// it is now. A nil value deletes it.
func (t *Table[T]) Swap(name string, old Row[T], value *T) (_ Row[T], swapped bool, _ error) {
	key, read := t.cluster.key(t.kind, name), t.cluster.Now()
	var sealed []byte
	if value != nil {
		sealed = t.cluster.seal(key, value)
	}
	swapped, held, err := t.cluster.store.swap(key, old.tag, sealed, t.ttl)
	switch {
	case err != nil:
		return old, false, err
	case swapped && value != nil:
		return Row[T]{*value, true, read, slices.Clone(tagOf(sealed))}, true, nil
	}
	return t.row(key, held, read), swapped, nil
}

// Put writes a record that has one writer.
func (t *Table[T]) Put(name string, value *T) error {
	row, swapped, err := t.Swap(name, Row[T]{}, value)
	if err == nil && !swapped {
		_, _, err = t.Swap(name, row, value)
	}
	return err
}

// Delete removes a record, whatever it holds.
func (t *Table[T]) Delete(name string) error {
	return t.cluster.store.remove(t.cluster.key(t.kind, name))
}

// Roster holds named sets whose members expire. Members are not encrypted.
type Roster struct {
	cluster *Cluster
	kind    string
	ttl     time.Duration
}

// NewRoster returns the sets of a kind, whose members last for ttl after they last entered.
func NewRoster(c *Cluster, kind string, ttl time.Duration) *Roster { return &Roster{c, kind, ttl} }

// Enter adds or renews a member, and returns how many the set has.
func (r *Roster) Enter(set, member string) (int, error) {
	return r.cluster.store.enter(r.cluster.key(r.kind, set), member, r.ttl)
}

// Exit removes a member.
func (r *Roster) Exit(set, member string) error {
	return r.cluster.store.exit(r.cluster.key(r.kind, set), member)
}

// Size returns how many members a set has.
func (r *Roster) Size(set string) (int, error) {
	return r.cluster.store.size(r.cluster.key(r.kind, set))
}

// Oldest returns the n members that entered longest ago.
func (r *Roster) Oldest(set string, n int) ([]string, error) {
	return r.cluster.store.oldest(r.cluster.key(r.kind, set), n)
}

// Add changes a counter that starts at 0 and lasts for ttl after its last change, and returns it.
func (c *Cluster) Add(kind, name string, n int, ttl time.Duration) (int, error) {
	return c.store.add(c.key(kind, name), n, ttl)
}
