package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

type composeService struct {
	Build               struct{ Target string }
	Entrypoint, Command []string
	Environment         map[string]string
	Ports               []struct {
		HostIP    string `json:"host_ip"`
		Published string
	}
	Volumes []struct{ Type, Source, Target string }
}

func composeConfig(t testing.TB, envFile string) *exec.Cmd {
	cmd := exec.Command(backing.Program(t, "docker-compose", "docker-compose"), "--env-file", envFile, "config", "--format=json")
	cmd.Dir, cmd.Env = repository, []string{"HOME=" + t.TempDir()}
	return cmd
}

func composeServices(t testing.TB, envFile string) map[string]composeService {
	t.Helper()
	return decode[struct{ Services map[string]composeService }](t, []byte(mustTool(t, composeConfig(t, envFile)))).Services
}

func tempFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestComposeHasNoDefaultPasswordAndPublishesLittle(t *testing.T) {
	t.Parallel()
	write := exec.Command("sh", "-ec", regexp.MustCompile(`(?m)^\(umask.*`).FindString(string(must(os.ReadFile(repository+"/docs/containers.md")))))
	write.Dir = t.TempDir()
	mustTool(t, write)
	envFile := filepath.Join(write.Dir, ".env")
	passwords := string(must(os.ReadFile(envFile)))
	_, err := tool(&exec.Cmd{Path: write.Path, Args: write.Args, Dir: write.Dir})
	equal(t, "whether the docs' command refuses to write .env again", err != nil && string(must(os.ReadFile(envFile))) == passwords, true)
	for line := range strings.Lines(passwords) {
		name, _, _ := strings.Cut(line, "=")
		_, err := tool(composeConfig(t, tempFile(t, strings.Replace(passwords, line, "", 1))))
		contains(t, fmt.Sprint(err), "required variable "+name)
	}

	published := map[string]string{}
	for name, service := range composeServices(t, envFile) {
		for _, port := range service.Ports {
			published[name] += port.HostIP + ":" + port.Published
		}
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Errorf("%s mounts what is not there: %v", name, err)
			}
		}
	}
	equal(t, "the published ports", published, map[string]string{"balancer": "127.0.0.1:8080", "grafana": "127.0.0.1:3000"})
}

// testPasswords are those of the stores that the tests start.
const testPasswords = "GATEWAY_SECRET=" + fleetSecret + "\nGRAFANA_PASSWORD=x\nREDIS_PASSWORD=" + backing.Password + "\nPOSTGRES_PASSWORD=" + backing.Password

// composeContainer makes a service's container, with its mounts. volumes has the folder of each named one.
func composeContainer(t testing.TB, service composeService, uid int, volumes map[string]string, moves ...string) *container {
	c := newContainer(t, uid, moves...)
	for _, volume := range service.Volumes {
		switch folder := volumes[volume.Source]; {
		case volume.Type == "bind":
		case folder == "":
			volumes[volume.Source] = c.mount(volume.Target, true)
		default:
			mustTool(t, exec.Command("ln", "-s", folder, filepath.Join(c.root, volume.Target)))
		}
	}
	for _, volume := range service.Volumes {
		if volume.Type != "bind" {
			continue
		}
		folder, files := volume.Target, must(filepath.Glob(volume.Source+"/*"))
		if files == nil {
			folder, files = filepath.Dir(volume.Target), []string{volume.Source}
		}
		c.mount(folder, false)
		for _, file := range files {
			c.put(filepath.Join(folder, filepath.Base(file)), string(must(os.ReadFile(file))))
		}
	}
	for name, value := range service.Environment {
		c.env = append(c.env, name+"="+value)
	}
	return c
}

func TestComposesPrometheusLoadsTheRules(t *testing.T) {
	t.Parallel()
	promtool := backing.Program(t, "promtool", "prometheus")
	dir := t.TempDir()
	for _, volume := range composeServices(t, tempFile(t, testPasswords))["prometheus"].Volumes {
		if volume.Type == "bind" {
			mustTool(t, exec.Command("cp", volume.Source, filepath.Join(dir, strings.TrimPrefix(volume.Target, "/etc/prometheus/"))))
		}
	}
	contains(t, mustTool(t, exec.Command(promtool, "check", "config", filepath.Join(dir, "prometheus.yml"))), "1 rule files found", "rules found")
}

// serveNames stands for Docker's DNS, which knows a container only while it runs. It returns its address.
func serveNames(t testing.TB, running *sync.Map) string {
	conn := must(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for buffer := make([]byte, 512); ; {
			n, from, err := conn.ReadFrom(buffer)
			var m dnsmessage.Message
			if err != nil || m.Unpack(buffer[:n]) != nil {
				return
			}
			name := m.Questions[0].Name
			m.Response, m.RCode = true, dnsmessage.RCodeNameError
			if _, known := running.Load(strings.TrimSuffix(name.String(), ".")); known {
				m.RCode, m.Answers = dnsmessage.RCodeSuccess, []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: name, Class: dnsmessage.ClassINET, TTL: 600},
					Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
				}}
			}
			_, _ = conn.WriteTo(must(m.Pack()), from)
		}
	}()
	return conn.LocalAddr().String()
}

