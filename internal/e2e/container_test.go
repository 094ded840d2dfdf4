package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
)

const repository = "../.."

// tool runs a program, and returns its stdout. Its error has stderr.
func tool(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%s%s", cmd.Args, err, out, &stderr)
	}
	return string(out), err
}

func mustTool(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := tool(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// imageTarget is what the Dockerfile says about running one of its targets.
type imageTarget struct {
	uid                          int
	env                          []string
	entrypoint, cmd, healthCheck []string
}

func dockerfile() string { return string(must(os.ReadFile(filepath.Join(repository, "Dockerfile")))) }

func readTarget(t testing.TB, name string) imageTarget {
	t.Helper()
	_, stage, _ := strings.Cut(dockerfile(), " AS "+name+"\n")
	stage, _, _ = strings.Cut(stage, "\nFROM ")
	find := func(pattern string) []byte {
		found := regexp.MustCompile(`(?m)^` + pattern + `$`).FindStringSubmatch(stage)
		if found == nil {
			t.Fatalf("the target %s has no %s", name, pattern)
		}
		return []byte(found[1])
	}
	return imageTarget{
		uid: decode[int](t, find(`USER (\d+):\d+`)), env: strings.Fields(string(find(`ENV (.*)`))), healthCheck: decode[[]string](t, find(`HEALTHCHECK .* CMD (.*)`)),
		entrypoint: decode[[]string](t, find(`ENTRYPOINT (.*)`)), cmd: decode[[]string](t, find(`CMD (.*)`)),
	}
}

var installImage sync.Once

// imagePrograms returns a folder with the programs of the image, in the Dockerfile's mode.
// The servers that the shipped files name are a puppet there.
func imagePrograms(t testing.TB) string {
	t.Helper()
	tini, gateway, dir := backing.Program(t, "tini", "tini"), gatewayBinary(t), filepath.Join(binDir, "image")
	installImage.Do(func() {
		mode := regexp.MustCompile(`ARG PROGRAM_MODE=(\d+)`).FindStringSubmatch(dockerfile())[1]
		if os.Geteuid() != 0 { // the owner then stands for the others
			mode = strings.Repeat(mode[3:], 3)
		}
		mustTool(t, exec.Command("sh", "-ec", `chmod 711 "$1/.."; install -m "$2" "$3" "$4" "$1"; install "$5" "$1/e2e"; cd "$1"
			for name in npx notes-server; do printf '#!/bin/sh\nexec e2e puppet {}\n' > $name; chmod 755 $name; done`,
			"sh", makeFolder(t, dir), mode, tini, gateway, must(os.Executable())))
	})
	return dir
}

// makeFolder makes a folder that every user can read.
func makeFolder(t testing.TB, path string) string {
	t.Helper()
	mustTool(t, exec.Command("install", "-d", "-m", "755", path))
	return path
}

// container stands for one where there is no engine: processes with its user and its
// variables alone, whose mounts are folders under root and whose addresses are on loopback.
type container struct {
	daemon   *daemon
	root     string
	user     *syscall.Credential // nil unless the test is root
	programs string
	env      []string
	moves    []string // old, new, old, new, ...
}

func newContainer(t testing.TB, uid int, moves ...string) *container {
	t.Helper()
	if uid == 0 {
		t.Fatal("the container runs as root")
	}
	c := &container{daemon: &daemon{t: t}, programs: imagePrograms(t), root: makeFolder(t, must(os.MkdirTemp(binDir, "container-")))}
	if os.Geteuid() == 0 {
		c.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}
	}
	address := backing.FreeAddress()
	c.daemon.url = "http://" + address
	c.moves = append(slices.Clone(moves), "0.0.0.0:8080", address, "0.0.0.0:9464", backing.FreeAddress())
	return c
}

func (c *container) moved(text string) string { return strings.NewReplacer(c.moves...).Replace(text) }

// urlOf returns where a port of the container is.
func (c *container) urlOf(port int) string { return "http://" + c.moved(fmt.Sprint("0.0.0.0:", port)) }

// mount makes an empty volume, and returns its folder.
func (c *container) mount(path string, writable bool) string {
	t := c.daemon.t
	dir := makeFolder(t, filepath.Join(c.root, path))
	if c.moves = append(c.moves, path, dir); writable && c.user != nil {
		if err := os.Chown(dir, int(c.user.Uid), int(c.user.Gid)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// put writes a file into a mount.
func (c *container) put(path, text string) {
	t := c.daemon.t
	if text = c.moved(text); strings.Contains(strings.ReplaceAll(text, "//mcp.example.com", ""), "example.com") || strings.Contains(text, "0.0.0.0:") {
		t.Fatalf("%s names an address that is not on loopback:\n%s", path, text)
	}
	cmd := exec.Command("sh", "-ec", `umask 022; cat > "$1.new"; mv "$1.new" "$1"`, "sh", filepath.Join(c.root, path))
	cmd.Stdin = strings.NewReader(text)
	mustTool(t, cmd)
}

func (c *container) command(args ...string) *exec.Cmd {
	cmd := exec.Command("/usr/bin/env") // which looks in the container's PATH
	for _, arg := range args {
		cmd.Args = append(cmd.Args, c.moved(arg))
	}
	cmd.Env = []string{"PATH=" + c.programs + ":/usr/bin:/bin", "GORACE=atexit_sleep_ms=0"}
	for _, variable := range c.env {
		cmd.Env = append(cmd.Env, c.moved(variable))
	}
	cmd.Dir, cmd.SysProcAttr = c.root, &syscall.SysProcAttr{Credential: c.user}
	return cmd
}

// exec runs a command as kubectl exec or docker exec would.
func (c *container) exec(args ...string) string {
	c.daemon.t.Helper()
	return strings.TrimSpace(mustTool(c.daemon.t, c.command(args...)))
}

// start returns once the gateway is ready.
func (c *container) start(args ...string) *container {
	c.daemon.t.Helper()
	c.daemon.keep(c.command(args...))
	c.daemon.ready()
	return c
}

// terminate stops the container as an engine does, and expects a clean exit.
func (c *container) terminate() {
	d := c.daemon
	d.t.Helper()
	d.signal(syscall.SIGTERM)
	<-d.exited
	equal(d.t, "the exit code", d.cmd.ProcessState.ExitCode(), 0)
}

// processField returns the first number of a line in a process's status.
func processField(pid int, name string) int {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
	return must(strconv.Atoi(string(regexp.MustCompile(`\n` + name + `:\s+(\d+)`).FindSubmatch(status)[1])))
}

// hides checks that a child process, whose pid is given, is not root and has no way to the secret.
func (c *container) hides(secret string, child int) {
	t := c.daemon.t
	t.Helper()
	gateway := processField(child, "PPid")
	equal(t, "the gateway's parent", processField(gateway, "PPid"), c.daemon.cmd.Process.Pid)
	if c.user != nil {
		equal(t, "the gateway's user", processField(gateway, "Uid"), int(c.user.Uid))
	}
	lacks(t, c.exec("cat", fmt.Sprintf("/proc/%d/environ", child)), secret)
	for _, pid := range []int{gateway, c.daemon.cmd.Process.Pid} {
		_, err := tool(c.command("cat", fmt.Sprintf("/proc/%d/environ", pid)))
		contains(t, fmt.Sprint(err), "Permission denied")
	}
	_ = filepath.WalkDir(c.root, func(path string, _ fs.DirEntry, _ error) error {
		text, _ := os.ReadFile(path) // a folder has none, and a journal's file may be gone
		lacks(t, text, secret)
		return nil
	})
}

func TestTheImagesDefaultsServeACall(t *testing.T) {
	t.Parallel()
	image := readTarget(t, "minimal")
	equal(t, "how the target runtimes runs", readTarget(t, "runtimes"), image)
	c := newContainer(t, image.uid)
	c.mount("/etc/mcp-gateway", false)
	data := c.mount("/var/lib/mcp-gateway", true)
	c.env, c.moves = image.env, append(c.moves, "/var/lib", filepath.Dir(data))
	c.put("/etc/mcp-gateway/gateway.yaml", "mcpServers: {a: {command: npx}}")
	c.start(slices.Concat(image.entrypoint, image.cmd)...)

	equal(t, "the health check", c.exec(append(image.healthCheck, c.daemon.url)...), "ready")
	c.daemon.stranger(modern, c.exec("gateway", "token", "--subject", "me", "--role", "admin")).call("a__run", "{}").ok()
	c.terminate()
	if _, err := os.Stat(filepath.Join(data, "gateway.db")); err != nil {
		t.Error("the audit log is not on the volume:", err)
	}
}

func TestAReadableGatewayHidesItsEnvironmentAndWarnsOfItsParents(t *testing.T) {
	t.Parallel()
	c := newContainer(t, 65532)
	c.mount("/data", true)
	c.put("/data/gateway.yaml", "{dataDir: ., listen: '0.0.0.0:8080', metricsListen: '0.0.0.0:9464', secret: '${SECRET}', mcpServers: {a: {command: npx}}}")
	c.env = []string{"SECRET=" + fleetSecret}
	c.start(backing.Program(t, "tini", "tini"), "-s", "--", gatewayBinary(t), "serve", "-c", "/data/gateway.yaml")
	c.daemon.awaitOutput("can read the secret in the environment of the process that has started")
	token := c.exec("gateway", "token", "-c", "/data/gateway.yaml", "--subject", "me", "--role", "admin")
	child := c.daemon.stranger(modern, token).call("a__run", "{}").report().PID
	_, err := tool(c.command("cat", fmt.Sprintf("/proc/%d/environ", processField(child, "PPid"))))
	contains(t, fmt.Sprint(err), "Permission denied")
	_, page := fetch(t, c.urlOf(9464)+"/metrics")
	contains(t, page, "\nprocess_open_fds ", "\nprocess_resident_memory_bytes ")
}

func TestTheImagesBuildGetsEveryEmbeddedFile(t *testing.T) {
	t.Parallel()
	rules := strings.Split(string(must(os.ReadFile(filepath.Join(repository, ".dockerignore")))), "\n")
	format := `{{if and .Module .Module.Main}}{{range .EmbedFiles}}{{$.ImportPath}}/{{.}} {{end}}{{end}}`
	files := strings.Fields(mustTool(t, exec.Command("go", "list", "-pgo=off", "-deps", "-f", format, module+"/cmd/gateway")))
	if len(files) == 0 {
		t.Fatal("go list names no embedded file")
	}
	for _, file := range files {
		file = strings.TrimPrefix(file, module+"/")
		if !slices.ContainsFunc(rules, func(rule string) bool {
			return rule == "!**/*"+filepath.Ext(file) || strings.HasPrefix("!"+file+"/", rule+"/")
		}) {
			t.Errorf(".dockerignore keeps %s from the build", file)
		}
	}
}
