package audit

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// ended yields the records whose outcomes are among a journal's entries after one and up to another.
// What cannot be read is left out, for Verify to report.
func (s *Store) ended(ctx context.Context, journal JournalID, after, last int64) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		reader, open := &reader{db: s.db}, map[int64]*entry{}
		var b openBlock
		for stored, err := range blocksOf(ctx, s.db, ID{journal, after + 1}) {
			if err != nil {
				yield(nil, s.explain(err))
				return
			} else if stored.first > last {
				return
			}
			_ = b.unpack(journal, stored)
			for i, line := range b.lines {
				seq := stored.first + int64(i)
				if seq <= after || seq > last {
					continue
				}
				e, err := parseEntry(line)
				if err != nil || e.End == nil {
					if err == nil && e.Call != nil {
						open[seq] = e
					}
					continue
				}
				first := e
				if e.Call == nil {
					if seq, first = e.Of, open[e.Of]; first == nil {
						first, err = reader.entry(ctx, ID{journal, seq})
					}
					delete(open, seq)
				}
				if err != nil && !errors.Is(err, sql.ErrNoRows) && !errors.Is(err, errDamaged) {
					yield(nil, s.explain(err))
					return
				} else if err == nil && first.Call != nil && !yield(newRecord(ID{journal, seq}, first, e), nil) {
					return
				}
			}
		}
	}
}

// tailInterval is how often a tail looks for new records.
const tailInterval = 500 * time.Millisecond

// Tail yields the latest few records that f selects, oldest first, and then each as it ends, until ctx does.
// Whenever it has yielded all that there is, it yields nil.
func (s *Store) Tail(ctx context.Context, f Filter, latest int) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		seen, err := s.heads(ctx)
		var page Page
		if f.NewestFirst = true; err == nil && latest > 0 {
			page, err = s.Page(ctx, f, latest)
		}
		for _, r := range slices.Backward(page.Records) {
			if !yield(r, nil) {
				return
			}
		}
		m := f.matcher()
		for err == nil && yield(nil, nil) && wire.Sleep(ctx, tailInterval) {
			var heads map[JournalID]int64
			heads, err = s.heads(ctx)
			for journal, last := range heads {
				if last <= seen[journal] {
					continue
				}
				for r, err := range s.ended(ctx, journal, seen[journal], last) {
					shown := err == nil && slices.ContainsFunc(page.Records, func(earlier *Record) bool { return earlier.Chain == r.Chain })
					if ctx.Err() != nil || (err != nil || !shown && m.matches(r)) && (!yield(r, err) || err != nil) {
						return
					}
				}
			}
			seen, page.Records = heads, nil
		}
		if err != nil && ctx.Err() == nil {
			yield(nil, err)
		}
	}
}

// heads returns the last entry that the database has of each journal.
func (s *Store) heads(ctx context.Context) (map[JournalID]int64, error) {
	heads := map[JournalID]int64{}
	return heads, s.explain(each(ctx, s.db, func(rows *sql.Rows) error {
		var last ID
		err := rows.Scan(&last.Journal, &last.Seq)
		heads[last.Journal] = last.Seq
		return err
	}, `SELECT id, last_seq FROM audit_journals`))
}
