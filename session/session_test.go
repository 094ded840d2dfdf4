package session

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/property"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var user = wire.Owner{Subject: "u"}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// open returns a replica's store, and what stops that replica.
func open(t *testing.T, url string, limits config.Limits) (_ *Store, stop func()) {
	c := must(cluster.New(cluster.Options{RedisURL: url, Secrets: seal.Secrets{Current: "the secret of all the replicas of a test"}}))
	check(c.Join())
	store := NewStore(c, limits, func(wire.Owner) {})
	c.Start()
	stop = sync.OnceFunc(func() {
		store.Close()
		c.Close()
	})
	t.Cleanup(stop)
	return store, stop
}

func create(store *Store) *Session {
	s, _, err := store.Create(user, wire.Client{Name: "client"})
	check(err)
	return s
}

// TestStore is the suite for every kind of store. With Redis, here and there are two replicas.
func TestStore(t *testing.T) {
	for kind, start := range backing.Topologies {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			url := start(t)
			for name, test := range map[string]func(t *testing.T, here, there *Store){
				"records": testRecords, "limits": testLimits, "expiry": testExpiry, "requests": testRequests, "streams": testStreams,
			} {
				t.Run(name, func(t *testing.T) {
					limits, url := config.Defaults().Limits, url
					if limits.SessionsPerUser = 5; name == "expiry" {
						limits.SessionIdle = time.Second
					}
					if url != "" {
						url += map[bool]string{true: "&", false: "?"}[strings.Contains(url, "?")] + "prefix=" + name
					}
					here, _ := open(t, url, limits)
					there := here
					if url != "" {
						there, _ = open(t, url, limits)
					}
					test(t, here, there)
				})
			}
		})
	}
}

func testRecords(t *testing.T, here, there *Store) {
	s := create(here)
	copies := []*Session{s, must(there.Get(s.Owner))}
	var writers sync.WaitGroup
	for i := range 20 {
		writers.Go(func() { check(copies[i%2].SetSubscribed(strconv.Itoa(i), true)) })
	}
	writers.Wait()
	check(copies[1].SetLogLevel(wire.Debug))
	for _, c := range copies {
		if len(c.Subscriptions()) != 20 || c.LogLevel() != wire.Debug || c.Client().Name != "client" {
			t.Errorf("a copy is %+v", c.record())
		}
	}
	if _, err := there.Get(wire.Owner{Subject: "v", Session: s.Owner.Session}); !errors.Is(err, ErrUnknown) {
		t.Errorf("another user gets %v", err)
	}
	check(there.Delete(copies[1]))
	if _, err := here.Get(s.Owner); !errors.Is(err, ErrUnknown) || s.Context().Err() == nil || len(here.all())+len(there.all()) > 0 {
		t.Errorf("a deleted session gives %v", err)
	}
}

func testLimits(t *testing.T, here, there *Store) {
	var all []*Session
	for i := range 5 {
		all = append(all, create([]*Store{here, there}[i%2]))
	}
	if _, _, err := here.Create(user, wire.Client{}); err == nil || wire.AsError(err).Code != wire.CodeLimited {
		t.Fatalf("one session too many gives %v", err)
	}
	for _, s := range all[:3] {
		long := time.Now().Add(-2 * evictAfter)
		s.lastUsed.Store(long.UnixNano())
		check(s.update(func(r *record) error { r.Used = long; return nil }))
	}
	done := must(there.Get(all[0].Owner)).Use()
	defer done()
	create(here)
	create(here)
	for i, s := range all {
		if _, err := here.Get(s.Owner); errors.Is(err, ErrUnknown) != (i == 1 || i == 2) {
			t.Errorf("session %d gives %v", i, err)
		}
	}
}

