package audit

import (
	"context"
	"database/sql"
	"errors"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Store is the audit log in the database.
type Store struct {
	db *sql.DB
}

// NewStore returns the audit log in db.
func NewStore(db *sql.DB) *Store { return &Store{db} }

// shipped returns how far a journal has been shipped, and whether that is its end.
func (s *Store) shipped(ctx context.Context, id JournalID) (h head, stopped bool, err error) {
	var mac string
	h = origin(id)
	err = s.db.QueryRowContext(ctx, `SELECT last_seq, last_mac, stopped FROM audit_journals WHERE id = $1`, id).Scan(&h.seq, &mac, &stopped)
	if errors.Is(err, sql.ErrNoRows) {
		return h, false, nil
	}
	copy(h.mac[:], mac)
	return h, stopped, err
}

// running returns the calls of a journal that were shipped and have no outcome.
func (s *Store) running(ctx context.Context, id JournalID) ([]int64, error) {
	return collect(ctx, s.db, scanOne[int64], `SELECT seq FROM audit_late WHERE journal = $1 AND end_seq = 0 ORDER BY seq`, id)
}

func scanOne[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}

func collect[T any](ctx context.Context, db *sql.DB, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}

// errOvertaken says that another process shipped the start of a batch first.
var errOvertaken = errors.New("the batch was overtaken")

// commit stores a batch whole or not at all, and only if it follows what is there.
func (s *Store) commit(ctx context.Context, b *batch) error {
	b.endBlock()
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	w := &batchWriter{tx: tx, batch: b, statements: map[string]*sql.Stmt{}}
	for _, step := range []func(context.Context) error{w.advance, w.insertBlocks, w.joinLateEnds, w.insertRunning, w.insertPostings} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return tx.Commit()
}

type batchWriter struct {
	*batch
	tx         *sql.Tx
	statements map[string]*sql.Stmt // closed with tx
}

func (w *batchWriter) exec(ctx context.Context, query string, args ...any) (err error) {
	statement := w.statements[query]
	if statement == nil {
		if statement, err = w.tx.PrepareContext(ctx, query); err != nil {
			return err
		}
		w.statements[query] = statement
	}
	// The driver starts a goroutine for each statement whose context can end.
	_, err = statement.ExecContext(context.WithoutCancel(ctx), args...)
	return err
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
	for _, block := range w.blocks {
		if err := w.exec(ctx, `INSERT INTO audit_blocks (journal, first_seq, entries) VALUES ($1, $2, $3)`, w.journal, block.first, block.entries); err != nil {
			return err
		}
	}
	return nil
}

// runningKey has one row for each call, so that the row can go when the call ends.
var runningKey = term{FieldOutcome, string(wire.OutcomeRunning)}.key()

func (w *batchWriter) joinLateEnds(ctx context.Context) error {
	for _, end := range w.lateEnds {
		p := posting{ID: ID{w.journal, end.of}, end: end.seq}
		err := w.tx.QueryRowContext(ctx, `UPDATE audit_late SET end_seq = $1 WHERE journal = $2 AND seq = $3 RETURNING began`,
			end.seq, w.journal, end.of).Scan(&p.time)
		if errors.Is(err, sql.ErrNoRows) {
			continue // the call's own entry was lost, which Verify reports
		}
		if err == nil {
			err = w.exec(ctx, `DELETE FROM audit_index WHERE key = $1 AND newest = $2 AND journal = $3 AND seq = $4`, runningKey, p.time, w.journal, p.Seq)
		}
		if err != nil {
			return err
		}
		w.postings = append(w.postings, p)
		w.list(term{FieldOutcome, string(end.outcome)}, new(recentTerm))
	}
	return nil
}

func (w *batchWriter) insertRunning(ctx context.Context) error {
	for seq, call := range w.running {
		w.index(seq, call, 0, "")
		p := posting{time: call.Time.UnixMicro(), ID: ID{w.journal, seq}}
		if err := w.exec(ctx, `INSERT INTO audit_late (journal, seq, began, end_seq) VALUES ($1, $2, $3, 0)`, w.journal, seq, p.time); err != nil {
			return err
		}
		if err := w.insertRows(ctx, runningKey, []posting{p}); err != nil {
			return err
		}
	}
	return nil
}

func (w *batchWriter) insertPostings(ctx context.Context) error {
	var postings []posting
	for t, list := range w.lists {
		postings = postings[:0]
		for _, place := range *list {
			postings = append(postings, w.postings[place])
		}
		if err := w.insertRows(ctx, t.key(), postings); err != nil {
			return err
		}
	}
	return nil
}

func (w *batchWriter) insertRows(ctx context.Context, key int64, postings []posting) error {
	for _, row := range packRows(postings) {
		// A conflict takes two terms of one record with the same hash, and must not stall the shipper.
		err := w.exec(ctx, `INSERT INTO audit_index (key, newest, journal, seq, postings) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
			key, row.newest.time, w.journal, row.newest.Seq, row.postings)
		if err != nil {
			return err
		}
	}
	return nil
}
