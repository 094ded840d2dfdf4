package memory

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

type note struct{ name, text string }

// book is one owner's notes.
type book struct {
	id        string // a stored format
	ofSession bool
}

func (s *server) bookOf(owner wire.Owner) book {
	if s.Isolation != config.PerSession {
		owner = owner.User()
	}
	sum := sha256.Sum256(wire.Strings([]string{s.Key, owner.Issuer, owner.Subject, owner.Session}))
	return book{hex.EncodeToString(sum[:16]), owner.Session != ""}
}

func (s *server) outage(err error) error {
	if _, own := errors.AsType[*wire.Error](err); own || err == nil {
		return err
	}
	return builtin.Outage{Cause: s.Store.Explain(err)}
}

// expiry is for the book of a session that is never ended, which may be in use for longer than it may be idle.
func (s *server) expiry(b book) int64 {
	if !b.ofSession {
		return 0
	}
	return time.Now().Add(max(2*s.Limits().SessionIdle, 30*24*time.Hour)).UnixMilli()
}

// notes returns all of a book's, or the one with a name.
func (s *server) notes(ctx context.Context, b book, name string) (all []note, _ error) {
	query, args := `SELECT name, body FROM memory_notes WHERE book = $1 ORDER BY name`, []any{b.id}
	if name != "" {
		query, args = `SELECT name, body FROM memory_notes WHERE book = $1 AND name = $2`, append(args, name)
	}
	err := database.EachRow(ctx, s.Store, func(rows *sql.Rows) error {
		all = append(all, note{})
		return rows.Scan(&all[len(all)-1].name, &all[len(all)-1].text)
	}, query, args...)
	return all, s.outage(err)
}

func (s *server) put(ctx context.Context, b book, n note) error {
	return s.outage(s.Store.Transact(ctx, func(tx *database.Tx) error {
		// This locks the book, so that its caps hold across replicas.
		_, err := tx.ExecContext(ctx, `INSERT INTO memory_books VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET expires = excluded.expires`, b.id, s.expiry(b))
		var others, size int
		if err == nil {
			err = tx.QueryRowContext(ctx, `SELECT count(*), coalesce(sum(size), 0) FROM memory_notes WHERE book = $1 AND name <> $2`, b.id, n.name).Scan(&others, &size)
		}
		own := len(n.name) + len(n.text)
		switch {
		case err != nil:
			return err
		case others >= s.Memory.MaxNotes:
			return wire.Limited("the note is not saved, since there can be %d (maxNotes): delete one first", s.Memory.MaxNotes)
		case size+own > int(s.Memory.MaxBytes):
			return wire.Limited("the note is not saved, since all notes together can have %v (maxBytes), and the others have %d bytes", s.Memory.MaxBytes, size)
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO memory_notes VALUES ($1, $2, $3, $4) ON CONFLICT (book, name) DO UPDATE SET size = excluded.size, body = excluded.body`,
			b.id, n.name, own, append([]byte{}, n.text...))
		return err
	}))
}

func (s *server) remove(ctx context.Context, b book, name string) error {
	result, err := s.Store.ExecContext(ctx, `DELETE FROM memory_notes WHERE book = $1 AND name = $2`, b.id, name)
	if err != nil {
		return s.outage(err)
	} else if rows, _ := result.RowsAffected(); rows == 0 {
		return errNoNote(name)
	}
	return nil
}

// drop deletes the books that meet a condition. What fails is left for the next sweep.
func (s *server) drop(ctx context.Context, condition string, value any) {
	var some bool
	if s.Store.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM memory_books WHERE `+condition+`)`, value).Scan(&some) != nil || !some {
		return // without waiting for a turn to write
	}
	_ = s.Store.Transact(ctx, func(tx *database.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM memory_notes WHERE book IN (SELECT id FROM memory_books WHERE `+condition+`)`, value)
		if err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM memory_books WHERE `+condition, value)
		}
		return err
	})
}

func (s *server) sweep(ctx context.Context) {
	s.drop(ctx, `expires > 0 AND expires < $1`, time.Now().UnixMilli())
}

// EndSession deletes its notes.
func (s *server) EndSession(ctx context.Context, owner wire.Owner) {
	if b := s.bookOf(owner); b.ofSession {
		s.drop(ctx, `id = $1`, b.id)
	}
}
