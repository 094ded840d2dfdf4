// Package database opens the gateway's lasting store, SQLite or PostgreSQL, and keeps
// its schema current. Both take the same SQL.
package database

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/pressly/goose/v3"
)

//go:embed migrations
var migrations embed.FS

// DB is a database that several processes may have open.
type DB struct {
	*sql.DB
	// Place says where it is, and holds no password.
	Place string

	dialect dialect
	id      atomic.Value // a string, once it is prepared
}

// dialect is what differs between the two.
type dialect interface {
	// migrations returns its name for goose, its folder, and the table that lists those applied.
	migrations() (_ goose.Dialect, folder, table string)
	// lock keeps other processes from migrating until unlock, or until this one dies.
	lock(ctx context.Context, db *sql.DB) (unlock func(), err error)
	exists(ctx context.Context, db *sql.DB) (bool, error)
	id(ctx context.Context, db *sql.DB) (string, error)
	each(ctx context.Context, tx *Tx, statement string, args [][]any, scan func(int, Row) error) error
	// mayPass reports whether an error can be that of an outage.
	mayPass(err error) bool
}

// Open returns the PostgreSQL database at url, or without one the SQLite database in
// dataDir. It neither connects nor creates anything.
func Open(url, dataDir string) (*DB, error) {
	if url == "" {
		return openSQLite(dataDir)
	}
	return openPostgres(url)
}

// Local reports whether the database is the one in a data folder.
func (db *DB) Local() bool {
	_, local := db.dialect.(sqlite)
	return local
}

// ErrUnreachable marks an error that needs no change of the config to pass.
var ErrUnreachable = errors.New("cannot be reached")

// Explain returns a failed statement's error with the database's place, and with [ErrUnreachable] if that applies.
func (db *DB) Explain(err error) error {
	switch {
	case err == nil:
		return nil
	case db.dialect.mayPass(err):
		return fmt.Errorf("the database %s %w: %s", db.Place, ErrUnreachable, lastLine(err))
	}
	return fmt.Errorf("the database %s: %s", db.Place, lastLine(err))
}

// lastLine leaves out what pgx says of each earlier try at connecting.
func lastLine(err error) string {
	text := err.Error()
	return strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
}

// Exists reports whether a gateway has ever prepared the database.
func (db *DB) Exists(ctx context.Context) (bool, error) {
	exists, err := db.dialect.exists(ctx, db.DB)
	return exists, db.Explain(err)
}

// Identify is Prepare for a caller that must change nothing. A database that was never prepared is "new".
func (db *DB) Identify(ctx context.Context) (string, error) {
	if exists, err := db.Exists(ctx); !exists {
		return "new", err
	}
	id, err := db.dialect.id(ctx, db.DB)
	return id, db.Explain(err)
}

// Prepare creates or migrates the schema if it must, and returns what tells this
// database from others. It is cheap to call again.
func (db *DB) Prepare(ctx context.Context) (id string, err error) {
	if db.ID() != "" {
		id, err = db.dialect.id(ctx, db.DB)
	}
	if id == "" && (err == nil || !db.dialect.mayPass(err)) {
		if err = db.migrate(ctx); err == nil {
			id, err = db.dialect.id(ctx, db.DB)
		}
	}
	if err == nil {
		db.id.Store(id)
	}
	return id, db.Explain(err)
}

// ID returns what Prepare last did.
func (db *DB) ID() string {
	id, _ := db.id.Load().(string)
	return id
}

func (db *DB) migrate(ctx context.Context) error {
	name, folder, table := db.dialect.migrations()
	files, err := fs.Sub(migrations, folder)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(name, db.DB, files, goose.WithTableName(table))
	if err != nil {
		return err
	}
	// goose's own lock does not cover the making of its table.
	unlock, err := db.dialect.lock(ctx, db.DB)
	if err != nil {
		return err
	}
	defer unlock()
	current, target, err := provider.GetVersions(ctx)
	switch {
	case err != nil:
		return err
	case current > target:
		return fmt.Errorf("its schema is version %d, and this gateway knows only up to %d: run a newer gateway", current, target)
	case current < target:
		_, err = provider.Up(ctx)
	}
	return err
}

// Size returns how many bytes the database takes, with those that it has freed for new rows.
func (db *DB) Size(ctx context.Context) (bytes int64, err error) {
	query := `SELECT pg_database_size(current_database())`
	if db.Local() {
		query = `SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()`
	}
	err = db.QueryRowContext(ctx, query).Scan(&bytes)
	return bytes, db.Explain(err)
}

// Snapshot begins a transaction that only reads, and sees the database as it is at its first query. It keeps nobody from writing.
func (db *DB) Snapshot(ctx context.Context) (*sql.Tx, error) {
	options := &sql.TxOptions{ReadOnly: true}
	if !db.Local() {
		options.Isolation = sql.LevelRepeatableRead
	}
	return db.BeginTx(ctx, options)
}

// Tx is a transaction.
type Tx struct {
	*sql.Tx
	conn    *sql.Conn
	dialect dialect
}

// Transact commits what work does, unless that fails.
func (db *DB) Transact(ctx context.Context, work func(*Tx) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if err := work(&Tx{tx, conn, db.dialect}); err != nil {
		return err
	}
	return tx.Commit()
}

// Row is what one run of a statement has returned. With no row, Scan fails with [sql.ErrNoRows].
type Row interface{ Scan(into ...any) error }

// Each runs a statement once for each list of arguments, without a round trip for each.
// scan, unless it is nil, gets the row that each run returns.
func (tx *Tx) Each(ctx context.Context, statement string, args [][]any, scan func(i int, row Row) error) error {
	if len(args) == 0 {
		return nil
	}
	return tx.dialect.each(ctx, tx, statement, args, scan)
}
