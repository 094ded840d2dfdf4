package audit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"
)

// Filter selects records. Its zero value selects all, oldest first.
type Filter struct {
	ID           string // of the one record
	Equal        map[Field]string
	Since, Until time.Time // Since is included, Until is not
	NewestFirst  bool
}

// driver returns the term whose postings the query follows.
func (f *Filter) driver() term {
	for _, t := range terms(&Call{}, "") {
		if t.value = f.Equal[t.field]; t.value != "" {
			return t
		}
	}
	return term{}
}

func (f *Filter) matches(r *Record) bool {
	for _, t := range terms(&r.Call, string(r.Outcome)) {
		if want := f.Equal[t.field]; want != "" && want != t.value {
			return false
		}
	}
	return f.ID == "" || f.ID == r.ID
}

// Records yields the records that f selects, in the order of their times. The work
// depends on how many are taken, not on how many the log has.
func (s *Store) Records(ctx context.Context, f Filter) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		reader := &reader{store: s}
		if f.ID != "" {
			// Its entry gives its time, and the index then its outcome.
			first, err := reader.entry(ctx, parseID(f.ID))
			if errors.Is(err, sql.ErrNoRows) || err == nil && first.Call == nil {
				err = fmt.Errorf("there is no audit record %q", f.ID)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			f.Since, f.Until = first.Call.Time, first.Call.Time.Add(time.Microsecond)
		}
		for p, err := range s.postings(ctx, &f) {
			var r *Record
			if err == nil {
				r, err = reader.record(ctx, p)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if f.matches(r) && !yield(r, nil) {
				return
			}
		}
	}
}

// postings merges the rows of the filter's term. Rows overlap in time, so a posting
// waits until no row that is still to come can hold one that goes before it.
func (s *Store) postings(ctx context.Context, f *Filter) iter.Seq2[posting, error] {
	since, until := int64(math.MinInt64), int64(math.MaxInt64)-maxRowSpan
	if !f.Since.IsZero() {
		since = f.Since.UnixMicro()
	}
	if !f.Until.IsZero() {
		until = f.Until.UnixMicro()
	}
	order := comparePostings
	if f.NewestFirst {
		order = func(a, b posting) int { return comparePostings(b, a) }
	}
	return func(yield func(posting, error) bool) {
		pages := &rowPages{store: s, key: f.driver().key(), from: since, to: until + maxRowSpan, descending: f.NewestFirst}
		var waiting []posting
		for {
			rows, err := pages.next(ctx)
			for _, row := range rows {
				if err == nil {
					waiting, err = row.unpack(waiting)
				}
			}
			if err != nil {
				yield(posting{}, err)
				return
			}
			slices.SortFunc(waiting, order)
			for ; len(waiting) > 0 && (rows == nil || pages.passed(waiting[0].time)); waiting = waiting[1:] {
				if p := waiting[0]; since <= p.time && p.time < until && !yield(p, nil) {
					return
				}
			}
			if rows == nil {
				return
			}
		}
	}
}

// rowPages reads the rows of one key a page at a time, so that a long export
// holds no transaction open.
type rowPages struct {
	store      *Store
	key        int64
	from, to   int64 // bounds of the rows' newest
	descending bool

	last posting // of the row read last
	size int     // of the page read last
}

func (p *rowPages) next(ctx context.Context) ([]indexRow, error) {
	if p.size == 0 {
		// Stop at what is there now, or a busy gateway would keep the reader going for ever.
		var newest sql.NullInt64
		if err := p.store.db.QueryRowContext(ctx, `SELECT max(newest) FROM audit_index WHERE key = $1`, p.key).Scan(&newest); err != nil {
			return nil, err
		}
		p.to = min(p.to, newest.Int64)
		if p.last = (posting{time: p.from, ID: ID{Journal: -1}}); p.descending {
			p.last.time = p.to + 1
		}
	}
	p.size = min(max(p.size*2, 8), 256)
	const rowsOfKey = `SELECT newest, journal, seq, postings FROM audit_index WHERE key = $1 AND (newest, journal, seq) `
	query, bound := rowsOfKey+`> ($2, $3, $4) AND newest <= $5 ORDER BY newest, journal, seq LIMIT $6`, p.to
	if p.descending {
		query, bound = rowsOfKey+`< ($2, $3, $4) AND newest >= $5 ORDER BY newest DESC, journal DESC, seq DESC LIMIT $6`, p.from
	}
	rows, err := collect(ctx, p.store.db, func(rows *sql.Rows) (r indexRow, err error) {
		err = rows.Scan(&r.newest.time, &r.newest.Journal, &r.newest.Seq, &r.postings)
		return r, err
	}, query, p.key, p.last.time, p.last.Journal, p.last.Seq, bound, p.size)
	if len(rows) > 0 {
		p.last = rows[len(rows)-1].newest
	}
	return rows, err
}

// passed reports whether every posting that goes before one of this time has been read.
func (p *rowPages) passed(time int64) bool {
	if p.descending {
		return time > p.last.time
	}
	return time < p.last.time-maxRowSpan
}
