package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// transparent is the config under which the gateway stands in for one server.
const transparent = "auth: {anonymousRoles: [admin]}\nmcpServers: {only: {namespace: '', roots: true, %s}}"

var verdict = regexp.MustCompile(`(?m)^(✓|✗) ([\w/-]+): (\d+) passed, (\d+) failed`)

// passed runs the suite's server scenarios for a revision, and returns those that pass.
func passed(t *testing.T, url, revision string) (names []string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), npmProgram(t, "conformance"), "server", "--url", url, "--requirements", revision)
	out, _ := cmd.Output()
	for _, found := range verdict.FindAllStringSubmatch(string(out), -1) {
		if found[1] == "✓" {
			names = append(names, found[2])
		}
	}
	return names
}

type requirements struct {
	Server, Client []string
	NotScored      []struct{ Scenario, Leg string } `yaml:"not_scored"`
}

func required(t *testing.T, revision string) (r requirements) {
	t.Helper()
	path := filepath.Join(filepath.Dir(npmProgram(t, "conformance")), "..", "@modelcontextprotocol", "conformance", "requirements", revision+".yaml")
	equal(t, "reading the requirements", yaml.Unmarshal(must(os.ReadFile(path)), &r), nil)
	return r
}

func missing(wanted, from []string) []string {
	return slices.DeleteFunc(append([]string{}, wanted...), func(name string) bool { return slices.Contains(from, name) })
}

// These tests do not run in parallel with others, since some scenarios measure time.

func TestConformanceAsAServer(t *testing.T) {
	for revision, scenarios := range map[string]int{legacy: 30, modern: 37} {
		t.Run(revision, func(t *testing.T) {
			wanted := required(t, revision).Server
			equal(t, "the required scenarios", len(wanted), scenarios)
			through := passed(t, start(t, transparent, serveReference(t, revision)).url+"/mcp", revision)
			equal(t, "those that fail", missing(wanted, through), []string{})
			direct := passed(t, strings.TrimPrefix(serveReference(t, revision), "url: "), revision)
			equal(t, "those that pass only without the gateway", missing(direct, append(through, "server-sse-polling")), []string{})
		})
	}
}

func TestConformanceThroughThreeReplicas(t *testing.T) {
	for _, revision := range generations {
		t.Run(revision, func(t *testing.T) {
			wanted := required(t, revision).Server
			through := passed(t, startFleet(t, transparent, serveReference(t, revision)).url+"/mcp", revision)
			equal(t, "those that fail", missing(wanted, through), []string{})
			t.Logf("%d of %d pass", len(wanted)-len(missing(wanted, through)), len(wanted))
		})
	}
}

func TestConformanceOfModernTasks(t *testing.T) {
	var scenarios []string
	for _, s := range required(t, modern).NotScored {
		if strings.HasPrefix(s.Scenario, "tasks-") {
			scenarios = append(scenarios, s.Scenario)
		}
	}
	equal(t, "the scenarios", len(scenarios), 10)
	_, entry := remote(t, puppet.Options{Era: modern, Tasks: true})
	equal(t, "those that the fixture fails", missing(scenarios, passed(t, strings.TrimPrefix(entry, "url: "), modern)), []string{})
	equal(t, "those that fail through the gateway", missing(scenarios, passed(t, start(t, transparent, entry).url+"/mcp", modern)), []string{})
}

func TestConformanceAsAClient(t *testing.T) {
	for _, revision := range generations {
		wanted := required(t, revision)
		for _, s := range wanted.NotScored {
			if s.Leg == "client" {
				wanted.Client = append(wanted.Client, s.Scenario)
			}
		}
		for _, scenario := range slices.DeleteFunc(wanted.Client, func(name string) bool { return strings.HasPrefix(name, "auth/") }) {
			t.Run(revision+" "+scenario, func(t *testing.T) {
				passAsAClient(t, revision, scenario, "client-driver", gatewayBinary(t), referenceClient(t), t.TempDir())
			})
		}
	}
}

// passAsAClient runs one scenario. That of an extension has no revision.
func passAsAClient(t *testing.T, revision, scenario string, driver ...string) {
	t.Helper()
	command := must(os.Executable()) + " " + strings.Join(driver, " ")
	cmd := exec.CommandContext(t.Context(), npmProgram(t, "conformance"), "client", "--command", command, "--scenario", scenario)
	if cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0"); revision != "" {
		cmd.Args = append(cmd.Args, "--spec-version", revision)
	}
	out, err := cmd.CombinedOutput()
	if err != nil || !regexp.MustCompile(`Passed: [1-9]\d*/\d+, 0 failed`).Match(out) {
		t.Errorf("%v\n%s", err, out)
	}
}

// The driver puts a gateway in front of a scenario's server, and has the Go SDK's
// reference client play the scenario through it. The server sees only the gateway.
func init() {
	roles["client-driver"] = func(args []string) {
		binary, client, dir, server := args[0], args[1], args[2], args[3]
		inFrontOf(binary, dir, "url: "+server, func(url string) error {
			play := exec.Command(client, url+"/mcp")
			play.Stderr = os.Stderr
			return play.Run()
		})
	}
}

// inFrontOf runs a gateway that stands in for one server, while play uses it.
func inFrontOf(binary, dir, entry string, play func(url string) error) {
	config := filepath.Join(dir, "gateway.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, "dataDir: data\n"+transparent, entry), 0o600); err != nil {
		panic(err)
	}
	gateway := exec.Command(binary, "serve", "-c", config, "--listen", "127.0.0.1:0")
	gateway.Stderr = os.Stderr
	stdout := bufio.NewReader(must(gateway.StdoutPipe()))
	if err := gateway.Start(); err != nil {
		panic(err)
	}
	url := listening.FindStringSubmatch(must(stdout.ReadString('\n')))[1]
	go func() { _, _ = io.Copy(os.Stderr, stdout) }()
	for (&daemon{url: url}).probe("/readyz") != http.StatusOK {
		time.Sleep(10 * time.Millisecond)
	}
	err := play(url)
	_ = gateway.Process.Signal(syscall.SIGTERM)
	if _ = gateway.Wait(); err != nil {
		panic(err)
	}
}
