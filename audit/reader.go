package audit

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/mcpgateway/mcp-gateway/internal/database"
)

// cachedBlocks is enough for several journals that were written side by side.
const cachedBlocks = 16

// reader fetches entries, and keeps the blocks that it used last.
type reader struct {
	db     database.Querier
	blocks []*openBlock // the most recently used first

	// With readAhead, a record's block is fetched with those that the query comes to next.
	// A gateway with few calls writes a block for nearly each.
	readAhead, descending bool
	ahead                 map[JournalID][]block // each in the order of the journal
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

func (b *openBlock) unpack(journal JournalID, stored block) (err error) {
	b.first = ID{journal, stored.first}
	if b.text, err = decompressor().DecodeAll(stored.entries, b.text[:0]); err != nil {
		b.text, err = b.text[:0], fmt.Errorf("%w: %w", errDamaged, err)
	}
	b.lines = slices.AppendSeq(b.lines[:0], bytes.Lines(b.text))
	return err
}

// record returns nil if m does not select it.
func (r *reader) record(ctx context.Context, p posting, m *matcher) (*Record, error) {
	line, err := r.line(ctx, p.ID, r.readAhead)
	if err == nil && !m.mayMatch(line) {
		return nil, nil
	}
	var first *entry
	if err == nil {
		first, err = parseEntry(line)
	}
	if err == nil && p.end == 0 {
		err = r.db.QueryRowContext(ctx, `SELECT end_seq FROM audit_late WHERE journal = $1 AND seq = $2`, p.Journal, p.Seq).Scan(&p.end)
	}
	last := first
	if err == nil && p.end > p.Seq {
		last, err = r.entry(ctx, ID{p.Journal, p.end})
	}
	switch {
	case errors.Is(err, sql.ErrNoRows):
		err = errMissing
	case err == nil && (first.Call == nil || last != first && last.Of != p.Seq):
		err = fmt.Errorf("%w: the index leads to another entry", errDamaged)
	}
	if err != nil {
		return nil, err
	} else if record := newRecord(p.ID, first, last); m.matches(record) {
		return record, nil
	}
	return nil, nil
}

var errMissing = errors.New("it is missing")

func (r *reader) entry(ctx context.Context, id ID) (*entry, error) {
	line, err := r.line(ctx, id, false)
	if err != nil {
		return nil, err
	}
	return parseEntry(line)
}

// line returns an entry's text, which is good until the next call.
func (r *reader) line(ctx context.Context, id ID, readAhead bool) ([]byte, error) {
	i := slices.IndexFunc(r.blocks, func(b *openBlock) bool { return b.line(id) != nil })
	if i < 0 {
		if len(r.blocks) < cachedBlocks {
			r.blocks = append(r.blocks, new(openBlock))
		}
		i = len(r.blocks) - 1
		if err := r.load(ctx, id, readAhead, r.blocks[i]); err != nil {
			r.blocks[i].lines = nil
			return nil, err
		}
	}
	b := r.blocks[i]
	copy(r.blocks[1:], r.blocks[:i])
	r.blocks[0] = b
	return b.line(id), nil
}

const (
	selectBlocks = `SELECT first_seq, entries FROM audit_blocks WHERE journal = $1 AND first_seq `
	blocksUpTo   = selectBlocks + `<= $2 ORDER BY first_seq DESC LIMIT $3`
	blocksFrom   = selectBlocks + `>= coalesce((SELECT max(first_seq) FROM audit_blocks WHERE journal = $1 AND first_seq <= $2), $2) ORDER BY first_seq LIMIT $3`
	blocksAfter  = selectBlocks + `> $2 ORDER BY first_seq LIMIT $3`
)

func scanBlock(rows *sql.Rows) (b block, err error) {
	var s exactScan
	err = s.row(rows, exact(&s, &b.first), &b.entries)
	return b, err
}

func (r *reader) load(ctx context.Context, id ID, readAhead bool, into *openBlock) error {
	open := func(run []block) error {
		i, _ := slices.BinarySearchFunc(run, id.Seq+1, func(b block, seq int64) int { return cmp.Compare(b.first, seq) })
		if i > 0 {
			if err := into.unpack(id.Journal, run[i-1]); err != nil || into.line(id) != nil {
				return err
			}
		}
		return sql.ErrNoRows
	}
	if open(r.ahead[id.Journal]) == nil {
		return nil
	}
	query, count := blocksUpTo, 1
	if readAhead {
		if count = min(4*len(r.ahead[id.Journal])+2, 64); !r.descending {
			query = blocksFrom
		}
	}
	run, err := collect(ctx, r.db, scanBlock, query, id.Journal, id.Seq, count)
	if err != nil {
		return err
	} else if query == blocksUpTo {
		slices.Reverse(run)
	}
	if readAhead {
		if r.ahead == nil || len(r.ahead) > cachedBlocks {
			r.ahead = map[JournalID][]block{}
		}
		r.ahead[id.Journal] = run
	}
	return open(run)
}

// blocksOf yields a journal's blocks in order, from the one that has an entry. No query is open while it yields.
func blocksOf(ctx context.Context, db database.Querier, from ID) iter.Seq2[block, error] {
	return func(yield func(block, error) bool) {
		for query, count := blocksFrom, 2; ; query, count = blocksAfter, min(4*count, 128) {
			blocks, err := collect(ctx, db, scanBlock, query, from.Journal, from.Seq, count)
			if err != nil {
				yield(block{}, err)
				return
			}
			for _, b := range blocks {
				if from.Seq = b.first; !yield(b, nil) {
					return
				}
			}
			if len(blocks) < count {
				return
			}
		}
	}
}
