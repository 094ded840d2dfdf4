// Package connect is a stdio server that stands for a gateway, for clients that have only stdio.
// It posts each message to a session's channel, and reads that as a stream or by polling.
package connect

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/frame"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// largest bounds a message. The gateway has a limit of its own.
	largest = 1 << 30
	// lastAnswers is how long running requests are waited for after the input has ended.
	lastAnswers = 30 * time.Second
)

// bridge joins one client to a gateway.
type bridge struct {
	web
	stop context.CancelCauseFunc
	memory
	sender
	reading

	writing sync.Mutex
	out     *bufio.Writer
}

// Run serves a client until its input or ctx ends. It fails if the output does, if requests
// were still open long after the input, or if it could never start a session.
func Run(ctx context.Context, address Address, credential Credential, in io.Reader, out io.Writer) error {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	defer transport.CloseIdleConnections()
	b := &bridge{web: web{address, credential, transport}, memory: newMemory(), reading: reading{polling: address.poll, wait: wire.KeepAlive}, out: bufio.NewWriter(out)}
	ctx, b.stop = context.WithCancelCause(ctx)
	defer b.stop(nil)
	queue := make(chan *outgoing, 1024)
	go b.readInput(ctx, in, queue)
	b.sendAll(ctx, queue)
	b.leave(ctx)
	switch err := context.Cause(ctx); {
	case errors.Is(err, errAbandoned):
		for _, id := range b.lose(true) {
			b.answer(id, wire.Cancellation("gateway connect: "+err.Error()))
		}
		return err
	case errors.Is(err, errOutput):
		return err
	case !b.reached:
		return b.failure
	}
	return nil
}

// outgoing is a message of the client's.
type outgoing struct {
	text     []byte
	messages []*wire.Message // those that can be read; a batch has several
	own      bool            // the bridge says it in the client's name, and keeps the answer
}

func (o *outgoing) has(wanted func(*wire.Message) bool) bool {
	return slices.ContainsFunc(o.messages, wanted)
}

func parse(text []byte) (messages []*wire.Message) {
	texts := []wire.Value{text}
	if texts[0].Kind() == '[' {
		texts, _ = wire.ParseArray(text)
	}
	for _, text := range texts {
		if m, err := wire.ParseServer(text); err == nil || m.IsRequest() {
			messages = append(messages, m)
		}
	}
	return messages
}

func (b *bridge) readInput(ctx context.Context, in io.Reader, queue chan<- *outgoing) {
	for lines, err := bufio.NewReaderSize(in, 64<<10), error(nil); err == nil; {
		var line []byte
		if line, err = frame.ReadLine(lines, largest); errors.Is(err, frame.ErrOverlong) {
			b.answer(frame.RequestID(line), wire.Limited("the message is larger than 1 GiB"))
			err = nil
		} else if line = bytes.TrimSpace(line); len(line) > 0 {
			o := &outgoing{text: line, messages: parse(line)}
			b.expect(o)
			select {
			case queue <- o:
			case <-ctx.Done():
				return
			}
		}
	}
	time.AfterFunc(lastAnswers, func() { b.stop(errAbandoned) })
	close(queue)
}

var (
	errOutput    = errors.New("the output cannot be written")
	errAbandoned = fmt.Errorf("requests were still open %v after the input had ended, and are cancelled", lastAnswers)
)

func (b *bridge) write(line []byte) {
	b.writing.Lock()
	defer b.writing.Unlock()
	_, _ = b.out.Write(line) // Flush has the error
	_ = b.out.WriteByte('\n')
	if err := b.out.Flush(); err != nil {
		b.stop(errors.Join(errOutput, err))
	}
}

// answer gives the client an error for a request, whose id is nil if it is not known.
func (b *bridge) answer(id wire.Value, err error) {
	if id == nil {
		id = wire.Value("null")
	}
	b.write(wire.Response(id, wire.Result{}, err).Line())
}

// fail answers the requests of a message that the gateway has not taken.
func (b *bridge) fail(o *outgoing, err error) {
	slog.Warn("a message could not be sent", "error", err)
	b.failure = err
	e := cmp.Or(refusalIn(err).own, wire.Errorf(wire.CodeUnavailable, "gateway connect: %v", err))
	if len(o.messages) == 0 {
		b.answer(nil, e)
	}
	for _, m := range o.messages {
		if m.IsRequest() && b.withdraw(m.ID) && !o.own {
			b.answer(m.ID, e)
		}
	}
}

// deliver takes a message from the gateway.
func (b *bridge) deliver(text []byte) {
	defer b.settled.Raise()
	messages := parse(text)
	if len(messages) != 1 || wire.Value(text).Kind() == '[' {
		for _, m := range messages {
			b.hear(m)
		}
		b.write(text)
		return
	}
	pass, more := b.hear(messages[0])
	if pass {
		b.write(text)
	}
	for _, m := range more {
		b.write(m.Line())
	}
}