func testExpiry(t *testing.T, here, there *Store) {
	busy, idle := create(here), create(here)
	done := must(there.Get(busy.Owner)).Use()
	defer done()
	<-idle.Context().Done()
	time.Sleep(here.lifetime())
	if _, err := there.Get(idle.Owner); !errors.Is(err, ErrUnknown) {
		t.Errorf("an expired session gives %v", err)
	}
	must(here.Get(busy.Owner))
}

func testRequests(t *testing.T, here, there *Store) {
	s := create(here)
	ctx, _, done := s.Run(wire.Int(7))
	defer done()
	id, answer, asked := s.Expect()
	defer asked()
	response := &wire.Message{ID: id, Result: wire.NewResult(wire.Field("n", wire.Value("9007199254740993")))}
	if there.Answer(wire.Owner{Subject: "v", Session: s.Owner.Session}, response) || !there.Answer(s.Owner, response) || there.Answer(s.Owner, response) {
		t.Error("an answer is not taken exactly once, from its own user")
	}
	if got := <-answer; string(got.Bytes()) != string(response.Bytes()) {
		t.Errorf("the answer is %s", got.Bytes())
	}
	if there.CancelRequest(s.Owner, wire.Int(7)); ctx.Err() == nil {
		t.Error("the request runs on")
	}
}

// drain reads a stream to its end.
func drain(reader *Reader) (events []string, _ error) {
	defer reader.Close()
	for {
		batch, last, err := reader.Next(nil)
		for _, data := range batch {
			events = append(events, string(data))
		}
		if reader.Confirm(len(batch)); last || err != nil {
			return events, err
		}
		<-reader.Ready()
	}
}

func testStreams(t *testing.T, here, there *Store) {
	s, roles := create(here), []string{"role"}
	stream := s.NewCallStream(roles, nil)
	want := []string{"1", strings.Repeat("x", 3*pieceSize), "3", "4"}
	stream.Append([]byte("0"))
	stream.Append([]byte(want[0]))
	other := must(there.Get(s.Owner))
	for id, roles := range map[string][]string{stream.id + "-1": nil, stream.id + "-3": roles, "c" + stream.id + "-1": roles, "": roles} {
		if _, err := other.Resume(t.Context(), id, roles); !errors.Is(err, ErrGone) {
			t.Errorf("resuming after %q gives %v", id, err)
		}
	}
	reader := must(other.Resume(t.Context(), stream.id+"-1", roles))
	stream.Append([]byte(want[1]))
	stream.Close([]byte(want[2]), []byte(want[3]))
	if got, err := drain(reader); !slices.Equal(got, want) || err != nil {
		t.Errorf("got %.20q, %v", got, err)
	}
}

func TestWhatAReplicaLeavesOfItsStreams(t *testing.T) {
	redis := backing.StartRedis(t)
	limits := config.Defaults().Limits
	limits.ReplayBuffer = 1 << 20
	here, stop := open(t, redis.URL, limits)
	there, _ := open(t, redis.URL, limits)
	s := create(here)
	large := s.NewCallStream(nil, nil)
	for range 100 {
		large.Append(make([]byte, 100<<10))
		time.Sleep(time.Millisecond)
	}
	for large.Close([]byte("result")); here.buffered.Load() > 1<<20; {
		time.Sleep(10 * time.Millisecond)
	}
	owed := []Owed{{ID: wire.Int(2), Method: wire.CallTool}, {ID: wire.Quote("b"), Method: wire.Ping}}
	shed := s.NewCallStream(nil, owed)
	shed.Append([]byte("step"))
	shed.shed(true)
	finished, cut := s.NewCallStream(nil, owed), s.NewCallStream(nil, owed)
	finished.Append([]byte("step"))
	finished.Close([]byte("result"))
	cut.Append([]byte("step"))
	stop()

	const size = `local n = 0 for _, key in ipairs(redis.call('KEYS', '*stream*')) do n = n + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0) end return n`
	if n := must(strconv.Atoi(must(redis.Do("EVAL", size, 0)))); n > 2<<20 {
		t.Errorf("Redis holds %d bytes of streams", n)
	}
	s = must(there.Get(s.Owner))
	for id, want := range map[string][]string{
		finished.id + "-0": {"step", "result"}, finished.id + "-1": {"result"}, finished.id + "-2": nil,
		cut.id + "-0": {"step", string(owed[0].unanswered()), string(owed[1].unanswered())},
	} {
		if got, err := drain(must(s.Resume(t.Context(), id, nil))); !slices.Equal(got, want) || err != nil {
			t.Errorf("after %s come %q, %v", id, got, err)
		}
	}
	if !must(s.Resume(t.Context(), cut.id+"-3", nil)).Finished() {
		t.Error("an unknown outcome is sent again")
	}
	for id, roles := range map[string][]string{large.id + "-0": nil, shed.id + "-0": nil, finished.id + "-0": {"other"}} {
		if _, err := s.Resume(t.Context(), id, roles); !errors.Is(err, ErrGone) {
			t.Errorf("resuming after %s gives %v", id, err)
		}
	}
}

