package cluster

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/property"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// join returns a member that is set up by prepare.
func join(t *testing.T, url string, prepare func(*Cluster)) *Cluster {
	c := must(New(Options{RedisURL: url, Secrets: seal.Secrets{Current: "the secret of all the replicas of a test"}}))
	if err := c.Join(); err != nil {
		t.Fatal(err)
	}
	prepare(c)
	c.Start()
	t.Cleanup(c.Close)
	return c
}

func TestFramesArriveOnceAndInOrderWhateverHappensToPackets(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var sender, receiver channel
		var sent, got [][]byte
		var forth, back []packet
		transmit := func(from *channel, to *[]packet) {
			from.waiting, from.heard = time.Time{}, time.Now() // so a tick repeats
			for p, ok := from.next(true); ok; p, ok = from.next(false) {
				*to = append(*to, p)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"queue": func(t *rapid.T) {
				frame := bytes.Repeat([]byte{byte(len(sent))}, rapid.SampledFrom([]int{0, 1, 9, 9, 9, 9, 9, packetSize + 1}).Draw(t, "size"))
				sent = append(sent, frame)
				sender.queue(frame, false)
			},
			"send":    func(*rapid.T) { transmit(&sender, &forth) },
			"confirm": func(*rapid.T) { transmit(&receiver, &back) },
			"take any": func(t *rapid.T) {
				if len(forth) > 0 {
					got = append(got, receiver.take(&forth[rapid.IntRange(0, len(forth)-1).Draw(t, "packet")])...)
				}
			},
			"hear any": func(t *rapid.T) {
				if len(back) > 0 {
					sender.take(&back[rapid.IntRange(0, len(back)-1).Draw(t, "packet")])
				}
			},
		})
		for len(sender.out) > 0 {
			forth, back = nil, nil
			transmit(&sender, &forth)
			for _, p := range forth {
				got = append(got, receiver.take(&p)...)
			}
			transmit(&receiver, &back)
			sender.take(&back[0])
		}
		if !slices.EqualFunc(got, sent, bytes.Equal) {
			t.Fatalf("%d frames were sent, and %d others arrived", len(sent), len(got))
		}
	})
}

func TestACallRunsOnceThoughRedisCrashes(t *testing.T) {
	redis := backing.StartRedis(t, "appendonly yes")
	var runs sync.Map
	var echo *Service[int, int]
	serve := func(c *Cluster) {
		echo = NewService(c, "echo", func(_ context.Context, _ Replica, n int) (int, error) {
			if _, again := runs.LoadOrStore(n, true); again {
				t.Errorf("call %d ran twice", n)
			}
			return -n, nil
		})
	}
	server := join(t, redis.URL, serve)
	join(t, redis.URL, serve)
	var next, answered atomic.Int64
	var callers sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	for range 8 {
		callers.Go(func() {
			for wire.Sleep(ctx, time.Millisecond) {
				n := int(next.Add(1))
				got, err := echo.Call(t.Context(), server.Self(), n)
				if _, ran := runs.Load(n); err == nil && got == -n {
					answered.Add(1)
				} else if ran || !errors.Is(err, ErrUnavailable) {
					t.Errorf("call %d gave %d, %v", n, got, err)
				}
			}
		})
	}
	for round := range 3 {
		for goal := answered.Load() + 200; answered.Load() < goal; {
			time.Sleep(10 * time.Millisecond)
		}
		if round < 2 {
			redis.Kill()
			redis.Start()
		}
	}
	stop()
	callers.Wait()
}

func TestALeaseHasOneHolderAndOneHeir(t *testing.T) {
	url := backing.StartRedis(t).URL
	var leases []*Lease[string]
	for range 4 {
		join(t, url, func(c *Cluster) { leases = append(leases, NewLease[string](c, "thing", time.Minute)) })
	}
	for note := ""; len(leases) > 0; note += "x" {
		claims := make([]Claim[string], len(leases))
		var claiming sync.WaitGroup
		for i, lease := range leases {
			claiming.Go(func() { claims[i] = must(lease.Claim()) })
		}
		claiming.Wait()
		winner := slices.IndexFunc(claims, func(c Claim[string]) bool { return c.Mine })
		for i, c := range claims {
			if c.Holder != claims[winner].Holder || c.Note != note || c.Mine != (i == winner) || c.Inherited != (c.Mine && note != "") {
				t.Fatalf("the claims are %+v", claims)
			}
		}
		leases[winner].Note(note + "x")
		leases[winner].table.cluster.Retire()
		leases = slices.Delete(leases, winner, winner+1)
	}
}

func TestAURLsFaultIsNamedWithoutItsPassword(t *testing.T) {
	for url, want := range map[string]string{
		"host:6379": "must be a URL", "redis://:hunter2#@host": "percent-encoded", "redis://:hunter2@host/x": "number of a database",
		"redis://host?addr=other:6379": "master_name", "redis://host/1?cluster=true": "no database number",
		"redis://host?ca_file=ca.pem": "rediss://", "rediss://:hunter2@host?ca_file=/none": "ca_file",
	} {
		if err := CheckURL(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

// pair returns two members, and how each calls the other.
func pair(t *testing.T, url string) (members [2]*Cluster, calls [2]func() error) {
	for i := range members {
		members[i] = join(t, url, func(c *Cluster) {
			service := NewService(c, "nothing", func(context.Context, Replica, int) (int, error) { return 0, nil })
			calls[i] = func() error {
				_, err := service.Call(t.Context(), members[1-i].Self(), 0)
				return err
			}
		})
	}
	return members, calls
}

func TestReplicasGoOnAfterAnExpulsionIsUndone(t *testing.T) {
	t.Parallel()
	redis := backing.StartRedis(t)
	members, calls := pair(t, redis.URL)
	a, b := members[0], members[1]
	key, field := a.redis.membersKey(), b.members.Load().self.field()
	b.pulse.Lock()
	entry := must(redis.Do("HGET", key, field))
	must(redis.Do("HDEL", key, field))
	err := a.refresh()
	must(redis.Do("HSET", key, field, entry))
	b.pulse.Unlock()
	if err := errors.Join(err, a.refresh(), b.refresh(), calls[0](), calls[1]()); err != nil {
		t.Error(err)
	}
}

func TestACallEndsIfOnlyOneWayWorks(t *testing.T) {
	t.Parallel()
	redis := backing.StartRedis(t)
	members, calls := pair(t, redis.URL)
	must(redis.Do("SET", members[1].redis.inboxKey(members[1].members.Load().self), "not a list"))
	var both sync.WaitGroup
	for _, call := range calls {
		both.Go(func() {
			if err := call(); !errors.Is(err, ErrLost) {
				t.Errorf("got %v", err)
			}
		})
	}
	both.Wait()
}
