package audit

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
)

// checkDerived takes what is stored off the ledger, and finds the first record of which something is left.
func (v *verification) checkDerived(ctx context.Context) error {
	l := v.ledger
	if err := v.takeIndex(ctx, func(done int64) {
		v.progress(chainsShare + (1-chainsShare)*min(float64(done)/float64(l.expected+1), 1))
	}); err != nil {
		return err
	}
	maps.DeleteFunc(l.postings, func(_ ID, sum uint64) bool { return sum == 0 })
	if len(l.postings) > 0 {
		return v.findInIndex(ctx)
	}
	err := database.EachRow(ctx, v.db, func(rows *sql.Rows) error {
		var c cell
		var journal JournalID
		var n int64
		var s exactScan
		err := s.row(rows, exact(&s, &c.minute), exact(&s, &journal), exact(&s, &c.kind), &c.outcome, exact(&s, &c.bucket), exact(&s, &n))
		if s.inexact || err == nil && (n < 1 || n > 1<<40) { // larger ones could cancel out
			return countsFault(hour{c.minute / 60 * 60, journal})
		}
		l.count(journal, c, -n)
		return err
	}, `SELECT minute, journal, kind, outcome, bucket, count FROM audit_counts`)
	if maps.DeleteFunc(l.counts, func(_ hour, sum uint64) bool { return sum == 0 }); err != nil || len(l.counts) == 0 {
		return err
	}
	return countsFault(slices.MinFunc(slices.Collect(maps.Keys(l.counts)), func(a, b hour) int { return cmp.Compare(a.start, b.start) }))
}

// pastTime returns a stored time, which may be any number, as one that can be shown.
func pastTime(micros int64) time.Time {
	return time.UnixMicro(min(max(micros, 0), time.Now().UnixMicro())).UTC()
}

func countsFault(h hour) *Fault {
	start := pastTime(h.start * minute)
	return &Fault{Time: start, Message: fmt.Sprintf("the table audit_counts is wrong about the journal %v in the hour from %s", h.journal, start.Format(time.RFC3339))}
}

func indexFault(p posting, how string) *Fault {
	return &Fault{p.String(), pastTime(p.time), fmt.Sprintf("the index is wrong about the record %v: %s", p.ID, how)}
}

func (v *verification) takeIndex(ctx context.Context, progress func(done int64)) error {
	var postings []posting
	var done, rowCount int64
	var key int64
	var row indexRow
	var s exactScan
	columns := []any{exact(&s, &key), exact(&s, &row.newest.time), exact(&s, &row.newest.Journal), exact(&s, &row.newest.Seq), (*sql.RawBytes)(&row.postings)}
	return database.EachRow(ctx, v.db, func(rows *sql.Rows) error {
		err := s.row(rows, columns...)
		if err == nil {
			postings, err = row.unpack(postings[:0])
		}
		if err != nil {
			return indexFault(row.newest, "its row cannot be read: "+err.Error())
		}
		for _, p := range postings {
			if p.time > row.newest.time || p.time < row.newest.time-maxRowSpan {
				return indexFault(p, "it is in a row of another time, so queries would miss it")
			}
			v.ledger.post(fact{key, p}, -1)
		}
		if done, rowCount = done+int64(len(postings)), rowCount+1; rowCount%4096 == 0 {
			progress(done)
		}
		return nil
	}, `SELECT key, newest, journal, seq, postings FROM audit_index`)
}

// findInIndex goes through the first run whose sum is off once more, to name the record.
func (v *verification) findInIndex(ctx context.Context) error {
	l := v.ledger
	l.facts, l.suspect = map[fact]int{}, slices.MinFunc(slices.Collect(maps.Keys(l.postings)), func(a, b ID) int {
		// What names no journal was rather moved there from one that is.
		return cmp.Or(compareBools(!v.has(a.Journal), !v.has(b.Journal)), cmp.Compare(a.Journal, b.Journal), cmp.Compare(a.Seq, b.Seq))
	})
	again := &verification{store: v.store, db: v.db, keys: v.keys, journals: v.journals, ledger: l, progress: func(float64) { v.progress(1) }}
	again.Keys, again.Covered = map[string]time.Time{}, map[string]time.Time{}
	if v.has(l.suspect.Journal) {
		if err := again.checkJournal(ctx, l.suspect.Journal); err != nil {
			return err
		}
	}
	if err := v.takeIndex(ctx, func(int64) { v.progress(1) }); err != nil {
		return err
	}
	maps.DeleteFunc(l.facts, func(_ fact, n int) bool { return n == 0 })
	first := slices.MinFunc(slices.Collect(maps.Keys(l.facts)), func(a, b fact) int {
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(l.facts[b], l.facts[a]))
	})
	if l.facts[first] > 0 {
		return indexFault(first.posting, "it is not where it belongs under one of its values, so queries would miss it")
	}
	return indexFault(first.posting, "it is listed twice, or with a value, a time or an outcome that it does not have")
}

func compareBools(a, b bool) int {
	if a == b {
		return 0
	} else if a {
		return 1
	}
	return -1
}
