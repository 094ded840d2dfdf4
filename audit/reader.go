package audit

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
)

// cachedBlocks is enough for several journals that were written side by side.
const cachedBlocks = 16

// reader fetches entries, and keeps the blocks that it used last.
type reader struct {
	store  *Store
	blocks []*openBlock // the most recently used first
}

type openBlock struct {
	first ID
	text  []byte
	lines [][]byte
}

func (b *openBlock) line(id ID) []byte {
	if i := id.Seq - b.first.Seq; id.Journal == b.first.Journal && 0 <= i && i < int64(len(b.lines)) {
		return b.lines[i]
	}
	return nil
}

func (b *openBlock) unpack(entries []byte) (err error) {
	b.text, err = decompressor().DecodeAll(entries, b.text[:0])
	b.lines = slices.AppendSeq(b.lines[:0], bytes.Lines(b.text))
	return err
}

func (r *reader) record(ctx context.Context, p posting) (*Record, error) {
	if p.end == 0 {
		err := r.store.db.QueryRowContext(ctx, `SELECT end_seq FROM audit_late WHERE journal = $1 AND seq = $2`, p.Journal, p.Seq).Scan(&p.end)
		if err != nil {
			return nil, unreadable(p.ID, err)
		}
	}
	first, err := r.entry(ctx, p.ID)
	last := first
	if err == nil && p.end > p.Seq {
		last, err = r.entry(ctx, ID{p.Journal, p.end})
	}
	if err == nil && (first.Call == nil || last != first && last.Of != p.Seq) {
		err = errors.New("the index leads to another entry")
	}
	if err != nil {
		return nil, unreadable(p.ID, err)
	}
	return newRecord(p.ID, first, last), nil
}

func unreadable(id ID, err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		err = errors.New("it is missing")
	}
	return fmt.Errorf("reading audit record %v: %w", id, err)
}

func (r *reader) entry(ctx context.Context, id ID) (*entry, error) {
	i := slices.IndexFunc(r.blocks, func(b *openBlock) bool { return b.line(id) != nil })
	if i < 0 {
		if len(r.blocks) < cachedBlocks {
			r.blocks = append(r.blocks, new(openBlock))
		}
		i = len(r.blocks) - 1
		if err := r.load(ctx, id, r.blocks[i]); err != nil {
			return nil, err
		}
	}
	b := r.blocks[i]
	copy(r.blocks[1:], r.blocks[:i])
	r.blocks[0] = b
	if line := b.line(id); line != nil {
		return parseEntry(line)
	}
	return nil, sql.ErrNoRows
}

func (r *reader) load(ctx context.Context, id ID, into *openBlock) error {
	var entries []byte
	into.first.Journal, into.lines = id.Journal, nil
	err := r.store.db.QueryRowContext(ctx,
		`SELECT first_seq, entries FROM audit_blocks WHERE journal = $1 AND first_seq <= $2 ORDER BY first_seq DESC LIMIT 1`,
		id.Journal, id.Seq).Scan(&into.first.Seq, &entries)
	if err != nil {
		return err
	}
	return into.unpack(entries)
}
