// Package sandbox has work that strangers have written done in other processes of the gateway's own binary.
// Such a worker can be killed at any moment, and what it allocates is not the gateway's. It is not
// given the gateway's environment, and has the gateway's user, so what it runs must be confined by its engine.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// Command is the first argument of a worker, which the program passes to [Main].
const Command = "worker"

// Job is a kind of work.
type Job struct {
	Name string
	// Work runs in the worker, for one task after another, until it fails.
	Work func(*Conn) error
}

// Conn carries messages between the gateway and a worker. Each side takes its turn.
type Conn struct {
	out *cbor.Encoder
	in  *cbor.Decoder
}

var decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1<<31 - 1}.DecMode() // they are valid

func newConn(r io.Reader, w io.Writer) *Conn {
	return &Conn{cbor.NewEncoder(w), decoding.NewDecoder(r)}
}

var errBroken = errors.New("the other process has gone")

// Send writes a message.
func (c *Conn) Send(message any) error {
	if err := c.out.Encode(message); err != nil {
		return fmt.Errorf("%w: %w", errBroken, err)
	}
	return nil
}

// Receive reads one.
func (c *Conn) Receive(into any) error {
	if err := c.in.Decode(into); err != nil {
		return fmt.Errorf("%w: %w", errBroken, err)
	}
	return nil
}

// Ask sends a message, and reads the answer.
func (c *Conn) Ask(message, answer any) error {
	if err := c.Send(message); err != nil {
		return err
	}
	return c.Receive(answer)
}

// ErrMemory and ErrTime say why a worker has ended.
var (
	ErrMemory = errors.New("it has run out of memory")
	ErrTime   = errors.New("it has run out of time")
)

const exitMemory, exitTime = 3, 4

// Pool keeps the workers of one job. Its user bounds how many tasks run at once.
type Pool struct {
	Job    Job
	Memory int // that each may take, in bytes
	// Setup, unless it is nil, is the first message to each.
	Setup any

	mu     sync.Mutex
	idle   []*worker
	closed bool
}

// idleTime is how long a worker waits for another task.
const idleTime = time.Minute

type worker struct {
	*Conn
	cmd    *exec.Cmd
	stdout *os.File
	stderr Head
	exited chan struct{}
	expiry *time.Timer
}

// Head keeps the start of what a program writes, which is where it says why it gives up.
type Head struct{ text []byte }

func (h *Head) Write(b []byte) (int, error) {
	h.text = append(h.text, b[:min(len(b), 1000-len(h.text))]...)
	return len(b), nil
}

// FirstLine returns that of it.
func (h *Head) FirstLine() string {
	first, _, _ := strings.Cut(string(h.text), "\n")
	return first
}

var lackOfMemory = regexp.MustCompile(`out of memory|(cannot|failed to) allocate|memory allocation of \d+ bytes failed|stack overflow`)

// LacksMemory reports whether it says so, in the words of Go or Rust.
func (h *Head) LacksMemory() bool { return lackOfMemory.Match(h.text) }

// passed names the variables that a worker gets.
var passed = []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "SYSTEMROOT", "GORACE"}

func (p *Pool) start() (*worker, error) {
	path, err := self()
	if err != nil {
		return nil, err
	}
	w := &worker{cmd: exec.Command(path, Command, p.Job.Name, strconv.Itoa(p.Memory)), exited: make(chan struct{})} //nolint:noctx // stop ends it
	w.cmd.Args[0], w.cmd.Stderr = os.Args[0], &w.stderr
	w.cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return !slices.Contains(passed, name)
	}), "TZ=UTC", "GOMAXPROCS=2")
	stdout, theirs, err := os.Pipe() // and not StdoutPipe, which Wait would close under its reader
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	w.stdout, w.cmd.Stdout = stdout, theirs
	stdin, err := w.cmd.StdinPipe()
	if err == nil {
		err = w.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	w.Conn = newConn(stdout, stdin)
	go func() {
		defer close(w.exited)
		_ = w.cmd.Wait()
	}()
	return w, nil
}

func (w *worker) stop() {
	_ = w.cmd.Process.Kill()
	<-w.exited
	_ = w.stdout.Close()
}

// obituary says why a worker that has been stopped had ended.
func (w *worker) obituary() error {
	switch code := w.cmd.ProcessState.ExitCode(); {
	case code == exitTime:
		return ErrTime
	case code == exitMemory || w.stderr.LacksMemory():
		return ErrMemory
	}
	return fmt.Errorf("its worker process has ended (%v) %s", w.cmd.ProcessState, w.stderr.FirstLine())
}

func (p *Pool) take() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		w := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		w.expiry.Stop()
		select {
		case <-w.exited:
			w.stop()
		default:
			return w
		}
	}
	return nil
}

func (p *Pool) keep(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		w.stop()
		return
	}
	p.idle, w.expiry = append(p.idle, w), time.AfterFunc(idleTime, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, w); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			w.stop()
		}
	})
}

// Run has talk do one task with a worker. That is killed when ctx ends, or if talk fails.
func (p *Pool) Run(ctx context.Context, talk func(*Conn) error) (err error) {
	w := p.take()
	fresh := w == nil
	if fresh {
		if w, err = p.start(); err != nil {
			return fmt.Errorf("starting a worker process: %w", err)
		}
	}
	spared := context.AfterFunc(ctx, func() { _ = w.cmd.Process.Kill() })
	if fresh && p.Setup != nil {
		err = w.Send(p.Setup)
	}
	if err == nil {
		err = talk(w.Conn)
	}
	if spared() && err == nil {
		p.keep(w)
		return nil
	}
	if w.stop(); errors.Is(err, errBroken) {
		return w.obituary()
	}
	return err
}

// Close ends the idle workers, and the others after their tasks.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	for w := p.take(); w != nil; w = p.take() {
		w.stop()
	}
}
