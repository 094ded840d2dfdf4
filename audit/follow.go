package audit

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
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
		watch := &headWatch{Store: s, heads: map[JournalID]int64{}, stopped: -1}
		_, err := watch.look(ctx)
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
			var grown []growth
			grown, err = watch.look(ctx)
			for _, g := range grown {
				for r, err := range s.ended(ctx, g.journal, g.after, g.last) {
					shown := err == nil && slices.ContainsFunc(page.Records, func(earlier *Record) bool { return earlier.Chain == r.Chain })
					if ctx.Err() != nil || (err != nil || !shown && m.matches(r)) && (!yield(r, err) || err != nil) {
						return
					}
				}
			}
			page.Records = nil
		}
		if err != nil && ctx.Err() == nil {
			yield(nil, err)
		}
	}
}

// headWatch finds the journals that grow.
type headWatch struct {
	*Store
	heads   map[JournalID]int64
	stopped int
}

type growth struct {
	journal     JournalID
	after, last int64
}

// stoppedJournals returns how many there are. Each command leaves one, so they are read only when that has changed.
func (s *Store) stoppedJournals(ctx context.Context) (n int, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT count(*) FROM audit_journals WHERE stopped = true`).Scan(&n)
	return n, s.explain(err)
}

func (w *headWatch) look(ctx context.Context) (grown []growth, _ error) {
	stopped, err := w.stoppedJournals(ctx)
	if err != nil {
		return nil, err
	}
	query := `SELECT id, last_seq FROM audit_journals`
	if stopped == w.stopped {
		query += ` WHERE stopped = false`
	}
	w.stopped = stopped
	err = database.EachRow(ctx, w.db, func(rows *sql.Rows) error {
		var g growth
		err := rows.Scan(&g.journal, &g.last)
		if g.after = w.heads[g.journal]; g.last > g.after {
			grown, w.heads[g.journal] = append(grown, g), g.last
		}
		return err
	}, query)
	return grown, w.explain(err)
}
