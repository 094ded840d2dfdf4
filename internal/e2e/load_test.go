package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// load is clients of both generations that call a fleet as real ones do: they resume what
// is cut, answer questions, and make a call again only if they are told that it did not run.
type load struct {
	t     *testing.T
	fleet *fleet
	calls string // the file in which the servers list the calls that they ran
	stop  context.CancelFunc
	group sync.WaitGroup

	mu       sync.Mutex
	tally    map[string]int // by server and outcome
	faults   map[string][]string
	refused  map[string]bool // the calls that are said not to have run
	slowest  time.Duration
	sessions int
}

// The faults.
const (
	sessionLost  = "sessions lost"
	runTwice     = "calls run twice"
	wrongCaller  = "answers to the wrong caller"
	leftWaiting  = "callers left waiting over 15 s"
	notOneRecord = "upstream calls without exactly one audit record"
	longestWait  = 15 * time.Second
)

func startLoad(t *testing.T, redisURL string) *load {
	l := &load{t: t, calls: filepath.Join(t.TempDir(), "calls"), tally: map[string]int{}, faults: map[string][]string{}, refused: map[string]bool{}}
	options := puppet.Options{Calls: l.calls}
	l.fleet = startFleetOn(t, redisURL, "shutdown: {delay: 1s, timeout: 6s}\nmcpServers: {legacy: {%s}, modern: {%s}, child: {%s}}",
		upstream(t, "http "+legacy, options), upstream(t, "http "+modern, options), child(options))
	ctx, stop := context.WithCancel(t.Context())
	l.stop = stop
	for i := range 12 {
		u := &user{load: l, name: fmt.Sprint("u", i), random: rand.New(rand.NewPCG(uint64(i), 0))}
		u.client = l.fleet.capable(generations[i%3/2], u.name, everyCapability)
		l.group.Go(func() { u.run(ctx) })
	}
	t.Cleanup(l.group.Wait)
	return l
}

func (l *load) fault(kind, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.faults[kind] = append(l.faults[kind], time.Now().Format(time.TimeOnly+".000 ")+fmt.Sprintf(format, args...))
}

type user struct {
	*load
	client *client
	name   string
	random *rand.Rand
	made   int
	state  string // what the legacy server is known to keep for it
}

func (u *user) run(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if u.client.version == legacy && u.random.IntN(100) == 0 {
			u.reconnect(ctx)
		}
		server, script := []string{"legacy", "modern", "child"}[u.random.IntN(3)], puppet.Script{}
		switch kind := u.random.IntN(10); {
		case kind < 3:
			script.Steps, script.StepMs = 10, 30
		case kind < 5 && server != "modern": // whose rounds are each a call
			script.Ask = []puppet.Question{elicitation(u.name)}
		}
		if server == "legacy" && u.state == "" {
			script.Set = u.name + u.client.session
		}
		outcome, began := u.call(server, script), time.Now()
		for ; outcome == "503" && time.Since(began) < patience; outcome = u.call(server, script) {
			time.Sleep(200 * time.Millisecond)
		}
		u.mu.Lock()
		u.tally[server+": "+outcome]++
		u.mu.Unlock()
	}
}

func (u *user) reconnect(ctx context.Context) {
	fresh := *u.client
	fresh.session = ""
	s, err := fresh.try(ctx, http.MethodPost, fresh.message("", "initialize", `"protocolVersion":"`+legacy+`","capabilities":`+fresh.declare))
	if err == nil && s.status == http.StatusOK {
		fresh.session, u.state, u.client = s.header.Get("Mcp-Session-Id"), "", &fresh
		s.close()
		u.mu.Lock()
		u.sessions++
		u.mu.Unlock()
	}
}

