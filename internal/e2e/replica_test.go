package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

const progress = "notifications/progress"

func stepOf(t testing.TB, e event) int { return decode[struct{ Progress int }](t, e.Params).Progress }

func TestACallResumesOnAnyReplica(t *testing.T) {
	t.Parallel()
	_, entry := remote(t, puppet.Options{})
	f := startFleet(t, "mcpServers: {a: {%s}, b: {%s}}", entry, child(puppet.Options{}))
	const rounds, steps, atOnce = 200, 200, 8
	var clients sync.WaitGroup
	for worker := range atOnce {
		c := f.connect(legacy, "u")
		clients.Go(func() {
			for seed := worker; seed < rounds; seed += atOnce {
				random := rand.New(rand.NewPCG(uint64(seed), 0))
				from, cut, say := random.IntN(3), random.IntN(steps+1), fmt.Sprint("call ", seed)
				s := c.at(f.replicas[from]).startCall("1", []string{"a__run", "b__run"}[random.IntN(2)], puppet.Script{Say: say, Steps: steps, StepMs: random.IntN(2)})
				last, _ := s.next()
				var got []event
				for range cut {
					last = s.expect(progress)
					got = append(got, last)
				}
				s.close()
				rest := c.at(f.replicas[(from+1+random.IntN(2))%3]).resume(last).rest()
				got = append(got, rest.before...)
				for i, e := range got {
					equal(t, say+": the step", stepOf(t, e), i+1)
					contains(t, e.Params, `"`+say+`"`)
				}
				equal(t, say+": the events", len(got), steps)
				contains(t, rest.ok(), `"text":"`+say+`"`)
			}
		})
	}
	clients.Wait()
}

func TestEveryKindOfRedisCarriesASession(t *testing.T) {
	each(t, []string{"sentinel", "cluster", "tls"}, func(t *testing.T, kind string) {
		f := startFleetOn(t, backing.Topologies[kind](t), "mcpServers: {a: {%s}}", child(puppet.Options{}))
		c := f.capable(legacy, "u", everyCapability)
		c.call("a__run", puppet.Script{Set: "kept"}).ok()
		for range 3 {
			equal(t, "the state", c.converse("a__run", oneQuestion, always(accept)).report().State, "kept")
		}
		equal(t, "the replicas", len(f.status()), 3)
	})
}

func TestAnyRequestOfASessionOnAnyReplica(t *testing.T) {
	each(t, []string{"stdio " + legacy, "http " + legacy}, func(t *testing.T, kind string) {
		f := startFleet(t, "mcpServers: {a: {%s}}", upstream(t, kind, puppet.Options{}))
		for _, version := range generations {
			c := f.capable(version, version, everyCapability)
			first := c.call("a__run", puppet.Script{Set: version, AddTool: "mine", Notices: 1}).report()
			for _, r := range f.replicas {
				equal(t, "the tools", c.at(r).list("tools"), []string{"a__mine", "a__run"})
				got := c.at(r).call("a__mine", "{}").report()
				equal(t, "the state, process and session", []any{got.State, got.PID, got.Session}, []any{version, first.PID, first.Session})
				// The server asks outside the call's stream, and the answers go to the other replicas.
				script := puppet.Script{Ask: oneQuestion.Ask, Rounds: 3, Aside: true}
				equal(t, "the answers", len(c.converse("a__run", script, always(accept)).report().Answers), 3)
			}
		}
		c := f.connect(legacy, "u")
		own := c.at(f.replicas[0]).listen()
		c.at(f.replicas[1]).request("resources/subscribe", `"uri":"a+memo:x"`).ok()
		c.at(f.replicas[2]).call("a__run", puppet.Script{Touch: "memo:x", Part: "/1"}).ok()
		last := own.expect("notifications/resources/updated")
		own.close()
		c.call("a__run", puppet.Script{Touch: "memo:x", Part: "/2"}).ok()
		own = c.at(f.replicas[2]).resume(last)
		contains(t, own.expect("notifications/resources/updated").Params, "x/2")

		running := c.at(f.replicas[0]).startCall("77", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000})
		running.expect(progress)
		equal(t, "the status of DELETE", c.at(f.replicas[1]).begin(http.MethodDelete, "").rest().status, http.StatusOK)
		running.rest().fails(http.StatusOK, -31499, "session has ended")
		own.rest()
		for _, r := range f.replicas {
			c.at(r).request("ping", "").fails(http.StatusNotFound, -32600)
		}
	})
}

