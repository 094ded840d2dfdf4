package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// stage is the processes of one workload.
type stage struct {
	floor, gateway *process
	token          string
	started        []*process
}

func newStage(ctx context.Context, binary, dir, server string) (s *stage, err error) {
	s = new(stage)
	self, err := os.Executable()
	if err != nil {
		return s, err
	}
	upstream, err := s.start(ctx, self, "upstream", "http")
	if err != nil {
		return s, err
	}
	if s.floor, err = s.start(ctx, self, "floor", upstream.address); err != nil {
		return s, err
	}
	remote := "url: http://" + upstream.address + "/mcp, "
	entry := map[string]string{
		"legacy": remote + "protocol: legacy",
		"modern": remote + "protocol: modern",
		"shared": remote + "protocol: legacy, isolation: shared",
		"stdio":  fmt.Sprintf("command: %q, args: [upstream, stdio], protocol: legacy", self),
	}[server]
	config := filepath.Join(dir, "gateway.yaml")
	const roles = `roles: {user: {allow: [{servers: [up]}], deny: [{servers: ["*"], tools: ["drop_*"]}]}}`
	if err := os.Mkdir(dir, 0o700); err != nil {
		return s, err
	}
	if err := os.WriteFile(config, []byte("listen: 127.0.0.1:0\ndataDir: data\nmcpServers: {up: {"+entry+"}}\n"+roles), 0o600); err != nil {
		return s, err
	}
	if s.token, err = output(binary, "token", "-c", config, "--subject", "bench", "--role", "user"); err != nil {
		return s, err
	}
	s.gateway, err = s.start(ctx, binary, "serve", "-c", config)
	return s, err
}

func (s *stage) close() {
	for _, p := range s.started {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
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
}

var loopback = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func (s *stage) start(ctx context.Context, name string, args ...string) (*process, error) {
	p := &process{cmd: exec.CommandContext(ctx, name, args...)}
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
func (p *process) settledCPU() (time.Duration, error) {
	time.Sleep(1200 * time.Millisecond)
	return p.cpu()
}

func (p *process) peakMiB() int {
	_, rest, _ := strings.Cut(p.proc("status"), "VmHWM:")
	kib := 0
	_, _ = fmt.Sscan(rest, &kib)
	return kib >> 10
}
