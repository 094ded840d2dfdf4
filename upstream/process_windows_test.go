package upstream

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// TestMain lets the test binary be a child, by the variable CHILD.
func TestMain(m *testing.M) {
	switch os.Getenv("CHILD") {
	case "":
		os.Exit(m.Run())
	case "args":
		_ = json.NewEncoder(os.Stdout).Encode(os.Args[1:])
	case "parent":
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), "CHILD=deaf")
		if err := cmd.Start(); err != nil {
			panic(err)
		}
		fmt.Println(cmd.Process.Pid)
	case "deaf":
		time.Sleep(time.Minute)
	}
}

func startTestChild(t *testing.T, role string, c *config.Server) *process {
	t.Helper()
	c.Cwd, c.Env["CHILD"] = t.TempDir(), role
	p, err := startProcess(&Server{config: c, pool: new(Pool)}, wire.Owner{Subject: "test"}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func startSelf(t *testing.T, role string) *process {
	t.Helper()
	self, _ := os.Executable()
	return startTestChild(t, role, &config.Server{Command: self, Env: map[string]string{}})
}

func TestWhatAChildStartsEndsWithIt(t *testing.T) {
	p := startSelf(t, "parent")
	var pid uint32
	_, unread := fmt.Fscan(bufio.NewReader(p.stdout), &pid)
	orphan, err := windows.OpenProcess(windows.SYNCHRONIZE, false, pid)
	if p.stop(); unread != nil || err != nil {
		t.Fatal(unread, err)
	}
	defer func() { _ = windows.CloseHandle(orphan) }()
	if event, err := windows.WaitForSingleObject(orphan, 20_000); event != windows.WAIT_OBJECT_0 {
		t.Errorf("the child's child is left: %d, %v", event, err)
	}
}

func TestAWriteToADeafChildTimesOut(t *testing.T) {
	p := startSelf(t, "deaf")
	defer p.stop()
	if err := p.stdin.SetWriteDeadline(time.Now().Add(100 * time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	if _, err := p.stdin.Write(make([]byte, 1<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the write gave %v", err)
	}
}

func TestABatchFilePassesOnItsArguments(t *testing.T) {
	self, _ := os.Executable()
	folder := filepath.Join(t.TempDir(), "Program Files (x86)")
	if err := errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(filepath.Join(folder, "shim.cmd"), []byte("@\""+self+"\" %*\r\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	want := []string{"-y", "@scope/name@^1.2", "", "a b", "a&echo b", "a|b", "<a>", "(a)", "a=b,c;d", `C:\bare\`, `C:\my files\`}
	for _, command := range []string{"shim", filepath.Join(folder, "shim"), filepath.Join(folder, "shim.cmd")} {
		p := startTestChild(t, "args", &config.Server{Command: command, Args: want, Env: map[string]string{"Path": folder}})
		out, _ := io.ReadAll(p.stdout)
		p.stop()
		var got []string
		if err := json.Unmarshal(out, &got); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s passed on %s%s", command, out, strings.TrimSpace(p.log.String()))
		}
	}
}
