package cluster

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/property"
)

func TestNoStretchOfTimeHasMoreUsesThanItsLimit(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		m := []Meter{{Name: "m", Limit: rapid.IntRange(1, 5).Draw(t, "limit"), Slot: time.Second, Span: 10}}
		var meters localMeters
		var admitted []time.Time
		now := time.Unix(1e9, 0)
		within := func(d time.Duration) (n int) {
			for _, at := range admitted {
				if now.Sub(at) < d {
					n++
				}
			}
			return n
		}
		for _, ms := range rapid.SliceOfN(rapid.IntRange(0, 4000), 1, 60).Draw(t, "pauses") {
			now = now.Add(time.Duration(ms) * time.Millisecond)
			if taken := meters.take(m, now); taken.Full != nil {
				if within(11*time.Second) < m[0].Limit || meters.take(m, now.Add(taken.Wait-time.Millisecond)).Full == nil {
					t.Fatalf("refused with room to spare, or told to wait too long: %v", taken.Wait)
				} else if now = now.Add(taken.Wait); meters.take(m, now).Full != nil {
					t.Fatalf("refused after the wait of %v", taken.Wait)
				}
			}
			if admitted = append(admitted, now); within(10*time.Second) > m[0].Limit {
				t.Fatalf("too many: %v", admitted)
			}
		}
	})
}

func TestMeters(t *testing.T) {
	for kind, start := range backing.Topologies {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := join(t, start(t), func(*Cluster) {})
			rate, daily, running := Meter{"rate", 2, 50 * time.Millisecond, 40}, Meter{"daily", 3, 24 * time.Hour, 0}, Meter{"running", 1, 0, 0}
			take := func(full string, meters ...Meter) Taken {
				t.Helper()
				taken := must(c.Take(meters))
				if taken.Full == nil && full != "" || taken.Full != nil && taken.Full.Name != full {
					t.Fatalf("got %+v, want %q to be full", taken.Full, full)
				}
				return taken
			}
			first := take("", rate, daily, running)
			take("running", rate, daily, running)
			first.Return()
			take("", rate, daily, running).Return()
			time.Sleep(take("rate", rate, daily, running).Wait + time.Millisecond)
			take("", rate, daily, running).Return()
			if wait := take("daily", rate, daily).Wait; time.Now().Add(wait).Round(time.Minute).UTC().Format("15:04") != "00:00" {
				t.Errorf("the quota is back in %v", wait)
			}
		})
	}
}
