package audit

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

// Folder is that of one journal.
type Folder struct {
	Dir string
	id  JournalID
}

// Unshipped returns the journals in dataDir: those being written, and those left behind.
func Unshipped(dataDir string) (journals []Folder, _ error) {
	folders, err := os.ReadDir(journalsDir(dataDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, folder := range folders {
		if id, ok := parseJournalID(folder.Name()); ok && folder.IsDir() {
			journals = append(journals, Folder{filepath.Join(journalsDir(dataDir), folder.Name()), id})
		}
	}
	return journals, err
}

// DataDirOf returns the data folder that dir is, or is the folder of journals of.
func DataDirOf(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if _, err = os.Stat(journalsDir(dir)); errors.Is(err, fs.ErrNotExist) && journalsDir(filepath.Dir(dir)) == dir {
		dir = filepath.Dir(dir)
		_, err = os.Stat(journalsDir(dir))
	}
	if err != nil {
		return "", fmt.Errorf("%s is not a gateway's data folder: %w", dir, err)
	}
	return dir, nil
}

// destinationFile, in a journal's folder, has the id of the PostgreSQL database that the journal
// is for, or as much of it as is known. One for SQLite has no such file.
const destinationFile = "database"

// markDestination ties the journal in dir to the store's database.
func (s *Store) markDestination(dir string) error {
	path, id := filepath.Join(dir, destinationFile), cmp.Or(s.db.ID(), "postgres")
	if marked, _ := os.ReadFile(path); s.db.Local() || string(marked) == id {
		return nil
	}
	return os.WriteFile(path, []byte(id), 0o600)
}

// checkDestination fails for a journal of another database, which would lose what is shipped here.
func (s *Store) checkDestination(dir string) error {
	marked, err := os.ReadFile(filepath.Join(dir, destinationFile))
	switch forSQLite := errors.Is(err, fs.ErrNotExist); {
	case err != nil && !forSQLite:
		return err
	case forSQLite == s.db.Local() && strings.HasPrefix(s.db.ID(), string(marked)):
		return nil
	}
	return fmt.Errorf("it was written for another database (%s): ship it with the config of that, or with gateway audit ship --force", cmp.Or(string(marked), "SQLite"))
}

// Claim has the journal shipped to the store's database, whichever it was written for.
func (s *Store) Claim(f Folder) error {
	if err := os.Remove(filepath.Join(f.Dir, destinationFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.markDestination(f.Dir)
}

// ID returns the journal's id.
func (f Folder) ID() string { return f.id.String() }

// CheckKey fails if the journal was signed with another secret, which must not continue its chain.
func (f Folder) CheckKey(secrets seal.Secrets) error {
	_, err := f.key(secrets)
	return err
}

// key returns the one that the journal is signed with. With an error it is the current one.
func (f Folder) key(secrets seal.Secrets) (seal.Key, error) {
	keys := secrets.Keys(seal.AuditChain)
	numbers, _ := segments(f.Dir) // what cannot be read fails when it is shipped
	for _, number := range numbers {
		text, _ := os.ReadFile(segmentPath(f.Dir, number))
		line, _, _ := bytes.Cut(text, []byte("\n"))
		if e, err := parseEntry(line); err == nil {
			if key, known := keys.Find(e.KeyID); known {
				return key, nil
			}
			return keys[0], fmt.Errorf("the journal %s is signed with the key %.20q, and this secret gives the key %q: ship it with the config of the gateway that wrote it, or delete it", f.Dir, e.KeyID, keys[0].ID)
		}
	}
	return keys[0], nil
}

// Running reports whether a process writes the journal with this id in dataDir.
func Running(dataDir, journal string) bool {
	lock := flock.New(filepath.Join(journalsDir(dataDir), journal+".lock"), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// SignedWith reports whether one of a few journals of the database is signed with one of the secrets,
// and whether it has none at all.
func (s *Store) SignedWith(ctx context.Context, secrets seal.Secrets) (signed, empty bool) {
	lasts, err := collect(ctx, s.db, func(rows *sql.Rows) (last ID, err error) {
		err = rows.Scan(&last.Journal, &last.Seq)
		return last, err
	}, `SELECT id, last_seq FROM audit_journals ORDER BY stopped LIMIT 16`)
	reader, keys := &reader{db: s.db}, newKeyring(secrets)
	return slices.ContainsFunc(lasts, func(id ID) bool {
		if last, err := reader.entry(ctx, id); err == nil {
			_, known := keys.chain.Find(last.KeyID)
			return known
		}
		c, _, _ := cutOf(ctx, s.db, id.Journal)
		return checkMark(keys.cuts, c.signed(), c.signature)
	}), err == nil && lasts == nil
}

// Unclosed is a journal whose end is not in the database.
type Unclosed struct {
	Journal string `json:"journal"`
	Replica string `json:"replica"`
}

// Unclosed returns those of running gateways, and those that dead ones left behind.
func (s *Store) Unclosed(ctx context.Context) (all []Unclosed, _ error) {
	if exists, err := s.db.Exists(ctx); !exists {
		return nil, err
	}
	ids, err := collect(ctx, s.db, scanOne[JournalID], `SELECT id FROM audit_journals WHERE NOT stopped ORDER BY id`)
	reader := &reader{db: s.db}
	for _, id := range ids {
		j := Unclosed{Journal: id.String()}
		if first, err := reader.entry(ctx, ID{id, 1}); err == nil && first.Start != nil { // or else Verify says why
			j.Replica = first.Start.Replica
		}
		all = append(all, j)
	}
	return all, err
}

// JournalBytes returns the size of all that is in the folder of journals.
func JournalBytes(dataDir string) (total int64) {
	_ = filepath.WalkDir(journalsDir(dataDir), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil // files are deleted as they are shipped
	})
	return total
}
