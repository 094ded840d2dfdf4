package e2e

import (
	"flag"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

var (
	fullFaults = flag.Bool("full", false, "give TestFaultRun 20 kills and a database outage of 30 s, and build all six release archives")
	faultSeed  = flag.Uint64("seed", 1, "the seed of TestFaultRun's timing and victims")
)

func TestFaultRun(t *testing.T) {
	kills, outage := 4, 5*time.Second
	if *fullFaults {
		kills, outage = 20, 30*time.Second
	}
	redis := backing.StartSentinel(t, "appendonly yes")
	l, random := startLoad(t, redis.URL), rand.New(rand.NewPCG(*faultSeed, 0))
	pause := func(least, most time.Duration) { time.Sleep(least + time.Duration(random.Int64N(int64(most-least)))) }
	var databaseBack sync.WaitGroup
	for kill := range kills {
		pause(2*time.Second, 7*time.Second)
		victim := l.fleet.replicas[random.IntN(3)]
		victim.kill()
		pause(0, time.Second)
		victim.launch()
		// The other faults may come before the victim's work has been taken over.
		switch kill {
		case kills / 4:
			pause(0, 6*time.Second)
			redis.Master.Stop()
			pause(500*time.Millisecond, 1500*time.Millisecond) // less than the sentinel waits
			redis.Master.Start()
		case kills / 2:
			l.fleet.postgres.Kill()
			databaseBack.Go(func() {
				time.Sleep(outage)
				l.fleet.postgres.Start()
			})
		case kills * 3 / 4:
			pause(0, 6*time.Second)
			redis.FailOver()
		}
	}
	pause(2*time.Second, 3*time.Second)
	databaseBack.Wait()
	l.finish()
	for _, server := range []string{"legacy", "modern", "child"} {
		if l.tally[server+": ok"] < 10*kills {
			t.Errorf("hardly a call to %s has succeeded", server)
		}
	}
}

func TestARollingRestartFailsNoCallToAnHTTPServer(t *testing.T) {
	l := startLoad(t, backing.StartRedis(t).URL)
	c := l.fleet.capable(modern, "parked", everyCapability)
	for i, r := range l.fleet.replicas {
		time.Sleep(time.Second)
		var parked interim
		if i == 0 {
			parked = c.at(r).call("legacy__run", puppet.Script{Say: "parked", Ask: oneQuestion.Ask}).interim()
		}
		r.signal(syscall.SIGTERM)
		eventually(t, "the replica to be unready", func() bool { return r.probe("/readyz") != http.StatusOK })
		<-r.exited
		equal(t, "the exit code", r.cmd.ProcessState.ExitCode(), 0)
		if r.launch().ready(); i == 0 {
			c.request("tools/call", toolParams("legacy__run", puppet.Script{Say: "parked", Ask: oneQuestion.Ask})+parked.retry(always(accept))).toolError("lost with it")
		}
	}
	time.Sleep(time.Second)
	l.finish()
	for outcome, n := range l.tally {
		if !strings.HasSuffix(outcome, ": ok") && outcome != "child: state lost" {
			t.Errorf("%d calls ended so: %s", n, outcome)
		}
	}
	if l.tally["child: state lost"] < 12 {
		t.Error("not every user was told that their child's state was lost")
	}
}
