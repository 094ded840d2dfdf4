package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Definition is one version of a tool.
type Definition struct {
	Name   string     `json:"name"`
	Digest string     `json:"digest"`
	JSON   wire.Value `json:"json"`
	Seen   time.Time  `json:"seen"` // first
	// Listed is set for what the server lists to all, and Private for what it has listed to some user alone.
	// One with neither was accepted before it was replaced or removed.
	Listed   bool `json:"listed,omitzero"`
	Private  bool `json:"private,omitzero"`
	Accepted bool `json:"accepted,omitzero"`
}

// Define returns the definition of a tool as its server lists it. The order of its keys does not count.
func Define(name string, listed wire.Value) Definition {
	plain := wire.Canonical(listed)
	sum := sha256.Sum256(plain)
	return Definition{Name: name, Digest: hex.EncodeToString(sum[:16]), JSON: plain}
}

// Change is a tool that is new, changed or removed.
type Change struct {
	Server        string
	Before, After *Definition // either may be nil
}

// Name returns the tool's.
func (c Change) Name() string { return cmp.Or(c.After, c.Before).Name }

// Kind returns "new", "changed" or "removed".
func (c Change) Kind() string {
	switch {
	case c.Before == nil:
		return "new"
	case c.After == nil:
		return "removed"
	}
	return "changed"
}

// Diff returns the change as a unified diff.
func (c Change) Diff() string {
	text := func(d *Definition) string {
		if d == nil {
			return ""
		}
		return wire.Display(d.JSON) + "\n"
	}
	return udiff.Unified("before", "after", text(c.Before), text(c.After))
}

// tools is the entry of one server, and pins the part of it that replicas keep in memory.
type (
	tools struct {
		Server      string        `json:"server"`
		Definitions []*Definition `json:"definitions"`
		Seen        time.Time     `json:"seen"` // when the listing came that last changed it
	}
	pins struct {
		Server   string   `json:"server"`
		Accepted []string `json:"accepted"`
	}
)

// maxPrivate bounds the definitions of a server that only some users were shown, and that wait to be accepted.
const maxPrivate = 1000

// Sighting is what a server has listed.
type Sighting struct {
	Server      string
	Definitions []Definition
	Private     bool // to one user, beyond what it lists to all
	Pinned      bool // or else all is accepted as it comes
	At          time.Time
	// Superseded says that the server has listed again since. Another replica may then have stored what followed.
	Superseded bool
}

// apply takes a sighting into the entry, and reports whether that changes it.
func (t *tools) apply(s *Sighting) (changes []Change, changed bool) {
	known, listed, private := map[string]*Definition{}, map[string]*Definition{}, 0
	for _, d := range t.Definitions {
		if known[d.Digest] = d; d.Listed {
			listed[d.Name] = d
		} else if !d.Accepted {
			private++
		}
	}
	for _, seen := range s.Definitions {
		d, before := known[seen.Digest], listed[seen.Name]
		if s.Private && (d != nil && (d.Private || d.Listed || d.Accepted) || private >= maxPrivate) {
			continue
		} else if d == nil {
			d, seen.Seen = &seen, time.Now().UTC()
			t.Definitions, private = append(t.Definitions, d), private+1
		}
		if d != before {
			changes = append(changes, Change{s.Server, before, d})
		}
		if s.Private {
			d.Private = true
			continue
		}
		if delete(listed, seen.Name); before != nil {
			before.Listed = false
		}
		changed = changed || !s.Pinned && !d.Accepted
		d.Listed, d.Accepted = true, d.Accepted || !s.Pinned
	}
	for _, d := range t.Definitions {
		if listed[d.Name] == d && !s.Private {
			d.Listed, changes = false, append(changes, Change{s.Server, d, nil})
		}
	}
	return changes, changed || changes != nil
}