func TestTheOthersTakeOverFromAKilledReplica(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	f := startFleet(t, "mcpServers: {a: {%s}, b: {%s}}", entry, child(puppet.Options{}))
	victim, second, third := f.replicas[0], f.replicas[1], f.replicas[2]
	c, asked := f.connect(legacy, "u"), f.capable(modern, "v", everyCapability)
	before := c.at(victim).call("a__run", puppet.Script{Set: "kept", AddTool: "mine", Notices: 1}).report()
	c.at(victim).call("b__run", puppet.Script{Set: "lost"}).ok()
	own := c.at(second).listen("a+memo:x")
	parked := asked.at(victim).call("a__run", oneQuestion).interim()
	forwarded := c.at(second).startCall("50", "b__run", puppet.Script{Say: "forwarded", Steps: 1, SleepMs: 600_000})
	forwarded.expect(progress)
	cut := c.at(victim).startCall("51", "a__run", puppet.Script{Say: "cut", Steps: 3, SleepMs: 600_000})
	first := cut.expect(progress)
	cut.expect(progress)
	cut.expect(progress)
	done := c.at(victim).startCall("52", "a__run", puppet.Script{Say: "done", Steps: 2}).rest()
	victim.kill()

	equal(t, "the session before anyone has noticed", c.at(third).call("a__mine", "{}").report().Session, before.Session)
	equal(t, "the rest of a cut call", len(c.at(third).resume(first).rest().toolError("outcome unknown").before), 2)
	contains(t, c.at(second).resume(done.before[0]).rest().ok(), `"text":"done"`)
	forwarded.rest().toolError("outcome unknown")
	asked.request("tools/call", toolParams("a__run", oneQuestion)+parked.retry(always(accept))).toolError("lost", "outcome unknown")

	c.call("b__run", puppet.Script{Say: "not run"}).toolError("lost its state", "not run")
	for _, r := range f.replicas[1:] {
		got := c.at(r).call("b__run", "{}").report()
		equal(t, "the child's state and calls", []any{got.State, count(got.Events, "call not run")}, []any{"", 0})
		got = c.at(r).call("a__mine", "{}").report()
		equal(t, "the session and its state", []string{got.Session, got.State}, []string{before.Session, "kept"})
	}
	own.expect("notifications/resources/updated") // it may have changed meanwhile
	eventually(t, "the server's own stream to be held again", func() bool {
		c.call("a__run", puppet.Script{Touch: "memo:x", Part: "/after"}).ok()
		return strings.Contains(own.text.String(), "x/after")
	})
	equal(t, "the times that the cut call ran", count(server.Events(), "call cut"), 1)
	equal(t, "the tools on a new replica", c.at(victim.launch().started()).list("tools"), []string{"a__mine", "a__run", "b__run"})

	equal(t, "whether the server has the session", server.HasSession(before.Session), true)
	equal(t, "the status of the session's end", c.begin(http.MethodDelete, "").rest().status, http.StatusOK)
	eventually(t, "the server's session to end", func() bool { return !server.HasSession(before.Session) })
}

func TestAPausedReplicaGivesUpItsChild(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "mcpServers: {a: {%s}}", child(puppet.Options{}))
	c, paused := f.connect(modern, "u"), f.replicas[0]
	c.at(paused).call("a__run", puppet.Script{Set: "old"}).ok()
	paused.signal(syscall.SIGSTOP)
	c.at(f.replicas[1]).call("a__run", "{}").toolError("lost its state")
	c.at(f.replicas[1]).call("a__run", puppet.Script{Set: "new"}).ok()
	paused.signal(syscall.SIGCONT)
	equal(t, "the state", c.at(paused).call("a__run", "{}").report().State, "new")
}

func TestALinkIsIdleOnlyIfItIsOnAllReplicas(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	f := startFleet(t, "mcpServers: {a: {idleTimeout: 500ms, %s}}", entry)
	c := f.connect(legacy, "u")
	c.at(f.replicas[0]).call("a__run", puppet.Script{Set: "kept"}).ok()
	c.at(f.replicas[1]).call("a__run", puppet.Script{SleepMs: 2000}).ok()
	equal(t, "the state", c.at(f.replicas[1]).call("a__run", "{}").report().State, "kept")
	eventually(t, "only the catalogs' sessions to be left", func() bool { return server.Sessions() == 3 })
	session := c.call("a__run", "{}").report().Session
	for range 3 {
		equal(t, "the new session", c.call("a__run", "{}").report().Session, session)
	}
}

