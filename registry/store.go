// Package registry keeps what is decided while the gateway runs, and not in its config:
// API keys, blocks, accepted tools, approvals, sealed tokens, and the claims that users were last seen with.
// Its types are stored formats, whose version is that of the database's schema.
package registry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Store is the registry in a prepared database. It is safe for concurrent use, by several processes too.
type Store struct {
	db     *database.DB
	cipher *seal.Cipher
	vault  *seal.Cipher
	behind func() int
}

// NewStore returns the registry of a database.
func NewStore(db *database.DB, secrets seal.Secrets) *Store {
	return &Store{db, seal.NewCipher(secrets, seal.Registry), seal.NewCipher(secrets, seal.Vault), func() int { return 0 }}
}

// DB returns the database that it is in.
func (s *Store) DB() *database.DB { return s.db }

// Behind returns how many rotations ago the secret is with which to seal what every replica must open.
func (s *Store) Behind() int { return s.behind() }

// The kinds of entries.
const keyKind, blockKind, toolsKind, pinsKind, revokedKind = "key", "block", "tools", "pins", "revoked"

var jsonOptions = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), json.Deterministic(true))

// ErrNotFound is the error for a key, block, tool or approval that is not there.
var ErrNotFound = errors.New("not found")

// idOf returns a row's id. A name itself may hold what a text column cannot.
func idOf(parts ...string) string {
	sum := sha256.Sum256(wire.Strings(parts))
	return hex.EncodeToString(sum[:16])
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// scan gives use the one column of each row.
func scan(ctx context.Context, from database.Querier, use func(body []byte) error, query string, args ...any) error {
	return database.EachRow(ctx, from, func(rows *sql.Rows) error {
		var body []byte
		if err := rows.Scan(&body); err != nil {
			return err
		}
		return use(body)
	}, query, args...)
}

func collect[T any](ctx context.Context, from database.Querier, query string, args ...any) (all []T, err error) {
	err = scan(ctx, from, func(body []byte) error {
		all = append(all, *new(T))
		return json.Unmarshal(body, &all[len(all)-1], jsonOptions)
	}, query, args...)
	return all, err
}

func entries[T any](ctx context.Context, from database.Querier, kind string) ([]T, error) {
	return collect[T](ctx, from, `SELECT body FROM registry_entries WHERE kind = $1 ORDER BY id`, kind)
}

func entry[T any](ctx context.Context, from database.Querier, kind, id string) (none T, _ error) {
	found, err := collect[T](ctx, from, `SELECT body FROM registry_entries WHERE kind = $1 AND id = $2`, kind, id)
	if err != nil {
		return none, err
	} else if found == nil {
		return none, ErrNotFound
	}
	return found[0], nil
}

func put(ctx context.Context, tx *database.Tx, kind, id string, value any) error {
	body, err := json.Marshal(value, jsonOptions)
	if err == nil {
		_, err = tx.ExecContext(ctx, `INSERT INTO registry_entries VALUES ($1, $2, $3) ON CONFLICT (kind, id) DO UPDATE SET body = excluded.body`, kind, id, body)
	}
	return err
}

func remove(ctx context.Context, tx *database.Tx, kind, id string) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM registry_entries WHERE kind = $1 AND id = $2`, kind, id)
	return err
}

// change runs work while no other change does, and has every [Mirror] look again.
func (s *Store) change(ctx context.Context, work func(*database.Tx) error) error {
	return s.explain(s.db.Transact(ctx, func(tx *database.Tx) error {
		if _, err := tx.ExecContext(ctx, `UPDATE registry_version SET version = version + 1`); err != nil {
			return fmt.Errorf("changing the registry: %w", err)
		}
		return work(tx)
	}))
}

// explain says of an error of the database's own where that is.
func (s *Store) explain(err error) error {
	if _, refusal := errors.AsType[*wire.Error](err); refusal || errors.Is(err, ErrNotFound) {
		return err
	}
	return s.db.Explain(err)
}
