// Package siem has the sinks that take audit records to other systems.
package siem

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/mcpgateway/mcp-gateway/audit"
)

// Stdout writes each record as a line of JSON.
type Stdout struct {
	to      io.Writer
	writing chan error // of a write that has outlasted its delivery
}

// NewStdout returns the sink for a process's standard output.
func NewStdout(to io.Writer) *Stdout { return &Stdout{to: to} }

// Name implements [audit.Sink].
func (*Stdout) Name() string { return "stdout" }

// Deliver implements [audit.Sink]. A pipe that nobody reads does not keep it from returning.
func (s *Stdout) Deliver(ctx context.Context, records []*audit.Record) error {
	var lines bytes.Buffer
	for _, r := range records {
		line, err := r.JSON()
		if err != nil {
			return err
		}
		lines.WriteString(line + "\n")
	}
	if s.writing != nil {
		if err := s.await(ctx); err != nil {
			return err
		}
	}
	done := make(chan error, 1)
	go func() {
		var err error
		// A line at a time, so that where the log shares the pipe, it falls between two.
		for line := range bytes.Lines(lines.Bytes()) {
			if _, err = s.to.Write(line); err != nil {
				break
			}
		}
		done <- err
	}()
	s.writing = done
	return s.await(ctx)
}

func (s *Stdout) await(ctx context.Context) error {
	select {
	case err := <-s.writing:
		s.writing = nil
		return err
	case <-ctx.Done():
		return errors.New("nothing reads the gateway's standard output")
	}
}
