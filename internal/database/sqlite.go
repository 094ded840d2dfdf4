package database

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // registers the driver
)

// Path returns where the SQLite database of a data folder is.
func Path(dataDir string) string { return filepath.Join(dataDir, "gateway.db") }

type sqlite struct{ path string }

func openSQLite(dataDir string) (*DB, error) {
	path := Path(dataDir)
	// A commit must be on the disk, since the journal behind it is deleted next.
	const settings = "_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()+"?"+settings)
	return &DB{DB: db, Place: path, dialect: sqlite{path}}, err
}

func (sqlite) migrations() (goose.Dialect, string, string) {
	return goose.DialectSQLite3, "migrations/sqlite", goose.DefaultTablename
}

func (s sqlite) lock(context.Context, *sql.DB) (func(), error) {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(s.path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	// SQLite would create the file readable by all. Its side files take this one's mode.
	if file, err := os.OpenFile(s.path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	return func() { _ = lock.Close() }, nil
}

func (s sqlite) exists(context.Context, *sql.DB) (bool, error) {
	info, err := os.Stat(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && info.Size() > 0, err // a backup that failed is empty
}

func (sqlite) id(ctx context.Context, db *sql.DB) (id string, err error) {
	err = db.QueryRowContext(ctx, `SELECT 'sqlite-' || id FROM gateway_identity`).Scan(&id)
	return id, err
}

func (sqlite) each(ctx context.Context, tx *Tx, text string, args [][]any, scan func(int, Row) error) error {
	statement, err := tx.PrepareContext(ctx, text)
	if err != nil {
		return err
	}
	defer statement.Close()
	ctx = context.WithoutCancel(ctx) // or the driver starts a goroutine for each run
	for i := 0; i < len(args) && err == nil; i++ {
		if scan != nil {
			err = scan(i, statement.QueryRowContext(ctx, args[i]...))
		} else {
			_, err = statement.ExecContext(ctx, args[i]...)
		}
	}
	return err
}

func (sqlite) mayPass(error) bool { return false }
