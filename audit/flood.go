package audit

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Anyone can be refused, so refusals must not be able to fill the disk.
const (
	strangerRate    = 2 // records a second
	strangerBurst   = 200
	summaryInterval = 10 * time.Second
	summarySources  = 20 // addresses that are counted apart in one interval
)

type source struct {
	address string // empty for all beyond summarySources
	outcome wire.Outcome
}

type tally struct {
	first, last time.Time
	count       int
}

// flood counts the refusals that are past the rate.
type flood struct {
	limiter *rate.Limiter
	mu      sync.Mutex
	tallies map[source]tally
}

func newFlood() *flood {
	return &flood{limiter: rate.NewLimiter(strangerRate, strangerBurst), tallies: map[source]tally{}}
}

// RecordStranger records the refusal of someone who is not authenticated. Past a
// rate it is only counted in a summary record, and the id is zero.
func (l *Log) RecordStranger(call Call, end End) (ID, error) {
	f := l.flood
	if f.limiter.Allow() {
		return l.Record(call, end)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	from := source{call.Address, end.Outcome}
	if _, known := f.tallies[from]; !known && len(f.tallies) >= summarySources {
		from.address = ""
	}
	t := f.tallies[from]
	if t.count == 0 {
		t.first = call.Time
	}
	f.tallies[from] = tally{t.first, call.Time, t.count + 1}
	return ID{}, nil
}

func (l *Log) summarize() (err error) {
	f := l.flood
	f.mu.Lock()
	defer f.mu.Unlock()
	for from, t := range f.tallies {
		_, failed := l.Record(Call{Time: t.first, Address: from.address}, End{
			Outcome: from.outcome, Count: t.count, DurationMs: Milliseconds(t.last.Sub(t.first)),
			Reason: fmt.Sprintf("summary of %d refused requests that came too fast for a record each", t.count),
		})
		if err = errors.Join(err, failed); failed == nil {
			delete(f.tallies, from)
		}
	}
	return err
}

// Milliseconds returns d as a record has it.
func Milliseconds(d time.Duration) float64 { return float64(max(d, 0).Microseconds()) / 1000 }
