package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

// daemon is a gateway's folder, and its process while it runs.
type daemon struct {
	t       testing.TB
	dir     string
	env     []string
	binary  func(testing.TB) string // nil for the usual one
	address string                  // to listen on; any if empty
	url     string                  // without /mcp
	cmd     *exec.Cmd
	exited  chan struct{}
	output  output
	tokens  sync.Map

	replicas []*daemon // if it stands for their balancer
	pins     sync.Map  // the index of the replica that gets all requests for a path
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
	also *output
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.also != nil {
		_, _ = o.also.Write(b)
	}
	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// configure writes a config file, and starts nothing.
func configure(t testing.TB, format string, args ...any) *daemon {
	t.Helper()
	d := &daemon{t: t, dir: t.TempDir()}
	d.write("gateway.yaml", "dataDir: data\n"+fmt.Sprintf(format, args...))
	return d
}

// start runs a gateway, and returns once it is ready.
func start(t testing.TB, format string, args ...any) *daemon {
	t.Helper()
	d := configure(t, format, args...)
	if *spread {
		return startSpread(d, fmt.Sprintf(format, args...))
	}
	return d.launch().started()
}

// started waits until each server has been tried.
func (d *daemon) started() *daemon {
	d.t.Helper()
	d.ready()
	// Readiness does not wait for ever, and a busy machine may need longer.
	d.awaitOutput("TEMPLATES")
	for _, row := range starting.FindAllStringSubmatch(d.output.String(), -1) {
		d.awaitOutput(`"server":"` + row[1] + `"`)
	}
	return d
}

func (d *daemon) write(name, text string) {
	d.t.Helper()
	if err := os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600); err != nil {
		d.t.Fatal(err)
	}
}

func (d *daemon) command(ctx context.Context, args ...string) *exec.Cmd {
	binary := gatewayBinary
	if d.binary != nil {
		binary = d.binary
	}
	cmd := exec.CommandContext(ctx, binary(d.t), args...)
	cmd.Dir, cmd.Env = d.dir, slices.Concat(os.Environ(), []string{"GORACE=atexit_sleep_ms=0", "GATEWAY_CONFIG="}, d.env)
	return cmd
}

var (
	listening = regexp.MustCompile(`(?:is listening at |"msg":"listening".*"url":")(\S+?)/mcp`)
	starting  = regexp.MustCompile(`(?m)^(\w+) .* starting `)
)

// keep starts the gateway's process, and stops it at the end of the test.
func (d *daemon) keep(cmd *exec.Cmd) {
	d.t.Helper()
	exited := make(chan struct{})
	cmd.Stdout, cmd.Stderr = &d.output, &d.output
	if err := cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	d.cmd, d.exited = cmd, exited
	d.t.Cleanup(func() {
		if d.cmd == cmd {
			d.stop()
			lacks(d.t, d.output.String(), "DATA RACE", "panic", "superfluous", "hijacked")
			if d.t.Failed() {
				d.t.Logf("the gateway's output:\n%.20000s", d.output.String())
			}
		}
	})
}

func (d *daemon) launch(args ...string) *daemon {
	d.t.Helper()
	before := len(d.output.String())
	d.keep(d.command(context.Background(), append([]string{"serve", "--listen", cmp.Or(d.address, "127.0.0.1:0")}, args...)...))
	eventually(d.t, "the gateway to listen", func() bool {
		found := listening.FindStringSubmatch(d.output.String()[before:])
		select {
		case <-d.exited:
			d.t.Fatalf("the gateway exited: %s", d.output.String())
		default:
		}
		if found != nil {
			d.url = found[1]
		}
		return found != nil
	})
	return d
}

func (d *daemon) probe(path string) int {
	resp, err := http.Get(d.url + path)
	if err != nil {
		return 0
	}
	_ = resp.Body.Close()
	return resp.StatusCode
}

func (d *daemon) ready() *daemon {
	d.t.Helper()
	eventually(d.t, "the gateway to be ready", func() bool { return d.probe("/readyz") == http.StatusOK })
	return d
}

// stop ends the gateway without waiting long for its running calls.
func (d *daemon) stop() {
	d.t.Helper()
	if d.cmd == nil {
		for _, r := range d.replicas {
			r.stop()
		}
		return
	}
	_ = d.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-d.exited:
		return
	case <-time.After(300 * time.Millisecond):
	}
	_ = d.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-d.exited:
	case <-time.After(patience):
		_ = d.cmd.Process.Signal(syscall.SIGQUIT)
		<-d.exited
		d.t.Errorf("the gateway did not stop:\n%s", d.output.String())
	}
}

