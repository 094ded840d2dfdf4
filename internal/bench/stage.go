package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
)

// stage is the processes of one workload.
type stage struct {
	upstream  *process
	floors    processes // as many as gateways
	gateways  processes
	redis     *backing.Redis // nil without replicas
	tokens    []string       // of the users of a company
	plainTool string         // the same tool over Streamable HTTP, if its server has another transport
	siteURL   string         // of what a connector fetches
	binary    string
	config    string
	env       []string
	started   []*process
	cleanups  []func()
}

func newStage(ctx context.Context, binary, dir string, w workload, flags ...string) (s *stage, err error) {
	s = &stage{binary: binary, config: filepath.Join(dir, "gateway.yaml")}
	self, err := os.Executable()
	if err != nil {
		return s, err
	}
	upstream, err := s.start(ctx, self, "upstream", "http")
	if err != nil {
		return s, err
	}
	s.upstream = upstream
	remote := "url: http://" + upstream.address + "/mcp, "
	entry := map[string]string{
		"legacy":    remote + "protocol: legacy",
		"modern":    remote + "protocol: modern",
		"shared":    remote + "protocol: legacy, isolation: shared",
		"sse":       "url: http://" + upstream.address + "/sse, protocol: legacy, transport: sse",
		"websocket": "url: ws://" + upstream.address + "/ws, protocol: legacy",
		"stdio":     fmt.Sprintf("command: %q, args: [upstream, stdio], protocol: legacy", self),
	}[w.server]
	allowed := "up"
	if w.compared() && w.transport == "" {
		entry, allowed, s.plainTool = entry+"}, plain: {"+remote+"protocol: legacy", "up, plain", "plain__echo"
	}
	access := `roles: {user: {allow: [{servers: [` + allowed + `]}], deny: [{servers: ["*"], tools: ["drop_*"]}]}}`
	if w.company {
		var credential string
		if access, credential, err = s.company(w.signedIn); err != nil {
			return s, err
		}
		entry += credential
	}
	if w.sampled != "" {
		collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
		s.Cleanup(collector.Close)
		s.env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_TRACES_SAMPLER=traceidratio", "OTEL_TRACES_SAMPLER_ARG=" + w.sampled}
	}
	if w.cached {
		access += "\ncache: [{servers: [up], tools: [echo], ttl: 1h}]"
	}
	config, gateways := "listen: 127.0.0.1:0\nsecret: "+rand.Text()+rand.Text()+"\nmcpServers: {up: {"+entry+"}}\n"+access, 1
	if w.replicas {
		s.redis, gateways = backing.StartRedis(s), 3
		config += fmt.Sprintf("\nredisUrl: %s\ndatabaseUrl: %s", s.redis.URL, backing.StartPostgres(s).URL)
	}
	err = errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(s.config, []byte(config), 0o600))
	for i := 0; i < gateways && err == nil; i++ {
		floor, floorErr := s.start(ctx, self, "floor", upstream.address)
		gateway, gatewayErr := s.start(ctx, binary, append([]string{"serve", "-c", s.config, "--data-dir", filepath.Join(dir, strconv.Itoa(i))}, flags...)...)
		s.floors, s.gateways, err = append(s.floors, floor), append(s.gateways, gateway), errors.Join(floorErr, gatewayErr)
	}
	if w.signedIn && err == nil {
		s.tokens, err = s.signIn()
	}
	return s, err
}

// users returns the tokens of those who make the load.
func (s *stage) users() ([]string, error) {
	if s.tokens != nil {
		return s.tokens, nil
	}
	token, err := s.token("bench")
	return []string{token}, err
}

func (s *stage) token(subject string) (string, error) {
	token, err := output(s.binary, "token", "-c", s.config, "--subject", subject, "--role", "user")
	return strings.TrimSpace(token), err
}

// Fatal, Skip and Cleanup make the stage a [backing.T].
func (s *stage) Fatal(args ...any) {
	s.close()
	fail(errors.New(fmt.Sprint(args...)))
}

func (s *stage) Skip(args ...any) { s.Fatal(args...) }

func (s *stage) Cleanup(do func()) { s.cleanups = append(s.cleanups, do) }

// commands returns how many Redis has run, those inside scripts included.
func (s *stage) commands() int {
	if s.redis == nil {
		return 0
	}
	return s.redis.Stat("total_commands_processed")
}

func (s *stage) close() {
	for _, p := range s.started {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	}
	for _, do := range s.cleanups {
		do()
	}
}

func output(name string, args ...string) (string, error) {
	cmd := exec.CommandContext(context.Background(), name, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return string(out), err
}

// process is a server that has printed its address.
type process struct {
	cmd     *exec.Cmd
	address string
	stderr  bytes.Buffer
}

type processes []*process

var loopback = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func (s *stage) start(ctx context.Context, name string, args ...string) (*process, error) {
	p := &process{cmd: exec.CommandContext(ctx, name, args...)}
	p.cmd.Env, p.cmd.Stderr, p.cmd.WaitDelay = append(os.Environ(), s.env...), &p.stderr, time.Second
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	s.started = append(s.started, p)
	first, _ := bufio.NewReader(stdout).ReadString('\n')
	go func() { _, _ = io.Copy(io.Discard, stdout) }()
	if p.address = loopback.FindString(first); p.address == "" {
		return nil, fmt.Errorf("%s %s did not start", name, args[0])
	}
	return p, nil
}

func (p *process) proc(file string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file))
	return string(text)
}

// cpu returns the user and system time so far.
func (p *process) cpu() (time.Duration, error) {
	const tick = 10 * time.Millisecond
	_, rest, _ := strings.Cut(p.proc("stat"), ") ")
	fields := strings.Fields(rest)
	var user, system int
	if len(fields) < 13 {
		return 0, fmt.Errorf("cannot read /proc/%d/stat", p.cmd.Process.Pid)
	}
	_, err := fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	return time.Duration(user+system) * tick, err
}

// settledCPU first waits out the work that the gateway puts off: it ships its audit journal every second.
func (all processes) settledCPU() (time.Duration, error) {
	time.Sleep(1200 * time.Millisecond)
	return all.cpu()
}

func (all processes) cpu() (sum time.Duration, err error) {
	for _, p := range all {
		spent, failed := p.cpu()
		sum, err = sum+spent, errors.Join(err, failed)
	}
	return sum, err
}

// mib returns the sum of a memory figure in /proc.
func (all processes) mib(name string) (sum int) {
	for _, p := range all {
		_, rest, _ := strings.Cut(p.proc("status"), name+":")
		kib := 0
		_, _ = fmt.Sscan(rest, &kib)
		sum += kib
	}
	return sum >> 10
}
