package database

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// CopyTo writes a local database, as it is at one moment, to a new file that only this user can read. It keeps nobody from writing.
func (db *DB) CopyTo(ctx context.Context, path string) error {
	path, err := filepath.Abs(path) // which SQLite cannot take for a URI
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `VACUUM INTO $1`, path)
	if err = errors.Join(db.Explain(err), file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path) // a part must not pass for a backup
	}
	return err
}