func (d *daemon) awaitOutput(text string) {
	d.t.Helper()
	eventually(d.t, "the output "+text, func() bool { return strings.Contains(d.output.String(), text) })
}

// run runs another command of the gateway.
func (d *daemon) run(args ...string) (stdout, stderr string, code int) {
	d.t.Helper()
	var out, errs bytes.Buffer
	cmd := d.command(d.t.Context(), args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		d.t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func (d *daemon) mustRun(args ...string) string {
	d.t.Helper()
	stdout, stderr, code := d.run(args...)
	if code != 0 {
		d.t.Fatalf("gateway %v: exit %d: %s%s", args, code, stdout, stderr)
	}
	return stdout
}

// token returns a token for a user, who is an admin unless roles says otherwise.
func (d *daemon) token(subject string, roles ...string) string {
	d.t.Helper()
	if roles == nil {
		roles = []string{"admin"}
	}
	key := subject + " " + strings.Join(roles, ",")
	if _, made := d.tokens.Load(key); !made {
		d.tokens.Store(key, strings.TrimSpace(d.mustRun("token", "--subject", subject, "--role", strings.Join(roles, ","))))
	}
	token, _ := d.tokens.Load(key)
	return token.(string)
}

type record struct {
	ID, CallID, Subject, Issuer, Email, CredentialID, Client, Address, Session string
	Profile                                                                    string
	Method, Server, Name, Outcome, Reason, TraceID, Replica, ResultDigest      string
	Time                                                                       time.Time
	Roles                                                                      []string
	Arguments, Result                                                          json.RawMessage
	ArgumentsCut                                                               bool
	ResultBytes, Count                                                         int
	DurationMs                                                                 float64
}

func (d *daemon) records(filter ...string) (all []record) {
	d.t.Helper()
	for line := range strings.Lines(d.mustRun(append([]string{"audit", "export"}, filter...)...)) {
		all = append(all, decode[record](d.t, []byte(line)))
	}
	return all
}

func (d *daemon) outcomes(filter ...string) (all []string) {
	d.t.Helper()
	for _, r := range d.records(filter...) {
		all = append(all, r.Outcome)
	}
	return all
}

func (d *daemon) lastRecord(filter ...string) record {
	d.t.Helper()
	found := slices.DeleteFunc(d.records(append(filter, "--newest", "--limit", "20")...), func(r record) bool {
		return r.Method == "audit/export" && !slices.Contains(filter, r.Method) // as these are
	})
	if len(found) == 0 {
		d.t.Fatalf("no record for %v", filter)
	}
	return found[0]
}

// child returns the config of a puppet on stdio, without its braces.
func child(options puppet.Options) string { return role("puppet", string(puppet.JSON(options))) }

func role(args ...string) string {
	return fmt.Sprintf("command: %s, args: %s", puppet.JSON(must(os.Executable())), strings.ReplaceAll(string(puppet.JSON(args)), "${", "$${"))
}

// remote serves a puppet over HTTP, behind wrap if that is given, and returns its config.
func remote(t testing.TB, options puppet.Options, wrap ...func(http.ResponseWriter, *http.Request, http.Handler)) (*puppet.Server, string) {
	server := puppet.New(options)
	if wrap == nil {
		return server, serveHTTP(t, server)
	}
	return server, serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { wrap[0](w, r, server) }))
}

func serveHTTP(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() { _ = server.Config.Close() }) // Close would wait for calls that were meant to hang
	return "url: " + server.URL + "/mcp"
}

// upstreams names each kind of server that the gateway can front.
var upstreams = []string{"stdio " + legacy, "stdio " + modern, "http " + legacy, "http " + modern}

func upstream(t testing.TB, kind string, options puppet.Options) string {
	transport, era, _ := strings.Cut(kind, " ")
	switch options.Era = era; transport {
	case "stdio":
		return child(options)
	case "sse":
		return serveHTTP(t, http.HandlerFunc(puppet.New(options).ServeSSE))
	case "websocket":
		return strings.Replace(serveHTTP(t, http.HandlerFunc(puppet.New(options).ServeSocket)), "http", "ws", 1)
	}
	_, entry := remote(t, options)
	return entry
}

// signedToken returns an admin's token without starting a command, for tests that need many.
func (d *daemon) signedToken(subject string) string {
	secret := must(seal.StoredSecret(filepath.Join(d.dir, "data")))
	return must(auth.Issue(secret, auth.Identity{Subject: subject, Roles: []string{"admin"}}, time.Hour))
}
