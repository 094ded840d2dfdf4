package audit

import (
	"context"
	"database/sql"
	"iter"
	"math"
	"slices"

	"github.com/mcpgateway/mcp-gateway/internal/database"
)

// endOfTime is later than any record, and leaves room to add to it.
const endOfTime = math.MaxInt64 / 4

// span is the times of the postings that a query wants, and their order.
type span struct {
	since, until int64 // since is included, until is not
	descending   bool
}

func (s span) order(a, b posting) int {
	if s.descending {
		return comparePostings(b, a)
	}
	return comparePostings(a, b)
}

// rowPages reads the rows of one key a page at a time, so that a long export
// holds no transaction open.
type rowPages struct {
	span
	db       database.Querier
	key      int64
	from, to int64 // bounds of the rows' newest

	last    posting // of the row read last
	size    int     // of the page read last
	ended   bool
	waiting []posting // read, and not yet yielded
}

// openPages reads the first page of a key.
func (s *Store) openPages(ctx context.Context, key int64, within span) (*rowPages, error) {
	// Stop at what is there now, or a busy gateway would keep the reader going for ever.
	var oldest, newest sql.NullInt64
	err := s.db.QueryRowContext(ctx, `SELECT (SELECT min(newest) FROM audit_index WHERE key = $1), (SELECT max(newest) FROM audit_index WHERE key = $1)`, key).Scan(&oldest, &newest)
	if err != nil {
		return nil, err
	}
	p := &rowPages{span: within, db: s.db, key: key, from: max(within.since, oldest.Int64), to: min(within.until+maxRowSpan, newest.Int64)}
	if p.last = (posting{time: p.from, Journal: -1}); p.descending {
		p.last.time = p.to + 1
	}
	return p, p.read(ctx)
}

func (p *rowPages) read(ctx context.Context) error {
	p.size = min(max(p.size*2, 16), 512)
	const rowsOfKey = `SELECT newest, journal, seq, postings FROM audit_index WHERE key = $1 AND (newest, journal, seq) `
	query, bound := rowsOfKey+`> ($2, $3, $4) AND newest <= $5 ORDER BY newest, journal, seq LIMIT $6`, p.to
	if p.descending {
		query, bound = rowsOfKey+`< ($2, $3, $4) AND newest >= $5 ORDER BY newest DESC, journal DESC, seq DESC LIMIT $6`, p.from
	}
	count := 0
	err := database.EachRow(ctx, p.db, func(rows *sql.Rows) error {
		var r indexRow
		err := rows.Scan(&r.newest.time, &r.newest.Journal, &r.newest.Seq, &r.postings)
		if count, p.last = count+1, r.newest; err == nil {
			p.waiting, err = r.unpack(p.waiting)
		}
		return err
	}, query, p.key, p.last.time, p.last.Journal, p.last.Seq, bound, p.size)
	p.ended = count < p.size
	return err
}

// share returns how much of the key's time lies before this one, in the order of the query.
func (p *rowPages) share(time int64) float64 {
	share := min(max(float64(time-p.from)/float64(max(p.to-p.from, 1)), 0), 1)
	if p.descending {
		return 1 - share
	}
	return share
}

// estimate guesses, from the first page, how many postings there are.
func (p *rowPages) estimate() float64 {
	if p.ended {
		return float64(len(p.waiting))
	}
	return float64(len(p.waiting)) / max(p.share(p.last.time), 1e-12)
}

// passed reports whether every posting that goes before one of this time has been read.
func (p *rowPages) passed(time int64) bool {
	if p.descending {
		return p.ended || time > p.last.time
	}
	return p.ended || time < p.last.time-maxRowSpan
}

// all merges the rows. They overlap in time, so a posting waits until no row that is
// still to come can hold one that goes before it.
func (p *rowPages) all(ctx context.Context) iter.Seq2[posting, error] {
	return func(yield func(posting, error) bool) {
		for {
			slices.SortFunc(p.waiting, p.order)
			for ; len(p.waiting) > 0 && p.passed(p.waiting[0].time); p.waiting = p.waiting[1:] {
				if next := p.waiting[0]; p.since <= next.time && next.time < p.until && !yield(next, nil) {
					return
				}
			}
			if p.ended {
				return
			} else if err := p.read(ctx); err != nil {
				yield(posting{}, err)
				return
			}
		}
	}
}

// union is the postings of several keys, which have none in common.
type union []*rowPages

func (u union) estimate() (sum float64) {
	for _, pages := range u {
		sum += pages.estimate()
	}
	return sum
}

func (u union) all(ctx context.Context) iter.Seq2[posting, error] {
	first := u[0].all(ctx)
	if len(u) == 1 {
		return first
	}
	return func(yield func(posting, error) bool) {
		next, stop := iter.Pull2(u[1:].all(ctx))
		defer stop()
		other, failed, more := next()
		for p, err := range first {
			for ; more && (failed != nil || u[0].order(other, p) < 0); other, failed, more = next() {
				if !yield(other, failed) {
					return
				}
			}
			if !yield(p, err) {
				return
			}
		}
		for more && yield(other, failed) {
			other, failed, more = next()
		}
	}
}
