package audit

import (
	"context"
	"database/sql"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"slices"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// ledger compares the index and the counts with what the chains say they must hold, in little
// memory. Each fact adds its hash to a sum, and each stored one takes it away again.
type ledger struct {
	horizon  int64
	seed     maphash.Seed  // new each time, so that no two changes can be made to cancel out
	postings map[ID]uint64 // by each run of entries
	counts   map[hour]uint64
	keys     map[term]int64
	expected int64 // postings

	// A second pass keeps the facts of the one run whose sum is off.
	suspect ID
	facts   map[fact]int
}

// fact is a record's place under one key of the index.
type fact struct {
	key int64
	posting
}

type hour struct {
	start   int64 // in minutes since 1970
	journal JournalID
}

func newLedger(horizon int64) *ledger {
	return &ledger{horizon: horizon, seed: maphash.MakeSeed(), postings: map[ID]uint64{}, counts: map[hour]uint64{}, keys: map[term]int64{}}
}

func (l *ledger) post(f fact, sign int) {
	const runLength = 1024
	switch run := (ID{f.Journal, f.Seq / runLength}); {
	case f.time < l.horizon:
	case l.facts == nil:
		l.postings[run] += uint64(sign) * maphash.Comparable(l.seed, f)
	case run == l.suspect:
		l.facts[f] += sign
	}
}

func (l *ledger) count(journal JournalID, c cell, n int64) {
	if c.minute >= firstWholeMinute(l.horizon) {
		l.counts[hour{c.minute / 60 * 60, journal}] += uint64(n) * (maphash.Comparable(l.seed, c) | 1)
	}
}

// expect notes a posting under each of the terms.
func (l *ledger) expect(p posting, under ...term) {
	keys := make([]int64, 0, termCount)
	for _, t := range under {
		if !t.counts() {
			continue
		}
		key, known := l.keys[t]
		if !known {
			if len(l.keys) > 50_000 {
				clear(l.keys)
			}
			key = t.key()
			l.keys[t] = key
		}
		if !slices.Contains(keys, key) {
			keys, l.expected = append(keys, key), l.expected+1
			l.post(fact{key, p}, 1)
		}
	}
}

// late is a row of audit_late.
type late struct {
	seq, began, end int64
	kind            kind
}

// journalLedger takes one journal's entries, in order.
type journalLedger struct {
	*ledger
	db      database.Querier
	id      JournalID
	open    map[int64]*Call
	waiting map[int64]late // the late calls whose outcomes have not come
	rows    []late         // that are read and not yet met
	read    int64          // the last of those
	ended   bool
}

func (l *ledger) journal(db database.Querier, id JournalID) *journalLedger {
	return &journalLedger{ledger: l, db: db, id: id, open: map[int64]*Call{}, waiting: map[int64]late{}, read: math.MinInt64}
}

func (j *journalLedger) lateFault(seq, began int64) *Fault {
	id := ID{j.id, seq}
	return &Fault{id.String(), pastTime(began), fmt.Sprintf("the table audit_late is wrong about the record %v, so queries would show another outcome or none", id)}
}

// nextLate returns the next row of audit_late, or one past every entry.
func (j *journalLedger) nextLate(ctx context.Context) (_ late, err error) {
	const page = 1000
	if len(j.rows) == 0 && !j.ended {
		j.rows, err = collect(ctx, j.db, func(rows *sql.Rows) (l late, err error) {
			var s exactScan
			if err = s.row(rows, exact(&s, &l.seq), exact(&s, &l.began), exact(&s, &l.end), exact(&s, &l.kind)); s.inexact {
				err = j.lateFault(l.seq, l.began)
			}
			j.read = l.seq
			return l, err
		}, `SELECT seq, began, end_seq, kind FROM audit_late WHERE journal = $1 AND seq > $2 ORDER BY seq LIMIT $3`, j.id, j.read, page)
		j.ended = len(j.rows) < page
	}
	if len(j.rows) == 0 {
		return late{seq: math.MaxInt64}, err
	}
	return j.rows[0], err
}

// take does what the shipper has done with the entry.
func (j *journalLedger) take(ctx context.Context, e *entry) error {
	row, err := j.nextLate(ctx)
	if err != nil {
		return err
	} else if row.seq <= e.Seq {
		if row.seq < e.Seq || e.Call == nil || e.End != nil || row.began != e.Call.Time.UnixMicro() || row.kind != kindOf(e.Call) {
			return j.lateFault(row.seq, row.began)
		}
		j.rows, j.waiting[e.Seq] = j.rows[1:], row
		j.record(e.Seq, e.Call, 0, "")
		return nil
	}
	switch row, isLate := j.waiting[e.Of]; {
	case e.Call != nil && e.End != nil:
		j.finished(e.Seq, e.Call, e)
	case e.Call != nil:
		j.open[e.Seq] = e.Call
	case e.End == nil:
	case isLate && row.end != e.Seq:
		return j.lateFault(row.seq, row.began)
	case isLate:
		delete(j.waiting, e.Of)
		j.expect(posting{row.began, ID{j.id, row.seq}, e.Seq}, term{FieldOutcome, string(e.End.Outcome)})
		c, n := cellOf(row.began, row.kind, e.End)
		j.count(j.id, c, n)
	case j.open[e.Of] != nil: // or else retention has taken the call
		j.finished(e.Of, j.open[e.Of], e)
		delete(j.open, e.Of)
	}
	return nil
}

func (j *journalLedger) record(seq int64, call *Call, end int64, outcome wire.Outcome) {
	under := terms(call, outcome)
	j.expect(posting{call.Time.UnixMicro(), ID{j.id, seq}, end}, under[:]...)
}

func (j *journalLedger) finished(seq int64, call *Call, last *entry) {
	j.record(seq, call, last.Seq, last.End.Outcome)
	c, n := cellOf(call.Time.UnixMicro(), kindOf(call), last.End)
	j.count(j.id, c, n)
}

// close deals with the calls that are still running.
func (j *journalLedger) close(ctx context.Context) error {
	if row, err := j.nextLate(ctx); err != nil {
		return err
	} else if len(j.rows) > 0 {
		return j.lateFault(row.seq, row.began)
	} else if len(j.open) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(j.open)))
		return j.lateFault(first, j.open[first].Time.UnixMicro())
	}
	for _, seq := range slices.Sorted(maps.Keys(j.waiting)) {
		row := j.waiting[seq]
		if row.end != 0 {
			return j.lateFault(seq, row.began)
		}
		j.expect(posting{time: row.began, ID: ID{j.id, seq}}, term{FieldOutcome, string(wire.OutcomeRunning)})
	}
	return nil
}