// save drops the definitions that are no longer of use, and stores the rest.
func (t *tools) save(ctx context.Context, tx *database.Tx, pinned bool) error {
	settled := map[string]bool{}
	for _, d := range t.Definitions {
		settled[d.Name] = settled[d.Name] || d.Listed && d.Accepted
	}
	t.Definitions = slices.DeleteFunc(t.Definitions, func(d *Definition) bool {
		return !d.Listed && (!pinned || !d.Private && (!d.Accepted || settled[d.Name]))
	})
	p := pins{Server: t.Server}
	for _, d := range t.Definitions {
		if d.Accepted {
			p.Accepted = append(p.Accepted, d.Digest)
		}
	}
	if err := put(ctx, tx, toolsKind, idOf(t.Server), t); err != nil {
		return err
	}
	return put(ctx, tx, pinsKind, idOf(t.Server), p)
}

// See stores a sighting. Before that is final it gives record what has changed, which only one of the replicas
// that see the same finds. What a server lists the first time is no change, unless it is pinned.
func (s *Store) See(ctx context.Context, seen *Sighting, record func(Change) error) error {
	compare := func(from database.Querier) (t tools, changes []Change, changed bool, err error) {
		t, err = entry[tools](ctx, from, toolsKind, idOf(seen.Server))
		first := errors.Is(err, ErrNotFound)
		if t.Server = seen.Server; err != nil && !first {
			return t, nil, false, err
		} else if seen.Superseded && seen.At.Before(t.Seen) {
			return t, nil, false, nil
		} else if !seen.Private {
			t.Seen = seen.At
		}
		if changes, changed = t.apply(seen); first && !seen.Pinned {
			changes = nil
		}
		return t, changes, changed || first, nil
	}
	if _, _, changed, err := compare(s.db); err != nil || !changed {
		return s.explain(err)
	}
	return s.change(ctx, func(tx *database.Tx) error {
		t, changes, _, err := compare(tx)
		for i := 0; i < len(changes) && err == nil; i++ {
			err = record(changes[i])
		}
		if err != nil {
			return err
		}
		return t.save(ctx, tx, seen.Pinned)
	})
}

func (t *tools) pending() (changes []Change) {
	accepted := map[string]*Definition{}
	for _, d := range t.Definitions {
		if d.Accepted && (accepted[d.Name] == nil || !d.Private) {
			accepted[d.Name] = d
		}
	}
	for _, d := range t.Definitions {
		if !d.Accepted {
			changes = append(changes, Change{t.Server, accepted[d.Name], d})
		}
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return strings.Compare(a.Name(), b.Name()) })
	return changes
}

// Pending returns the definitions of a server that wait to be accepted, each beside the one that last was.
func (s *Store) Pending(ctx context.Context, server string) ([]Change, error) {
	t, err := entry[tools](ctx, s.db, toolsKind, idOf(server))
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return t.pending(), s.explain(err)
}

// DigestOf stands for exactly these definitions.
func DigestOf(changes []Change) string {
	var digests []string
	for _, c := range changes {
		digests = append(digests, c.After.Digest)
	}
	return idOf(digests...)[:20]
}

// Accept accepts those of a server's pending definitions that choose returns. No other change can come between the two.
func (s *Store) Accept(ctx context.Context, server string, choose func(pending []Change) ([]Change, error)) error {
	return s.change(ctx, func(tx *database.Tx) error {
		t, err := entry[tools](ctx, tx, toolsKind, idOf(server))
		if err != nil {
			return err
		}
		chosen, err := choose(t.pending())
		if err != nil {
			return err
		}
		for _, c := range chosen {
			c.After.Accepted = true
		}
		return t.save(ctx, tx, true)
	})
}

// Listings returns the tools that each server last listed to all.
func (s *Store) Listings(ctx context.Context) (map[string]*wire.Listing, error) {
	all, err := entries[tools](ctx, s.db, toolsKind)
	listings := map[string]*wire.Listing{}
	for _, t := range all {
		listing := new(wire.Listing)
		for _, d := range t.Definitions {
			if d.Listed {
				listing.Items[wire.Tool] = append(listing.Items[wire.Tool], d.JSON)
			}
		}
		listings[t.Server] = listing
	}
	return listings, s.explain(err)
}