// call makes one call, and returns how it ended.
func (u *user) call(server string, script puppet.Script) string {
	u.made++
	script.Say = fmt.Sprint(u.name, "-", u.made)
	ctx, cancel := context.WithTimeout(context.Background(), longestWait)
	defer cancel()
	began := time.Now()
	outcome := u.converse(ctx, server, script)
	if ctx.Err() != nil {
		u.fault(leftWaiting, "%s to %s: %s", script.Say, server, outcome)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.slowest, u.refused[script.Say] = max(u.slowest, time.Since(began)), outcome == "503" || outcome == "state lost"
	return outcome
}

func (u *user) converse(ctx context.Context, server string, script puppet.Script) string {
	params := toolParams(server+"__run", script)
	for retry := ""; ctx.Err() == nil; {
		id := fmt.Sprint(u.client.lastID.Add(1))
		response, failure := u.exchange(ctx, u.client.message(id, "tools/call", params+retry, `"progressToken":`+id), script.Say)
		var result struct {
			interim
			IsError           bool
			Content           []struct{ Text string }
			StructuredContent puppet.Report
		}
		_ = json.Unmarshal(response.Result, &result)
		switch text := string(response.Result) + string(response.Error); {
		case failure == "503" && retry != "":
			time.Sleep(200 * time.Millisecond)
		case failure != "":
			return failure
		case string(response.ID) != id:
			u.fault(wrongCaller, "%s got the id %s", script.Say, response.ID)
			return "wrong"
		case result.ResultType == "input_required":
			retry = result.retry(u.answer)
		case result.IsError || response.Error != nil:
			for words, outcome := range map[string]string{"lost its state": "state lost", "was lost with it": "parked call lost", "before it answered": "outcome unknown"} {
				if strings.Contains(text, words) {
					return outcome
				}
			}
			return strings.Split(text, "(audit")[0]
		default:
			u.check(server, script, result.Content[0].Text, result.StructuredContent)
			return "ok"
		}
	}
	return "no answer"
}

func (u *user) answer(q puppet.Question) string {
	if !strings.Contains(string(q.Params), `"`+u.name+`"`) {
		u.fault(wrongCaller, "%s was asked %s", u.name, q.Params)
	}
	return `{"action":"accept","content":{"from":"` + u.name + `"}}`
}

func (u *user) check(server string, script puppet.Script, text string, report puppet.Report) {
	if answers := fmt.Sprintf("%s", report.Answers); text != script.Say || strings.Contains(answers, "from") && !strings.Contains(answers, `"`+u.name+`"`) {
		u.fault(wrongCaller, "%s got %s with the answers %s", script.Say, text, answers)
	}
	if server != "legacy" {
		return
	}
	if script.Set != "" {
		u.state = script.Set
	} else if report.State != u.state {
		u.fault(sessionLost, "the server has the state %q for %s", report.State, script.Say)
		u.state = ""
	}
}

// exchange sends a request, and reads until its response, through as many connections as that takes.
func (u *user) exchange(ctx context.Context, request, say string) (_ puppet.Message, failure string) {
	c, lastID, step := u.client, "", 0
	for s, err := c.try(ctx, http.MethodPost, request); ; s, err = c.with("Last-Event-Id", lastID).try(ctx, http.MethodGet, "") {
		switch {
		case err == nil && s.status == http.StatusOK:
			for e := range s.events {
				switch lastID = cmp.Or(e.eventID, lastID); {
				case e.Method == progress:
					if step++; stepOf(u.t, e) != step || !strings.Contains(string(e.Params), `"`+say+`"`) {
						u.fault(wrongCaller, "%s got %s as step %d", say, e.Params, step)
					}
				case e.Method != "" && e.ID != nil:
					u.send(ctx, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, e.ID, u.answer(puppet.Question{Params: e.Params})))
				case e.Method == "" && e.JSONRPC != "":
					return e.Message, ""
				}
			}
		case err == nil && s.status == http.StatusNotFound:
			u.fault(sessionLost, "%s got 404", say)
			u.reconnect(ctx)
			return puppet.Message{}, "404"
		case err == nil && s.status == http.StatusGone:
			u.fault(leftWaiting, "%s cannot be resumed", say)
			return puppet.Message{}, "410"
		case err == nil && s.status == http.StatusServiceUnavailable && lastID == "":
			return puppet.Message{}, "503"
		}
		if lastID == "" || ctx.Err() != nil {
			return puppet.Message{}, "connection cut"
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// send delivers an answer, through an outage too.
func (u *user) send(ctx context.Context, message string) {
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		if s, err := u.client.try(ctx, http.MethodPost, message); err == nil && s.status < http.StatusInternalServerError {
			return
		}
	}
}

// finish stops the load and the fleet, compares what ran with the audit log, and reports.
func (l *load) finish() {
	l.stop()
	l.group.Wait()
	eventually(l.t, "the journals to be shipped", func() bool {
		return !slices.ContainsFunc(l.fleet.status(), func(r replicaStatus) bool { return r.AuditBacklog > 0 || r.AuditError != "" })
	})
	for _, r := range l.fleet.replicas {
		r.stop()
		left, _ := filepath.Glob(filepath.Join(r.dir, "data", "journal", "*", "*"))
		equal(l.t, "what a stopped replica has left unshipped", left, nil)
	}
	ran, recorded := map[string]int{}, map[string]int{}
	for say := range strings.FieldsSeq(string(must(os.ReadFile(l.calls)))) {
		ran[say]++
	}
	for _, r := range l.fleet.records("--method", "tools/call") {
		// The later rounds of a call have records of their own, and so have those that were refused before any path.
		if r.ID == r.CallID && r.Server != "" && r.Outcome != "running" {
			recorded[decode[puppet.Script](l.t, r.Arguments).Say]++
		}
	}
	for say, times := range ran {
		if times > 1 || l.refused[say] {
			l.fault(runTwice, "%s ran %d times; its caller was told to make it again: %v", say, times, l.refused[say])
		}
		if recorded[say] != 1 {
			l.fault(notOneRecord, "%s has %d", say, recorded[say])
		}
	}
	contains(l.t, l.fleet.mustRun("audit", "verify"), "intact")

	report := fmt.Sprintf("%d upstream calls, %d new sessions, and a longest wait of %v\n", len(ran), l.sessions, l.slowest.Round(100*time.Millisecond))
	for _, outcome := range slices.Sorted(maps.Keys(l.tally)) {
		report += fmt.Sprintf("%7d %s\n", l.tally[outcome], outcome)
	}
	for _, kind := range []string{sessionLost, runTwice, wrongCaller, leftWaiting, notOneRecord} {
		report += fmt.Sprintf("%d %s\n", len(l.faults[kind]), kind)
		equal(l.t, kind, l.faults[kind], nil)
	}
	l.t.Log(report)
}
