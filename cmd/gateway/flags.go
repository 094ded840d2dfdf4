package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// span is a flag for a length of time. Unlike Go's own it has days.
type span time.Duration

func (s *span) Set(text string) error {
	number, inDays := strings.CutSuffix(text, "d")
	if inDays {
		number += "h"
	}
	const century = 100 * 365 * 24 * time.Hour
	d, err := time.ParseDuration(number)
	if inDays {
		d = min(d, century/24+1) * 24
	}
	if err != nil || d <= 0 || d > century {
		return errors.New("want a length of time such as 15m, 8h or 30d")
	}
	*s = span(d)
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
	var ago span
	if ago.Set(text) == nil {
		*m = moment(time.Now().Add(-time.Duration(ago)))
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			*m = moment(t)
			return nil
		}
	}
	return errors.New("want how long ago, such as 2h or 7d, a date in UTC such as 2027-01-31, or a time such as 2027-01-31T09:00:00+01:00")
}

func (*moment) String() string { return "" }

func (*moment) Type() string { return "time" }
