// Package database opens the gateway's lasting store and keeps its schema current.
package database

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // registers the driver
)

//go:embed migrations/*.sql
var migrations embed.FS

// Path returns where the database of a data folder is.
func Path(dataDir string) string { return filepath.Join(dataDir, "gateway.db") }

// Open opens the SQLite database in dataDir, and creates or migrates it if it
// must. Several processes may have it open.
func Open(ctx context.Context, dataDir string) (*sql.DB, error) {
	db, err := open(ctx, Path(dataDir))
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", Path(dataDir), err)
	}
	return db, nil
}

func open(ctx context.Context, path string) (*sql.DB, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	// SQLite would create the file readable by all. Its side files take this one's mode.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	// A commit must be on the disk, since the journal behind it is deleted next.
	const settings = "_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()+"?"+settings)
	if err != nil {
		return nil, err
	}
	if err := migrate(ctx, db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files)
	if err != nil {
		return err
	}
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