func findNginx(t testing.TB) string {
	path := backing.Program(t, "nginx", "nginx")
	out, _ := exec.Command(path, "-v").CombinedOutput()
	version := make([]int, 3)
	if _, _ = fmt.Sscanf(string(out), "nginx version: nginx/%d.%d.%d", &version[0], &version[1], &version[2]); slices.Compare(version, []int{1, 27, 3}) < 0 {
		backing.Missing(t, "this needs nginx 1.27.3 or newer: install it, for example as conda-forge's package nginx")
	}
	return path
}

func nginxUser(t testing.TB) []string {
	if os.Geteuid() == 0 { // its default group for workers is not on every system
		return []string{"-g", "user nobody " + strings.TrimSpace(mustTool(t, exec.Command("id", "-gn", "nobody"))) + ";"}
	}
	return nil
}

// startNginx runs the balancer's command and config, and returns it as a daemon.
func startNginx(t testing.TB, path string, service composeService, moves ...string) *daemon {
	address, dir := backing.FreeAddress(), makeFolder(t, must(os.MkdirTemp(binDir, "nginx-")))
	c := composeContainer(t, service, 101, nil, append(moves, "listen 8080", "listen "+address, " /tmp/", " "+dir+"/")...)
	// It starts as the test's user, since the container's may be unable to reach the program.
	cmd, d := exec.Command(path), &daemon{t: t, url: "http://" + address}
	for _, arg := range service.Entrypoint[1:] {
		cmd.Args = append(cmd.Args, c.moved(arg))
	}
	cmd.Args = append(cmd.Args, nginxUser(t)...)
	cmd.Stderr, cmd.SysProcAttr = &d.output, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("nginx's output:\n%.5000s", d.output.String())
		}
	})
	return d.ready()
}

func TestComposesReplicasServeThroughNginx(t *testing.T) {
	t.Parallel()
	nginx, services := findNginx(t), composeServices(t, tempFile(t, testPasswords))
	redis := backing.StartRedis(t, strings.Split(strings.Join(services["redis"].Command[1:], " "), "--")...)
	equal(t, "Redis's appendonly", must(redis.Do("CONFIG", "GET", "appendonly")), "[appendonly yes]")
	stores := []string{"redis:6379", redis.Address, "postgres:5432/gateway", strings.SplitN(backing.StartPostgres(t).NewDatabase(), "@", 2)[1]}

	var running sync.Map
	image, volumes, replicas := readTarget(t, services["gateway-1"].Build.Target), map[string]string{}, map[string]*container{}
	moves := []string{"127.0.0.11", serveNames(t, &running)}
	for _, name := range []string{"gateway-1", "gateway-2"} {
		c := composeContainer(t, services[name], image.uid, volumes, stores...)
		c.env, replicas[name] = append(slices.Clone(image.env), c.env...), c
		moves = append(moves, name+":8080", strings.Replace(c.daemon.url, "http://127.0.0.1", name, 1))
	}
	up := func(name string) {
		c := replicas[name].start(slices.Concat(image.entrypoint, image.cmd)...)
		equal(t, "the health check", c.exec(append(image.healthCheck, c.daemon.url)...), "ready")
		equal(t, "the status of /metrics", (&daemon{url: c.urlOf(9464)}).probe("/metrics"), http.StatusOK)
		running.Store(name, true)
	}
	up("gateway-1")
	front, one := startNginx(t, nginx, services["balancer"], moves...), replicas["gateway-1"]
	me := front.stranger(legacy, one.exec("gateway", "token", "--subject", "me", "--role", "developer")).open()
	one.hides(fleetSecret, me.call("memory__run", puppet.Script{Set: "kept"}).report().PID)

	// nginx has started without the second replica's name.
	up("gateway-2")
	eventually(t, "records of both replicas", func() bool {
		equal(t, "the state", me.call("memory__run", "{}").report().State, "kept")
		seen := map[string]bool{}
		for line := range strings.Lines(one.exec("gateway", "audit", "export", "--method", "tools/call")) {
			seen[decode[record](t, []byte(line)).Replica] = true
		}
		return len(seen) == 2
	})

	endless := me.startCall("900", "memory__run", puppet.Script{Steps: 1, SleepMs: 600_000})
	endless.expect("notifications/progress") // which a buffer would hold back
	me.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":900}}`)
	endless.close()
	me.call("memory__run", json.RawMessage(`{"padding":"`+strings.Repeat("x", 2<<20)+`"}`)).ok()

	contains(t, front.dial("ws", modern, me.token).request("tools/list", "").ok(), "memory__run")

	one.terminate()
	for range 4 { // its name is still known, and its port refuses
		equal(t, "the tools while a replica is down", me.list("tools"), []string{"memory__run"})
	}
}
