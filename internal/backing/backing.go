// Package backing starts real Redis, PostgreSQL and Kubernetes API servers on free loopback ports, for
// tests and benchmarks.
package backing

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// T is the part of [testing.TB] that a server needs.
type T interface {
	Fatal(args ...any)
	Skip(args ...any)
	Cleanup(func())
}

// Missing skips a test that lacks something, and says what to install. In CI it fails.
func Missing(t T, advice string) {
	if os.Getenv("CI") != "" {
		t.Fatal(advice)
	}
	t.Skip(advice)
}

func check(t T, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

var reserved sync.Map

// FreeAddress returns a loopback address on which nothing listens. Its port is below
// those that the system hands out, and holding it for UDP keeps other test processes off it.
func FreeAddress() string {
	const first, count = 20_000, 10_000
	for range count {
		address := fmt.Sprint("127.0.0.1:", first+rand.IntN(count))
		if mark, err := net.ListenPacket("udp", address); err == nil { //nolint:noctx // it does not block
			reserved.Store(address, mark)
			if listener, err := net.Listen("tcp", address); err == nil { //nolint:noctx // nor does this
				_ = listener.Close()
				return address
			}
		}
	}
	panic("there is no free port")
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// Server is a process that can be stopped, and started again on the same port and files.
type Server struct {
	Address string

	t       T
	dir     string
	command func() *exec.Cmd
	ready   func() error
	kill    syscall.Signal
	cmd     *exec.Cmd
}

func newServer(t T) *Server {
	dir, err := os.MkdirTemp("", "gateway-backing-")
	check(t, err)
	s := &Server{Address: FreeAddress(), t: t, dir: dir, kill: syscall.SIGKILL}
	t.Cleanup(func() {
		s.Kill()
		_ = os.RemoveAll(dir)
	})
	return s
}

// Start returns once the server answers.
func (s *Server) Start() {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	check(s.t, err)
	defer log.Close()
	s.cmd = s.command()
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = s.dir, log, log
	check(s.t, s.cmd.Start())
	s.await(s.ready)
}

func (s *Server) await(done func() error) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := done(); err == nil {
			return
		} else if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			s.t.Fatal(err, "\n", string(log))
		}
	}
}

// Files returns all that the server has on its disk.
func (s *Server) Files() (text []byte) {
	check(s.t, filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(path)
			text = append(text, content...)
		}
		return err
	}))
	return text
}

// Kill ends the server as a crash would.
func (s *Server) Kill() { s.end(s.kill) }

// Stop ends the server in good order.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

func (s *Server) end(signal syscall.Signal) {
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Signal(signal)
		_ = s.cmd.Wait()
	}
	s.cmd = nil
}
