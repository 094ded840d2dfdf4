package audit

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// kind is what the counts tell records apart by. Verify works out again each thing that is
// stored from a record, so what decides it must not change.
type kind int

const (
	otherKind kind = iota
	routineKind
	callKind
)

func kindOf(c *Call) kind {
	switch {
	case c.Routine:
		return routineKind
	case c.Server != "" && (c.Method == wire.CallTool || c.Method == wire.GetPrompt || c.Method == wire.ReadResource):
		return callKind
	}
	return otherKind
}

const minute = int64(time.Minute / time.Microsecond)

// cell is a row of audit_counts, without its journal and its count.
type cell struct {
	minute  int64
	kind    kind
	outcome wire.Outcome
	bucket  int
}

// cellOf returns where a record counts, and for how many.
func cellOf(began int64, k kind, end *End) (c cell, count int64) {
	c = cell{minute: began / minute, kind: k, outcome: end.Outcome}
	if k == callKind && !refused(end.Outcome) && end.Outcome != wire.OutcomeUnknown {
		// Two buckets for each doubling of the microseconds.
		micros := uint64(max(math.Round(end.DurationMs*1000), 2))
		c.bucket = 2*(bits.Len64(micros)-1) + int(micros>>(bits.Len64(micros)-2)&1)
	}
	return c, int64(max(end.Count, 1))
}

// bucketStart returns the shortest duration in a bucket, in milliseconds.
func bucketStart(bucket int) float64 { return math.Ldexp(1+float64(bucket%2)/2, bucket/2) / 1000 }

// refusals is part of the stored format: the counts have no duration for them.
var refusals = []wire.Outcome{wire.OutcomeDenied, wire.OutcomeUnauthenticated, wire.OutcomeLimited}

func refused(o wire.Outcome) bool { return slices.Contains(refusals, o) }

// Counts is how many records have ended in which way, over time.
type Counts struct {
	StepSeconds int64    `json:"stepSeconds"`
	Steps       []*Count `json:"steps"`
	Total       Count    `json:"total"`
	// SearchedTo is set if there was no time to count the records before it.
	SearchedTo time.Time `json:"searchedTo,omitzero"`
}

// Count is about the records that began in one step, or in all.
type Count struct {
	Time     time.Time              `json:"time"`
	Outcomes map[wire.Outcome]int64 `json:"outcomes"`
	// Calls is how many were calls of a server that ran. The durations are theirs, estimated from ranges.
	Calls int64   `json:"calls"`
	P50   float64 `json:"p50Ms,omitzero"`
	P95   float64 `json:"p95Ms,omitzero"`
	P99   float64 `json:"p99Ms,omitzero"`

	buckets map[int]int64
}

func (c *Count) add(in cell, count int64) {
	if c.Outcomes == nil {
		c.Outcomes, c.buckets = map[wire.Outcome]int64{}, map[int]int64{}
	}
	if c.Outcomes[in.outcome] += count; in.bucket > 0 {
		c.Calls, c.buckets[in.bucket] = c.Calls+count, c.buckets[in.bucket]+count
	}
}

func (c *Count) quantile(q float64) float64 {
	left := q * float64(c.Calls)
	for _, bucket := range slices.Sorted(maps.Keys(c.buckets)) {
		if n, start := float64(c.buckets[bucket]), bucketStart(bucket); left <= n {
			return math.Round(1000*(start+(bucketStart(bucket+1)-start)*left/n)) / 1000
		}
		left -= float64(c.buckets[bucket])
	}
	return 0
}

const usualSteps, maxSteps = 100, 2000

// Counts counts what f selects, by default over the last day. Its times are widened to whole
// minutes. With no step, one is chosen. Only a filter on fields or text has records read.
func (s *Store) Counts(ctx context.Context, f Filter, step time.Duration) (counts Counts, _ error) {
	f.Until = cmp.Or(f.Until, time.Now()).Add(time.Minute - 1).Truncate(time.Minute)
	f.Since = cmp.Or(f.Since, f.Until.Add(-24*time.Hour)).Truncate(time.Minute)
	from, to, width := f.Since.UnixMicro()/minute, f.Until.UnixMicro()/minute, int64(step/time.Minute)
	for _, usual := range []int64{1, 2, 5, 15, 30, 60, 120, 360, 720, 1440, 7 * 1440} {
		if step == 0 && (width == 0 || to-from > usualSteps*width) {
			width = usual
		}
	}
	if step%time.Minute != 0 || from < 0 || from >= to || (to-from)/width >= maxSteps {
		return counts, wire.Errorf(wire.CodeInvalidParams, "since must be in the past, and the step whole minutes, of which there are fewer than %d", maxSteps)
	}
	counts.StepSeconds, counts.Total.Time = width*60, f.Since.UTC()
	for start := from / width * width; start < to; start += width {
		counts.Steps = append(counts.Steps, &Count{Time: time.Unix(start*60, 0).UTC()})
	}
	add := func(c cell, count int64) {
		if !f.HideRoutine || c.kind != routineKind || c.outcome != wire.OutcomeOK {
			counts.Steps[c.minute/width-from/width].add(c, count)
			counts.Total.add(c, count)
		}
	}
	var err error
	if f.Text != "" || len(f.Equal) > 0 {
		counts.SearchedTo, err = s.countRecords(ctx, f, add)
	} else {
		err = s.countStored(ctx, from, to, width, add)
	}
	for _, c := range append(counts.Steps, &counts.Total) {
		c.P50, c.P95, c.P99 = c.quantile(0.5), c.quantile(0.95), c.quantile(0.99)
	}
	return counts, err
}

func (s *Store) countRecords(ctx context.Context, f Filter, add func(cell, int64)) (searchedTo time.Time, err error) {
	began := time.Now()
	f.NewestFirst = true
	err = s.scan(ctx, &f, func(p posting, r *Record) bool {
		if r != nil && r.Outcome != wire.OutcomeRunning && r.Time.UnixMicro() == p.time {
			add(cellOf(p.time, kindOf(&r.Call), &r.End))
		}
		if time.Since(began) > searchTime {
			searchedTo = time.UnixMicro(p.time).UTC()
		}
		return searchedTo.IsZero()
	})
	return searchedTo, err
}

func (s *Store) countStored(ctx context.Context, from, to, width int64, add func(cell, int64)) error {
	horizon, err := horizonOf(ctx, s.db)
	if err == nil {
		err = database.EachRow(ctx, s.db, func(rows *sql.Rows) error {
			var c cell
			var count int64
			err := rows.Scan(&c.minute, &c.kind, &c.outcome, &c.bucket, &count)
			if err == nil {
				add(c, count)
			}
			return err
		}, `SELECT min(minute), kind, outcome, bucket, CAST(sum(count) AS bigint) FROM audit_counts WHERE minute >= $1 AND minute < $2
			GROUP BY minute / $3, kind, outcome, bucket`, max(from, firstWholeMinute(horizon)), to, width)
	}
	return s.explain(err)
}

func firstWholeMinute(horizon int64) int64 { return (horizon + minute - 1) / minute }
