package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

var soakTime = flag.Duration("soak", 10*time.Second, "how long TestSoak's load lasts; from 4m up it also checks that nothing grows")

// use is what a gateway has at one moment.
type use struct{ residentMiB, goroutines, descriptors, children int }

func (d *daemon) use() (u use) {
	page := d.scrape()
	gauge := func(name string) int {
		return int(must(strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(string(page))[1], 64)))
	}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", d.cmd.Process.Pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		u.children += len(strings.Fields(string(text)))
	}
	return use{gauge("process_resident_memory_bytes") >> 20, gauge("go_goroutines"), gauge("process_open_fds"), u.children}
}

func medianUse(all []use) use {
	of := func(part func(use) int) int {
		sorted := slices.SortedFunc(slices.Values(all), func(a, b use) int { return part(a) - part(b) })
		return part(sorted[len(sorted)/2])
	}
	return use{of(func(u use) int { return u.residentMiB }), of(func(u use) int { return u.goroutines }), of(func(u use) int { return u.descriptors }), of(func(u use) int { return u.children })}
}

// soaker is a user who does one thing after another, well or badly.
type soaker struct {
	*daemon
	random *rand.Rand
	client *client
}

// ask makes a call that may fail, and gives up on it after a time.
func (s *soaker) ask(within time.Duration, tool string, arguments any) {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	if stream, err := s.client.try(ctx, http.MethodPost, s.client.message("", "tools/call", toolParams(tool, arguments), `"progressToken":1`)); err == nil {
		for range stream.events { // to its end
		}
	}
}

// stall sends some of a call, reads nothing, and leaves.
func (s *soaker) stall(tool string, script puppet.Script, share float64) {
	conn := raw{must(net.Dial("tcp", hostIn(s.url)))}
	call := s.stranger(modern, "").message("", "tools/call", toolParams(tool, script), `"progressToken":1`)
	_, _ = conn.head(s.client.token, tool, contentLength(len(call))).Write([]byte(call[:int(share*float64(len(call)))]))
	time.AfterFunc(3*time.Second, func() { _ = conn.Close() })
}

func (s *soaker) step() {
	tool := []string{"legacy", "modern", "child", "sse", "socket", "flaky"}[s.random.IntN(6)] + "__run"
	switch kind := s.random.IntN(100); {
	case kind < 50:
		s.ask(patience, tool, puppet.Script{Say: "small"})
	case kind < 60:
		s.ask(patience, tool, puppet.Script{Steps: 10, StepMs: 5})
	case kind < 63:
		s.ask(patience, tool, puppet.Script{Bytes: 1 << 20})
	case kind < 65: // the server hangs
		s.ask(patience, tool, puppet.Script{SleepMs: 60_000})
	case kind < 69: // and the client does not wait
		s.ask(20*time.Millisecond, tool, puppet.Script{SleepMs: 60_000})
	case kind < 72: // nobody answers
		s.ask(50*time.Millisecond, tool, oneQuestion)
	case kind < 73:
		s.ask(patience, "child__run", []puppet.Script{{Exit: 3}, {Deaf: true}}[s.random.IntN(2)])
	case kind < 77:
		s.stall(tool, puppet.Script{Bytes: 6 << 20}, []float64{0.5, 1}[s.random.IntN(2)])
	case kind < 83:
		s.ask(patience, "js__run", args("code", []string{"return await tools.modern__run({})", "await tools.notes__save({name: 'a', text: 'b'})", "for (;;) {}"}[s.random.IntN(5)/2]))
	case kind < 86:
		stream := s.client.listen()
		time.AfterFunc(time.Second, stream.close)
	case kind < 90:
		s.client.list("tools")
	case kind < 95 && s.client.version == legacy:
		if kind < 93 { // most clients do not say goodbye
			s.client.begin(http.MethodDelete, "").rest()
		}
		s.client = s.reopened(s.client)
	}
}

func (d *daemon) reopened(c *client) *client {
	fresh := d.stranger(c.version, c.token)
	fresh.declare = everyCapability
	return fresh.open()
}

func TestSoak(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/proc/self/task"); err != nil {
		t.Skip("this needs Linux")
	}
	var requests atomic.Int64
	_, flaky := remote(t, puppet.Options{}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch requests.Add(1) % 17 {
		case 0:
			panic(http.ErrAbortHandler)
		case 1:
			w.WriteHeader(http.StatusNotFound) // as after a restart
		default:
			next.ServeHTTP(w, r)
		}
	})
	entries := ""
	for key, entry := range map[string]string{
		"legacy": upstream(t, "http "+legacy, puppet.Options{}), "modern": upstream(t, "http "+modern, puppet.Options{}), "child": child(puppet.Options{}),
		"sse": upstream(t, "sse "+legacy, puppet.Options{}), "socket": upstream(t, "websocket "+legacy, puppet.Options{}), "flaky": flaky,
	} {
		entries += fmt.Sprintf("  %s: {%s, timeout: 2s, idleTimeout: 3s}\n", key, entry)
	}
	// What is kept for minutes or days by default is kept for seconds, so that it comes to its level within the run.
	d := configure(t, "limits: {answerTime: 2s, sessionIdle: 1m, replayBuffer: 16MiB}\nmcpServers:\n  js: {code: {cpuTime: 50ms}, concurrency: 2}\n  notes: {memory: {}}\n  steady: {%s}\n%s",
		upstream(t, "http "+modern, puppet.Options{}), entries)
	d.binary = plainBinary
	steady := d.launch().started().connect(legacy, "steady")
	before := d.use()

	var soakers []*soaker
	for i := range 12 {
		soakers = append(soakers, &soaker{d, rand.New(rand.NewPCG(*faultSeed, uint64(i))), d.reopened(d.stranger(generations[i%2], d.signedToken(fmt.Sprint("u", i))))})
	}
	ctx, stop := context.WithTimeout(t.Context(), *soakTime)
	defer stop()
	var users sync.WaitGroup
	var steps atomic.Int64
	for _, s := range soakers {
		users.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				s.step()
				steps.Add(1)
			}
		})
	}
	var samples []use
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		equal(t, "a steady user's answer", steady.call("steady__run", puppet.Script{Say: "fine"}).text(), "fine")
		samples = append(samples, d.use())
	}
	users.Wait()
	var quarters []use
	for part := range slices.Chunk(samples, (len(samples)+3)/4) {
		quarters = append(quarters, medianUse(part))
	}
	t.Logf("%d steps; before %+v; the median of each quarter %+v", steps.Load(), before, quarters)
	if *soakTime >= 4*time.Minute {
		level, last := quarters[1], quarters[3]
		grown := func(level, last int) bool { return last > level+level/8+3 }
		equal(t, "whether anything has grown", grown(level.residentMiB, last.residentMiB) || grown(level.goroutines, last.goroutines) ||
			grown(level.descriptors, last.descriptors) || grown(level.children, last.children), false)
	}
	httpClient.CloseIdleConnections() // which other tests only open again
	var after use
	defer func() { t.Logf("after %+v", after) }()
	eventually(t, "all to be let go, but for two idle workers", func() bool {
		time.Sleep(200 * time.Millisecond)
		after = d.use()
		return after.goroutines <= before.goroutines+40 && after.descriptors <= before.descriptors+20 && after.children <= before.children+2
	})
	d.stop()
	contains(t, d.mustRun("audit", "verify"), "intact")
}
