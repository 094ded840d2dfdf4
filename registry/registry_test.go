package registry

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// odd is a name that a text column could not hold.
const odd = "a\x00b"

func TestStore(t *testing.T) {
	for kind, url := range map[string]func(*testing.T) string{
		"SQLite": func(*testing.T) string { return "" }, "PostgreSQL": func(t *testing.T) string { return backing.StartPostgres(t).URL },
	} {
		t.Run(kind, func(t *testing.T) {
			db := must(database.Open(url(t), t.TempDir()))
			defer db.Close()
			must(db.Prepare(t.Context()))
			for name, test := range map[string]func(*testing.T, *Store){"keys and blocks": testState, "tools": testTools, "approvals": testApprovals, "vault": testVault} {
				t.Run(name, func(t *testing.T) {
					test(t, NewStore(db, seal.Secrets{Current: "the secret of a test, which is long enough"}))
				})
			}
		})
	}
}

func testState(t *testing.T, s *Store) {
	ctx, key := t.Context(), &Key{Subject: odd}
	text := key.Mint()
	check(t, errors.Join(s.AddKey(ctx, key), s.putUsers(ctx, map[string]*User{"id": {Subject: odd, Claims: wire.Value(`{"access_token":"x"}`)}}),
		s.Block(ctx, &Block{Kind: UserBlock, Name: "Ann@Example.com"}),
		s.Block(ctx, &Block{Kind: ToolBlock, Server: "a", Name: odd, Namespace: "n"}),
		s.Block(ctx, &Block{Kind: ServerBlock, Server: "b", Until: time.Now()})))
	must(s.RevokeKey(ctx, key.ID))
	state := must(s.State(ctx))
	id, _ := KeyID(text)
	got := []bool{
		state.Key(id).Is(text), !state.Key(id).Is(text + "A"), !state.Key(id).Revoked.IsZero(),
		state.CallerBlock(&wire.Caller{Subject: "1", Email: "ann@example.COM"}) != nil, state.CallerBlock(&wire.Caller{Subject: "ann"}) == nil,
		state.ItemBlock("a", "", wire.Tool, odd) != nil, state.ItemBlock("a", "", wire.Prompt, odd) == nil, state.ItemBlock("b", "", wire.Tool, "x") == nil,
		state.ItemBlock("renamed", "n", wire.Tool, odd) != nil,
		string(must(s.Users(ctx))[0].Claims) == `{"access_token":"[redacted]"}`,
	}
	if slices.Contains(got, false) {
		t.Errorf("got %v", got)
	}
}

func testTools(t *testing.T, s *Store) {
	ctx := t.Context()
	version := func(n int) Definition { return Define(odd, fmt.Appendf(nil, `{"n":%d}`, n)) }
	for i, step := range []struct {
		listed         []Definition
		pinned, accept bool
		want           string // the changes, and which of the versions 1 to 3 are accepted
	}{
		{[]Definition{version(1)}, false, false, "[] [true false false]"},
		{[]Definition{version(2)}, false, false, "[changed] [false true false]"},
		{[]Definition{version(2)}, true, false, "[] [false true false]"},
		{[]Definition{version(1)}, true, false, "[changed] [false true false]"},
		{nil, true, false, "[removed] [false true false]"},
		{[]Definition{version(3)}, true, true, "[new] [false false true]"},
		{[]Definition{version(2)}, true, false, "[changed] [false false true]"},
		{[]Definition{version(2)}, false, false, "[] [false true false]"},
	} {
		changes := []string{}
		var replicas sync.WaitGroup
		for range 3 {
			replicas.Go(func() {
				err := s.See(ctx, &Sighting{Server: odd, Definitions: step.listed, Pinned: step.pinned}, func(c Change) error {
					changes = append(changes, c.Kind())
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		if replicas.Wait(); step.accept {
			check(t, s.Accept(ctx, odd, func(pending []Change) ([]Change, error) { return pending, nil }))
		}
		state, accepted := must(s.State(ctx)), []bool{}
		for n := 1; n <= 3; n++ {
			accepted = append(accepted, state.Accepted(odd, version(n).Digest))
		}
		if got := fmt.Sprint(changes, accepted); got != step.want {
			t.Errorf("step %d: got %s, want %s", i, got, step.want)
		}
	}
}

func testApprovals(t *testing.T, s *Store) {
	ctx := t.Context()
	request := func(n int) (*Approval, error) {
		return s.Request(ctx, &Approval{Subject: odd, Tool: odd, Arguments: fmt.Appendf(nil, `{"n":%d}`, n), Expires: time.Now().Add(time.Hour)})
	}
	id := must(request(0)).ID
	if err := s.Spend(ctx, id, Approved); !errors.Is(err, ErrNotFound) || must(request(0)).ID != id {
		t.Fatalf("a pending approval: %v", err)
	}
	check(t, s.Decide(ctx, id, func(a *Approval) error { a.State = Approved; return nil }))
	var spent atomic.Int64
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if s.Spend(ctx, id, Approved) == nil {
				spent.Add(1)
			}
		})
	}
	if callers.Wait(); spent.Load() != 1 {
		t.Errorf("it was spent %d times", spent.Load())
	}
	for n := range maxApprovals {
		must(request(n))
	}
	if _, err := request(-1); wire.AsError(err).Outcome != wire.OutcomeLimited {
		t.Errorf("past the limit: %v", err)
	}
}
