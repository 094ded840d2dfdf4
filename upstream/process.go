package upstream

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// lastWords is how long the output of a process that has exited is still read.
	lastWords = 250 * time.Millisecond
	// stopGrace is how long a process gets after its stdin closes, and again after SIGTERM.
	stopGrace = 2 * time.Second
)

// process is a child and all that it starts, as one group.
type process struct {
	cmd                   *exec.Cmd
	group                 group
	stdin, stdout, stderr *os.File
	scrub                 func(string) string
	log                   tail
	logged                chan struct{} // closed at the end of stderr
	exited                chan struct{}
}

func startProcess(s *Server, owner wire.Owner, env []string, scrub func(string) string) (*process, error) {
	cmd, err := command(s.config, userDir(s.pool.dataDir, owner))
	if err != nil {
		return nil, err
	}
	cmd.Env = append(cmd.Env, env...)
	// These are plain pipes, since those of os/exec close when the child exits, unread.
	childIn, stdin, inErr := inputPipe()
	stdout, childOut, outErr := os.Pipe()
	stderr, childErr, errErr := os.Pipe()
	defer closeAll(childIn, childOut, childErr)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, childErr
	var g group
	if err = errors.Join(inErr, outErr, errErr); err == nil {
		g, err = startGroup(cmd)
	}
	if err != nil {
		closeAll(stdin, stdout, stderr)
		return nil, err
	}
	p := &process{cmd: cmd, group: g, stdin: stdin, stdout: stdout, stderr: stderr, scrub: scrub, logged: make(chan struct{}), exited: make(chan struct{})}
	go func() {
		defer close(p.logged)
		var to io.Writer = &p.log
		if owner == (wire.Owner{}) {
			to = io.MultiWriter(to, &s.stderr)
		}
		_, _ = io.Copy(to, stderr) // ends when stop closes it
	}()
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // the outcome is in ProcessState
	}()
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // nil, if it was never opened, only gives an error
	}
}

// stop returns once the whole group is gone.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/stdio#shutdown
func (p *process) stop() {
	closeAll(p.stdin)
	select {
	case <-p.exited:
	case <-time.After(stopGrace):
	}
	p.group.end()
	_ = p.cmd.Process.Kill() // it may have left the group
	<-p.exited
	closeAll(p.stdout, p.stderr)
	<-p.logged
}

// obituary says how the process ended, with the last lines of its stderr.
func (p *process) obituary() error {
	how := "it closed its output"
	select {
	case <-p.exited:
		how = "its process ended with " + p.cmd.ProcessState.String()
		select {
		case <-p.logged:
		case <-time.After(lastWords):
		}
	default:
	}
	if lines := lastLines(p.scrub(p.log.String())); lines != "" {
		return fmt.Errorf("%s%s%q", how, stderrFollows, lines)
	}
	return errors.New(how)
}

func lastLines(text string) string {
	const count, size = 15, 1200
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	// The frames of a stack trace would push out the line that names the cause.
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " \t"), "at ") })
	text = strings.Join(lines[max(len(lines)-count, 0):], "\n")
	return strings.ToValidUTF8(text[max(len(text)-size, 0):], "")
}

// tail keeps the end of what is written to it: more than is shown, so that a secret
// at the edge is still recognized.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(b []byte) (int, error) {
	const kept = 16 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text = append(t.text, b...); len(t.text) > 2*kept {
		t.text = append(t.text[:0], t.text[len(t.text)-kept:]...)
	}
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
