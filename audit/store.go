package audit

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Store is the audit log in the database.
type Store struct {
	db *database.DB
}

// NewStore returns the audit log in db.
func NewStore(db *database.DB) *Store { return &Store{db} }

// shipped returns how far a journal has been shipped, and whether that is its end.
func (s *Store) shipped(ctx context.Context, id JournalID) (h head, stopped bool, err error) {
	var mac string
	h = origin(id)
	err = s.db.QueryRowContext(ctx, `SELECT last_seq, last_mac, stopped FROM audit_journals WHERE id = $1`, id).Scan(&h.seq, &mac, &stopped)
	if errors.Is(err, sql.ErrNoRows) {
		return h, false, nil
	}
	copy(h.mac[:], mac)
	return h, stopped, s.db.Explain(err)
}

// running returns the calls of a journal that were shipped and have no outcome.
func (s *Store) running(ctx context.Context, id JournalID) ([]int64, error) {
	return collect(ctx, s.db, scanOne[int64], `SELECT seq FROM audit_late WHERE journal = $1 AND end_seq = 0 ORDER BY seq`, id)
}

func scanOne[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

func collect[T any](ctx context.Context, db database.Querier, scan func(*sql.Rows) (T, error), query string, args ...any) (all []T, err error) {
	err = database.EachRow(ctx, db, func(rows *sql.Rows) error {
		item, err := scan(rows)
		all = append(all, item)
		return err
	}, query, args...)
	return all, err
}

// explain says of an error of the database's own where that is.
func (s *Store) explain(err error) error {
	if _, refusal := errors.AsType[*wire.Error](err); refusal || errors.Is(err, errOvertaken) || errors.Is(err, context.Canceled) {
		return err
	}
	return s.db.Explain(err)
}

// errOvertaken says that another process shipped the start of a batch first.
var errOvertaken = errors.New("the batch was overtaken")

// commit stores a batch whole or not at all, and only if it follows what is there.
func (s *Store) commit(ctx context.Context, b *batch) error {
	b.endBlock()
	err := s.db.Transact(ctx, func(tx *database.Tx) error {
		w := &batchWriter{batch: b, tx: tx}
		for _, step := range []func(context.Context) error{w.advance, w.insertBlocks, w.joinLateEnds, w.insertRunning, w.insertIndex, w.addCounts} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return s.explain(err)
}

type batchWriter struct {
	*batch
	tx        *database.Tx
	indexRows [][]any
}

func (w *batchWriter) advance(ctx context.Context) error {
	err := w.tx.QueryRowContext(ctx, `
		INSERT INTO audit_journals (id, last_seq, last_mac, stopped) VALUES ($1, $2, $3, $4)
		ON CONFLICT (id) DO UPDATE SET last_seq = $2, last_mac = $3, stopped = $4 WHERE audit_journals.last_seq = $5
		RETURNING id`, w.journal, w.last.seq, string(w.last.mac[:]), w.stopped, w.after).Scan(new(int64))
	if errors.Is(err, sql.ErrNoRows) {
		return errOvertaken
	}
	return err
}

func (w *batchWriter) insertBlocks(ctx context.Context) error {
	var rows [][]any
	for _, block := range w.blocks {
		rows = append(rows, []any{w.journal, block.first, block.entries})
	}
	return w.tx.Each(ctx, `INSERT INTO audit_blocks (journal, first_seq, entries) VALUES ($1, $2, $3)`, rows, nil)
}

// runningKey has one row for each call, so that the row can go when the call ends.
var runningKey = term{FieldOutcome, string(wire.OutcomeRunning)}.key()

func (w *batchWriter) joinLateEnds(ctx context.Context) error {
	var ends, ended [][]any
	for _, end := range w.lateEnds {
		ends = append(ends, []any{end.seq, w.journal, end.of})
	}
	err := w.tx.Each(ctx, `UPDATE audit_late SET end_seq = $1 WHERE journal = $2 AND seq = $3 RETURNING began, kind`, ends, func(i int, row database.Row) error {
		end := w.lateEnds[i]
		p := posting{ID: ID{w.journal, end.of}, end: end.seq}
		var k kind
		err := row.Scan(&p.time, &k)
		if errors.Is(err, sql.ErrNoRows) {
			return nil // the call's own entry is past its retention, or was lost, which Verify reports
		}
		ended, w.postings = append(ended, []any{runningKey, p.time, w.journal, p.Seq}), append(w.postings, p)
		w.list(outcomePlace, term{FieldOutcome, string(end.Outcome)})
		w.count(p.time, k, end.End)
		return err
	})
	if err != nil {
		return err
	}
	return w.tx.Each(ctx, `DELETE FROM audit_index WHERE key = $1 AND newest = $2 AND journal = $3 AND seq = $4`, ended, nil)
}

func (w *batchWriter) insertRunning(ctx context.Context) error {
	var rows [][]any
	for seq, call := range w.running {
		w.index(seq, call, 0, "")
		p := posting{time: call.Time.UnixMicro(), ID: ID{w.journal, seq}}
		rows = append(rows, []any{w.journal, seq, p.time, int(kindOf(call))})
		w.pack(runningKey, []posting{p})
	}
	return w.tx.Each(ctx, `INSERT INTO audit_late (journal, seq, began, end_seq, kind) VALUES ($1, $2, $3, 0, $4)`, rows, nil)
}

func (w *batchWriter) insertIndex(ctx context.Context) error {
	lists := map[int64][]int32{}
	for _, l := range w.lists {
		for value, list := range l.byValue {
			key := term{l.field, value}.key()
			if other := lists[key]; other != nil { // as of a client with and without its version, or of two values with one hash
				*list = slices.Compact(slices.Sorted(slices.Values(append(*list, other...))))
			}
			lists[key] = *list
		}
	}
	var postings []posting
	// In the order of the index, each of its pages is visited once.
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		postings = postings[:0]
		for _, place := range lists[key] {
			postings = append(postings, w.postings[place])
		}
		w.pack(key, postings)
	}
	return w.tx.Each(ctx, `INSERT INTO audit_index (key, newest, journal, seq, postings) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`, w.indexRows, nil)
}

func (w *batchWriter) addCounts(ctx context.Context) error {
	var rows [][]any
	for c, n := range w.counts {
		rows = append(rows, []any{c.minute, w.journal, int(c.kind), string(c.outcome), c.bucket, n})
	}
	return w.tx.Each(ctx, `INSERT INTO audit_counts (minute, journal, kind, outcome, bucket, count) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (minute, journal, kind, outcome, bucket) DO UPDATE SET count = audit_counts.count + $6`, rows, nil)
}

func (w *batchWriter) pack(key int64, postings []posting) {
	for _, row := range packRows(postings) {
		w.indexRows = append(w.indexRows, []any{key, row.newest.time, w.journal, row.newest.Seq, row.postings})
	}
}
