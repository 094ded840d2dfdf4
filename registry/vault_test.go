package registry

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

type counter struct {
	ID, User string
	N        int
	Expires  time.Time
}

func (c counter) Filing() Filing { return Filing{c.ID, wire.Owner{Subject: c.User}, c.Expires} }

func testVault(t *testing.T, s *Store) {
	ctx, v := t.Context(), NewVault[counter](s, "counter")
	missing := func(v *Vault[counter], id string) {
		t.Helper()
		if _, err := v.Get(ctx, id); !errors.Is(err, ErrNotFound) {
			t.Errorf("%q: got %v, want it missing", id, err)
		}
	}
	check(t, errors.Join(v.Put(ctx, &counter{ID: odd, User: odd}), v.Put(ctx, &counter{ID: "b", User: "b"}), v.Put(ctx, &counter{ID: "old", User: odd, Expires: time.Now()})))
	missing(v, "old")
	missing(NewVault[counter](s, "other"), odd)
	if own, all := must(v.Of(ctx, wire.Owner{Subject: odd})), must(v.All(ctx)); len(own) != 1 || len(all) != 2 {
		t.Errorf("one user has %d, and all have %d", len(own), len(all))
	}

	var changes sync.WaitGroup
	for range 10 {
		changes.Go(func() {
			must(v.Change(ctx, odd, func(_ context.Context, c *counter) (bool, error) {
				time.Sleep(time.Millisecond)
				c.N++
				return true, nil
			}))
		})
	}
	changes.Wait()
	leaving, leave := context.WithCancel(ctx)
	must(v.Change(leaving, odd, func(ctx context.Context, c *counter) (bool, error) {
		leave()
		c.N++
		return true, ctx.Err()
	}))
	if n := must(v.Get(ctx, odd)).N; n != 11 {
		t.Errorf("%d of 11 changes are kept", n)
	}
	for id, meanwhile := range map[string]func() error{
		"b": func() error { return v.Revoke(ctx, "b", time.Now()) }, odd: func() error { return v.Put(ctx, &counter{ID: odd, N: -1}) },
	} {
		if _, err := v.Change(ctx, id, func(context.Context, *counter) (bool, error) { return true, meanwhile() }); !errors.Is(err, ErrNotFound) {
			t.Errorf("a change of %q that was overtaken: %v", id, err)
		}
	}
	missing(v, "b")
	before := must(s.State(ctx)).Revoked("b")
	if check(t, s.sweepVault(ctx)); !before || must(s.State(ctx)).Revoked("b") {
		t.Error("a revocation must hold until its time is over, and no longer")
	}

	const old, next = "the secret of a test, which is long enough", "the next secret of a test, as long as that"
	if c := must(NewVault[counter](NewStore(s.db, seal.Secrets{Current: next, Previous: []string{old}}), "counter").Get(ctx, odd)); c.N != -1 {
		t.Errorf("after a rotation: %+v", c)
	}
	missing(NewVault[counter](NewStore(s.db, seal.Secrets{Current: next, Revoked: []string{old}}), "counter"), odd)
}