func TestAReplayIsWholeOrFails(t *testing.T) {
	store, _ := open(t, "", config.Defaults().Limits)
	property.Check(t, func(t *rapid.T) {
		s := create(store)
		stream := s.NewCallStream(nil, nil)
		reader, _ := stream.Read()
		written, position, freed := 0, 0, false
		ids := []string{string(reader.AppendID(nil, 0))}
		t.Repeat(map[string]func(*rapid.T){
			"append": func(*rapid.T) {
				stream.Append([]byte(strconv.Itoa(written)))
				written++
			},
			"free": func(t *rapid.T) {
				stream.shed(rapid.Bool().Draw(t, "unsent too"))
				freed = true
			},
			"read": func(t *rapid.T) {
				batch, _, err := reader.Next(nil)
				if err != nil || position+len(batch) != written {
					t.Fatalf("got %d events after %d of %d: %v", len(batch), position, written, err)
				}
				for i, data := range batch {
					if ids = append(ids[:position+1], string(reader.AppendID(nil, i+1))); string(data) != strconv.Itoa(position) {
						t.Fatalf("event %d is %s", position, data)
					}
					position++
				}
				reader.Confirm(len(batch))
			},
			"resume": func(t *rapid.T) {
				from := rapid.IntRange(0, len(ids)-1).Draw(t, "from")
				next, err := s.Resume(context.Background(), ids[from], nil)
				if err != nil && (!freed || !errors.Is(err, ErrGone)) {
					t.Fatal(err)
				} else if err == nil {
					if _, _, err := reader.Next(nil); !errors.Is(err, ErrReplaced) {
						t.Fatalf("the old reader goes on: %v", err)
					}
					reader, position = next, from
				}
			},
		})
		if check(store.Delete(s)); store.buffered.Load() != 0 {
			t.Fatalf("%d bytes are still accounted for", store.buffered.Load())
		}
	})
}

func TestWhatTimeFrees(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := config.Defaults().Limits
		limits.SessionsPerUser = 2
		store, _ := open(t, "", limits)
		busy, idle := create(store), create(store)
		done := busy.Use()
		stream := busy.NewCallStream(nil, nil)
		stream.Append([]byte("result"))
		stream.Close()

		time.Sleep(ReplayTime - time.Second)
		if store.buffered.Load() == 0 {
			t.Error("a stream was freed early")
		}
		time.Sleep(time.Minute)
		if store.buffered.Load() != 0 {
			t.Error("a stream was not freed")
		}
		newest := create(store)
		if idle.Context().Err() == nil || busy.Context().Err() != nil {
			t.Error("the wrong session gave way")
		}
		time.Sleep(store.lifetime() + time.Minute)
		if newest.Context().Err() == nil || busy.Context().Err() != nil {
			t.Error("the wrong session expired")
		}
		done()
	})
}
