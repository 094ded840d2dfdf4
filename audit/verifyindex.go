package audit

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"time"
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
	err := each(ctx, v.db, func(rows *sql.Rows) error {
		var c cell
		var journal JournalID
		var n int64
		err := rows.Scan(&c.minute, &journal, &c.kind, &c.outcome, &c.bucket, &n)
		l.count(journal, c, -n)
		return err
	}, `SELECT minute, journal, kind, outcome, bucket, count FROM audit_counts`)
	if maps.DeleteFunc(l.counts, func(_ hour, sum uint64) bool { return sum == 0 }); err != nil || len(l.counts) == 0 {
		return err
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(l.counts)), func(a, b hour) int { return cmp.Compare(a.start, b.start) })
	start := time.Unix(first.start*60, 0).UTC()
	return &Fault{Time: start, Message: fmt.Sprintf("the table audit_counts is wrong about the journal %v in the hour from %s", first.journal, start.Format(time.RFC3339))}
}

func indexFault(p posting, how string) *Fault {
	return &Fault{p.String(), time.UnixMicro(min(max(p.time, 0), time.Now().UnixMicro())).UTC(), fmt.Sprintf("the index is wrong about the record %v: %s", p.ID, how)}
}

func (v *verification) takeIndex(ctx context.Context, progress func(done int64)) error {
	var postings []posting
	var done, rowCount int64
	return each(ctx, v.db, func(rows *sql.Rows) error {
		var key int64
		var row indexRow
		err := rows.Scan(&key, &row.newest.time, &row.newest.Journal, &row.newest.Seq, (*sql.RawBytes)(&row.postings))
		if err != nil {
			return err
		} else if postings, err = row.unpack(postings[:0]); err != nil {
			return indexFault(row.newest, "its row cannot be read")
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
	again := &verification{db: v.db, keys: v.keys, journals: v.journals, ledger: l, progress: func(float64) { v.progress(1) }}
	if again.Keys = map[string]time.Time{}; v.has(l.suspect.Journal) {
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