func TestASharedChildsTaskIsFoundFromAnyReplica(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "mcpServers: {a: {isolation: shared, %s}}", child(puppet.Options{Era: modern, Tasks: true}))
	c := f.capable(modern, "u", takesTasks)
	k := decode[task](t, c.at(f.replicas[0]).call("a__confirm_delete", "{}").ok())
	c.at(f.replicas[1]).awaitStatus(k, "input_required")
	c.at(f.replicas[2]).request("tasks/update", k.param()+`,"inputResponses":{"first":`+accept+`}`).ok()
	c.at(f.replicas[1]).awaitStatus(k, "completed")
}

func TestRedisHoldsNothingInTheClearOrForEver(t *testing.T) {
	t.Parallel()
	_, entry := remote(t, puppet.Options{})
	f := startFleet(t, "mcpServers: {a: {%s}, b: {%s}}", entry, child(puppet.Options{}))
	c := f.capable(legacy, "the-subject", everyCapability)
	c.listen("a+memo:the-uri")
	hidden := []string{"the-subject", "the-uri", "the-text", c.session, c.token}
	for _, tool := range slices.Repeat([]string{"a__run", "b__run"}, 3) {
		if session := c.converse(tool, puppet.Script{Say: "the-text", Steps: 2, Ask: oneQuestion.Ask}, always(accept)).report().Session; session != "" {
			hidden = append(hidden, session)
		}
	}
	const lasting = `local all = {} for _, key in ipairs(redis.call('KEYS', '*')) do if redis.call('PTTL', key) == -1 then table.insert(all, key) end end return all`
	eventually(t, "every key to have an expiry", func() bool { return must(f.redis.Do("EVAL", lasting, 0)) == "[]" })
	f.redis.Stop()
	written := f.redis.Files()
	contains(t, written, "mcp-gateway:session:", "mcp-gateway:stream:", "mcp-gateway:inbox:", "mcp-gateway:lease:")
	lacks(t, written, hidden...)
	f.redis.Start()
}

func TestLinksOutlastAWipe(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "mcpServers: {a: {%s}}", upstream(t, "http "+legacy, puppet.Options{}))
	var users []*client
	for i := range 30 {
		c := f.stranger(modern, must(auth.Issue(fleetSecret, auth.Identity{Subject: fmt.Sprint(i), Roles: []string{"admin"}}, time.Hour)))
		c.at(f.replicas[i%3]).call("a__run", puppet.Script{Set: "kept"}).ok()
		c.at(f.replicas[(i+1)%3]).call("a__run", "{}").ok()
		users = append(users, c)
	}
	must(f.redis.Do("FLUSHALL"))
	for began := time.Now(); time.Since(began) < 5*time.Second; time.Sleep(200 * time.Millisecond) {
		for _, c := range users {
			equal(t, "the state", c.call("a__run", "{}").report().State, "kept")
		}
	}
}

func TestAStoppedReplicaLeavesItsLinksInOrder(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	f := startFleet(t, "shutdown: {delay: 10ms}\nmcpServers: {a: {%s}, b: {idleTimeout: 200ms, env: {DIR: '${userDir}'}, %s}}", entry, child(puppet.Options{}))
	first := f.replicas[0]
	c, stays, moves := f.connect(legacy, "u"), f.connect(modern, "v"), f.connect(modern, "w")
	c.at(first).call("a__run", "{}").ok()
	for _, user := range []*client{stays, moves} {
		pid := user.at(first).call("b__run", "{}").report().PID
		eventually(t, "the idle child to exit", func() bool { return syscall.Kill(pid, 0) != nil })
	}
	running := c.at(first).startCall("9", "b__run", puppet.Script{Steps: 10, StepMs: 100, AddTool: "late", Notices: 1, SleepMs: 300})
	running.expect(progress)
	first.signal(syscall.SIGTERM)
	running.rest().ok()
	<-first.exited

	c.at(f.replicas[1]).begin(http.MethodDelete, "").rest()
	eventually(t, "only the catalogs' sessions to be left", func() bool { return server.Sessions() == 2 })
	moves.at(f.replicas[1]).call("b__run", "{}").toolError("lost its state") // its files are on another disk
	stays.at(first.launch().started()).call("b__run", "{}").ok()
}
