package e2e

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
)

const fleetSecret = "a secret that all replicas of a test have"

// fleet is three replicas, each with a folder of its own. As a daemon it is their
// balancer, and runs commands with their config.
type fleet struct {
	*daemon
	redis    *backing.Redis
	postgres *backing.Postgres
}

func startFleet(t testing.TB, format string, args ...any) *fleet {
	t.Helper()
	redis := backing.StartRedis(t, "appendonly yes")
	f := startFleetOn(t, redis.URL, format, args...)
	f.redis = redis
	return f
}

func startFleetOn(t testing.TB, redisURL, format string, args ...any) *fleet {
	t.Helper()
	return startNamedFleet(t, redisURL, []string{"one", "two", "three"}, format, args...)
}

func startNamedFleet(t testing.TB, redisURL string, names []string, format string, args ...any) *fleet {
	t.Helper()
	f := &fleet{postgres: backing.StartPostgres(t)}
	config := fmt.Sprintf("secret: %s\nredisUrl: %q\ndatabaseUrl: %q\n", fleetSecret, redisURL, f.postgres.URL) + fmt.Sprintf(format, args...)
	f.daemon = configure(t, "%s", config)
	for _, name := range names {
		f.replicas = append(f.replicas, configure(t, "replica: %s\n%s", name, config))
	}
	f.balance()
	return f
}

// balance starts the replicas behind a proxy that sends each request to the next. It checks no
// health, and tries another only if one refuses the connection. Its URL is in the variable BALANCER.
func (d *daemon) balance() {
	d.t.Helper()
	b := &balancer{transport: &http.Transport{MaxIdleConnsPerHost: 100}, pins: &d.pins}
	for _, r := range d.replicas {
		r.address = backing.FreeAddress()
		b.addresses = append(b.addresses, r.address)
	}
	server := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: b, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0)})
	d.url, d.env = server.URL, append(d.env, "BALANCER="+server.URL)
	for _, r := range d.replicas {
		r.env = append(r.env, "BALANCER="+server.URL)
		r.launch().url = "http://" + r.address
	}
	d.t.Cleanup(func() { _ = server.Config.Close() })
	for _, r := range d.replicas {
		r.started()
	}
}

type balancer struct {
	addresses []string
	transport *http.Transport
	turn      atomic.Int64
	pins      *sync.Map
}

func (b *balancer) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	turn := int(b.turn.Add(1))
	if pinned, ok := b.pins.Load(r.URL.Path); ok {
		turn = pinned.(int)
	}
	for i := range b.addresses {
		out := r.Clone(r.Context())
		if out.URL.Scheme, out.URL.Host = "http", b.addresses[(turn+i)%len(b.addresses)]; body != nil {
			out.Body = io.NopCloser(bytes.NewReader(body))
		}
		resp, err = b.transport.RoundTrip(out)
		if op, _ := errors.AsType[*net.OpError](err); op == nil || op.Op != "dial" {
			break
		}
	}
	return resp, err
}

// at returns a copy of the client that goes to one replica.
func (c *client) at(replica *daemon) *client {
	other := *c
	other.url = replica.url + "/mcp"
	return &other
}

func (d *daemon) signal(signal syscall.Signal) { _ = d.cmd.Process.Signal(signal) }

func (d *daemon) kill() {
	d.signal(syscall.SIGKILL)
	<-d.exited
}

type replicaStatus struct {
	Name, State, Version, ConfigDigest, ReloadError, AuditError string
	AuditBacklog                                                int
	Servers                                                     []struct{ Key, State, Problem string }
}

func (d *daemon) status() []replicaStatus {
	d.t.Helper()
	stdout, _, _ := d.run("status", "--json")
	return decode[struct{ Replicas []replicaStatus }](d.t, []byte(stdout)).Replicas
}

// awaitRecords returns the records that match, once there are so many and none is running.
func (f *fleet) awaitRecords(n int, filter ...string) (found []record) {
	f.t.Helper()
	eventually(f.t, fmt.Sprint(n, " records of ", filter), func() bool {
		found = f.records(filter...)
		return len(found) >= n && !slices.ContainsFunc(found, func(r record) bool { return r.Outcome == "running" })
	})
	return found
}

var spread = flag.Bool("replicas", false, "start three replicas behind a balancer wherever a test starts one gateway")

// startSpread is start under that flag. The replicas share the folder, where commands find all their journals.
func startSpread(d *daemon, config string) *daemon {
	d.t.Helper()
	d.write("gateway.yaml", "dataDir: data\nredisUrl: "+backing.StartRedis(d.t).URL+"\n"+config)
	for range 3 {
		d.replicas = append(d.replicas, &daemon{t: d.t, dir: d.dir, output: output{also: &d.output}})
	}
	d.balance()
	return d
}

// TestReplicasPassTheTestsOfOneGateway leaves out those that look at a process, or count what each replica has of its own.
func TestReplicasPassTheTestsOfOneGateway(t *testing.T) {
	backing.StartRedis(t) // or skips
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-replicas", "-test.v", "-test.run", "^Test("+strings.Join(spreadTests, "|")+")$")
	cmd.Env = append(os.Environ(), binDirVariable+"="+binDir)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, regexp.MustCompile(`(?m)^\s*(=== |--- PASS).*\n`).ReplaceAll(out, nil))
	}
	for _, name := range spreadTests {
		if !regexp.MustCompile(`--- (PASS|SKIP): Test` + name + " ").Match(out) {
			t.Errorf("there is no Test%s", name)
		}
	}
}

var spreadTests = strings.Fields(`
	ABrokenStreamIsResumed AClientIsAskedOnlyWhatItDeclared AClientThatStopsReadingIsDropped ADroppedStreamLosesNothing
	APartIsHeardOfByTheWatchersOfTheWholeToo AQuestionIsNotLeftForAClientThatHasGone AQuestionOutlastsTheConnection
	AReplayIsWholeOrRefused ASecondGETReplacesTheFirst ASessionIsBoundToItsUserAndNotToItsRoles AStreamEndsWithItsToken
	ConcurrencyQueuesCalls DataArrivesByteForByte EachClientHasItsOwnLogLevel EachEntryOfABatchIsCheckedAndRecorded
	EveryExchangeHasOneRecord EveryURIShownWorks FiftyUsersHearOnlyTheirOwn LargeMessages LegacyTasksOfTheReferenceServer
	ModernTasksAreRelayedToTheirOwner OneUsersParallelQuestionsAreAllAnswered OverlappingCallsKeepTheirOwnAnswers
	ProgressAndCancellation RequestStateIsSealed SeveralQuestionsInSeveralRounds StateAndGainedToolsStayWithTheirOwner
	TheBridgeWithOfficialSDKs TheGETStreamKeepsWhatWasMissed TheModelsRequestsAndLimits UpstreamErrors`)
