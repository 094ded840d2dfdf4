package audit

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// journalsDir holds a folder and a lock file for each journal that is not yet
// wholly in the database.
func journalsDir(dataDir string) string { return filepath.Join(dataDir, "journal") }

func lockOf(dir string) *flock.Flock { return flock.New(dir + ".lock") }

func unlock(lock *flock.Flock) error {
	err := lock.Close()
	_ = os.Remove(lock.Path()) // one that stays does no harm
	return err
}

// latestFile names the file with the id of the journal that was last started for this database.
func (s *Store) latestFile() string {
	if s.db.Local() {
		return "latest"
	}
	sum := sha256.Sum256([]byte(s.db.Place))
	return fmt.Sprintf("latest-%x", sum[:8])
}

// startJournal makes a journal for this process, and locks it.
func startJournal(options Options, latestFile string) (*journal, JournalID, *flock.Flock, error) {
	var random [8]byte
	rand.Read(random[:])
	id := JournalID(binary.BigEndian.Uint64(random[:]) >> 1)
	parent := journalsDir(options.DataDir)
	j := &journal{dir: filepath.Join(parent, id.String()), signer: newSigner(options.Secret), head: origin(id), rolled: wire.NewSignal()}
	// The lock comes before the folder, which would otherwise look abandoned.
	lock := lockOf(j.dir)
	if err := errors.Join(os.MkdirAll(parent, 0o700), lock.Lock(), os.Mkdir(j.dir, 0o700)); err != nil {
		return nil, 0, nil, errors.Join(err, unlock(lock))
	}
	latest := filepath.Join(parent, latestFile)
	previous, _ := os.ReadFile(latest) // there is none before the first
	seq, err := j.append(&content{Start: &start{Time: time.Now().UTC(), Replica: options.Replica, After: string(previous)}})
	if err == nil {
		err = errors.Join(j.sync(seq), syncDir(parent), os.WriteFile(latest, []byte(id.String()), 0o600))
	}
	if err != nil {
		return nil, 0, nil, errors.Join(err, unlock(lock))
	}
	return j, id, lock, nil
}

// CatchUp brings the database up to date with every journal in dataDir. It is
// safe while a gateway runs. A journal whose process is gone is closed: each call
// that it left open gets the outcome "unknown".
func (s *Store) CatchUp(ctx context.Context, dataDir, secret string) error {
	return s.recover(ctx, dataDir, secret, true)
}

func (s *Store) recover(ctx context.Context, dataDir, secret string, liveToo bool) error {
	journals, err := Unshipped(dataDir)
	for _, j := range journals {
		// If it has vanished, another process has finished it.
		if failed := s.catchUp(ctx, j.id, j.Dir, secret, liveToo); failed != nil && !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("shipping the journal %s: %w", j.Dir, failed))
		}
	}
	return err
}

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

// CheckOrigin fails if the store is SQLite and the journals in dataDir were written for
// PostgreSQL, as when a config has lost its databaseUrl.
func (s *Store) CheckOrigin(dataDir string) error {
	if _, err := os.Stat(filepath.Join(journalsDir(dataDir), s.latestFile())); s.db.Local() && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the journals in %s were written for PostgreSQL: use a config with its databaseUrl", dataDir)
	}
	return nil
}

// CheckKey fails if the journal was signed with another secret, which must not continue its chain.
func (f Folder) CheckKey(secret string) error {
	numbers, _ := segments(f.Dir) // what cannot be read fails when it is shipped
	for _, number := range numbers {
		text, _ := os.ReadFile(segmentPath(f.Dir, number))
		line, _, _ := bytes.Cut(text, []byte("\n"))
		if e, err := parseEntry(line); err != nil {
			continue
		} else if own := newSigner(secret).keyID; e.KeyID != own {
			return fmt.Errorf("the journal %s is signed with the key %.20q, and this secret gives the key %q: use the config of the gateway that wrote it", f.Dir, e.KeyID, own)
		}
		break
	}
	return nil
}

func (s *Store) catchUp(ctx context.Context, id JournalID, dir, secret string, liveToo bool) error {
	lock := lockOf(dir)
	abandoned, err := lock.TryLock()
	if err != nil {
		return err
	}
	shipper := &shipper{store: s, id: id, dir: dir, owner: abandoned}
	if abandoned {
		return errors.Join(shipper.retire(ctx, secret, stop{Recovered: true}), unlock(lock))
	} else if liveToo {
		return shipper.ship(ctx)
	}
	return nil
}

// retire ships a journal that nothing writes to any more, ends it and deletes it.
// If it is interrupted it can be run again.
func (s *shipper) retire(ctx context.Context, secret string, last stop) error {
	if err := s.ship(ctx); err != nil {
		return err
	}
	if err := s.end(ctx, secret, last); err != nil {
		return err
	}
	if err := s.ship(ctx); err != nil {
		return err
	}
	numbers, err := segments(s.dir)
	if err := errors.Join(err, s.discard(numbers)); err != nil {
		return err
	}
	return os.Remove(s.dir)
}

// end gives each call that is still open an outcome, and writes the last entry.
// It continues the chain from the database, which has all that was written.
func (s *shipper) end(ctx context.Context, secret string, last stop) error {
	shipped, stopped, err := s.store.shipped(ctx, s.id)
	if err != nil || stopped {
		return err
	}
	open, err := s.store.running(ctx, s.id)
	if err != nil {
		return err
	}
	var contents []*content
	for _, seq := range open {
		contents = append(contents, &content{Of: seq, End: &End{Outcome: wire.OutcomeUnknown, Reason: "the gateway stopped before it recorded an outcome"}})
	}
	last.Time = time.Now().UTC()
	j := &journal{dir: s.dir, signer: newSigner(secret), head: shipped, segment: s.next.segment}
	for _, c := range append(contents, &content{Stop: &last}) {
		if _, err := j.append(c); err != nil {
			return errors.Join(err, j.close())
		}
	}
	return j.close()
}

// Running reports whether a process writes the journal with this id in dataDir.
func Running(dataDir, journal string) bool {
	lock := flock.New(filepath.Join(journalsDir(dataDir), journal+".lock"), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// Unclosed is a journal whose end is not in the database.
type Unclosed struct {
	Journal string `json:"journal"`
	Replica string `json:"replica"`
}

// Unclosed returns those of running gateways, and those that dead ones left behind.
func (s *Store) Unclosed(ctx context.Context) (all []Unclosed, _ error) {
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
