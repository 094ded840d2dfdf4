package upstream

import (
	"bufio"
	"context"
	"log/slog"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/frame"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// child is the conn to a process that speaks MCP on its stdin and stdout.
type child struct {
	pipe
	process *process
}

func startChild(in *instance) error {
	l := in.link
	env, err := in.environment()
	if err != nil {
		return err
	}
	place, err := l.server.pool.countProcess(in.ctx, l.owner)
	if err != nil {
		return err
	}
	// Its successor must find that it is leaving.
	end := in.end
	in.end = func(cause error) {
		place.leave()
		end(cause)
	}
	p, err := startProcess(l.server, l.owner, env, func(text string) string { return l.server.scrub(string(in.hide([]byte(text)))) })
	if err != nil {
		place.free()
		return unavailable(err)
	}
	c, processes := &child{pipe{outbox: make(chan outgoing)}, p}, &l.server.counts.processes
	c.attach(in, c)
	processes.Add(1)
	context.AfterFunc(in.ctx, func() { processes.Add(-1) })
	// The handshake's own goroutine keeps the count above zero.
	background, read := &l.server.pool.background, make(chan struct{})
	background.Go(func() { c.pour(c.write) })
	background.Go(func() {
		defer close(read)
		c.read()
	})
	background.Go(func() {
		defer context.AfterFunc(l.server.ctx, place.leave)() // the successor of a retired one waits for its place
		c.outlast(read)
		place.leave()
		p.stop()
		place.free()
	})
	return nil
}

// outlast ends the instance when the process exits or closes its output.
func (c *child) outlast(read <-chan struct{}) {
	var other <-chan struct{}
	select {
	case <-c.in.ctx.Done():
		return
	case <-read:
		other = c.process.exited
	case <-c.process.exited:
		other = read
	}
	// Its last answers, or its exit code, are a moment behind.
	select {
	case <-other:
	case <-time.After(lastWords):
	}
	cause, l := c.process.obituary(), c.in.link
	if l.private() && c.in.ctx.Err() == nil {
		c.server.noteTrouble("a user's process: " + WithoutStderr(cause.Error()))
		slog.Warn("a user's server process has ended", "server", c.server.config.Key, "subject", l.owner.Subject, "error", cause)
	}
	c.in.end(cause)
}

func (c *child) write(line []byte, timeout time.Duration) error {
	_ = c.process.stdin.SetWriteDeadline(time.Now().Add(timeout))
	_, err := c.process.stdin.Write(append(line, '\n'))
	return err
}

func (c *child) read() {
	reader := bufio.NewReaderSize(c.process.stdout, 64<<10)
	for err := error(nil); err == nil; {
		err = c.take(frame.ReadLine(reader, c.limit()))
	}
}

func (c *child) awaitReader(ctx context.Context) {
	for waiting := true; waiting; {
		waiting = wire.Sleep(ctx, 50*time.Millisecond) && unread(c.process.stdin) > 0
	}
}
