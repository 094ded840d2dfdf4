package upstream

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestOneUserCannotTakeEveryTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		all, given := &turns{limit: 4}, make(chan string, 100)
		dones := make(chan func(), 100)
		ask := func(users ...string) {
			for _, user := range users {
				go func() {
					if done, err := all.take(ctx, wire.Owner{Subject: user}); err == nil {
						given <- user
						dones <- done
					}
				}()
				synctest.Wait()
			}
		}
		expect := func(want ...string) {
			t.Helper()
			synctest.Wait()
			var got []string
			for len(given) > 0 {
				got = append(got, <-given)
			}
			if !slices.Equal(got, want) {
				t.Errorf("the turns went to %v, not %v", got, want)
			}
		}
		ask("a", "a", "a", "a", "a", "b", "c")
		expect("a", "a", "a", "b")
		(<-dones)()
		expect("c")
		(<-dones)()
		expect("a")
		cancel()
		for synctest.Wait(); len(dones) > 0; {
			(<-dones)()
		}
		if all.running.Total() != 0 || len(all.waiting) != 0 {
			t.Errorf("%d turns are left, and %d wait", all.running.Total(), len(all.waiting))
		}
	})
}
