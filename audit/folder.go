package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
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
func (f Folder) CheckKey(secret string) error {
	numbers, _ := segments(f.Dir) // what cannot be read fails when it is shipped
	for _, number := range numbers {
		text, _ := os.ReadFile(segmentPath(f.Dir, number))
		line, _, _ := bytes.Cut(text, []byte("\n"))
		if e, err := parseEntry(line); err != nil {
			continue
		} else if own := newSigner(secret).keyID; e.KeyID != own {
			return fmt.Errorf("the journal %s is signed with the key %.20q, and this secret gives the key %q: ship it with the config of the gateway that wrote it, or delete it", f.Dir, e.KeyID, own)
		}
		break
	}
	return nil
}

// Running reports whether a process writes the journal with this id in dataDir.
func Running(dataDir, journal string) bool {
	lock := flock.New(filepath.Join(journalsDir(dataDir), journal+".lock"), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// hasKey reports whether one of the first few journals of the database is signed with a key.
func (s *Store) hasKey(ctx context.Context, keyID string) bool {
	ids, _ := collect(ctx, s.db, scanOne[JournalID], `SELECT id FROM audit_journals ORDER BY stopped LIMIT 16`)
	reader := &reader{store: s}
	return slices.ContainsFunc(ids, func(id JournalID) bool {
		first, err := reader.entry(ctx, ID{id, 1})
		return err == nil && first.KeyID == keyID
	})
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
	reader := &reader{store: s}
	for _, id := range ids {
		j := Unclosed{Journal: id.String()}
		if first, err := reader.entry(ctx, ID{id, 1}); err == nil && first.Start != nil { // or else Verify says why
			j.Replica = first.Start.Replica
		}
		all = append(all, j)
	}
	return all, err
}
