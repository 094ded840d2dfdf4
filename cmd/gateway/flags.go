package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
)

// span is a flag for a length of time. Unlike Go's own it has days.
type span time.Duration

func (s *span) Set(text string) error {
	if err := (*config.Span)(s).UnmarshalText([]byte(text)); err != nil {
		return fmt.Errorf("want %w", err)
	}
	return nil
}

func (s *span) String() string {
	if days := time.Duration(*s) / (24 * time.Hour); days > 1 {
		return fmt.Sprint(int(days), "d")
	}
	return strings.TrimSuffix(time.Duration(*s).String(), "0m0s")
}

func (*span) Type() string { return "duration" }

// moment is a flag for a point in time: a date, a timestamp, or how long ago.
type moment time.Time

func (m *moment) Set(text string) error {
	t, err := audit.ParseTime(text)
	if *m = moment(t); err != nil {
		return fmt.Errorf("it %w", err)
	}
	return nil
}

func (*moment) String() string { return "" }

func (*moment) Type() string { return "time" }
