package audit

import (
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

	"github.com/mcpgateway/mcp-gateway/internal/seal"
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

// latestFiles names, for each secret, the file with the id of the journal that was last started for
// this database, and if others share it, with that secret.
func (s *Store) latestFiles(options Options) (paths []string) {
	for _, key := range options.Secrets.Keys(seal.AuditChain) {
		name := "latest"
		if !s.db.Local() {
			sum := sha256.Sum256([]byte(key.ID + s.db.Place))
			name = fmt.Sprintf("latest-%x", sum[:8])
		}
		paths = append(paths, filepath.Join(journalsDir(options.DataDir), name))
	}
	return paths
}

// startJournal makes a journal for this process, and locks it.
func (s *Store) startJournal(options Options) (*journal, JournalID, *flock.Flock, error) {
	var random [8]byte
	rand.Read(random[:])
	id := JournalID(binary.BigEndian.Uint64(random[:]) >> 1)
	parent := journalsDir(options.DataDir)
	j := &journal{dir: filepath.Join(parent, id.String()), signer: newSigner(options.Secrets.Key(seal.AuditChain)), head: origin(id), rolled: wire.NewSignal()}
	// The lock comes before the folder, which would otherwise look abandoned.
	lock := lockOf(j.dir)
	if err := errors.Join(os.MkdirAll(parent, 0o700), lock.Lock(), os.Mkdir(j.dir, 0o700), s.markDestination(j.dir)); err != nil {
		return nil, 0, nil, errors.Join(err, unlock(lock))
	}
	// Commands that start together must not read half an id, or both follow the same journal.
	starting := flock.New(filepath.Join(parent, "starting"))
	defer starting.Close()
	err := starting.Lock()
	latest, previous := s.latestFiles(options), []byte(nil)
	for i := 0; i < len(latest) && previous == nil; i++ {
		previous, _ = os.ReadFile(latest[i]) // there is none before the first
	}
	seq, failed := j.append(&content{Start: &start{Time: time.Now().UTC(), Replica: options.Replica, After: string(previous)}}, false)
	if err = errors.Join(err, failed); err == nil {
		err = errors.Join(j.sync(seq), syncDir(parent), os.WriteFile(latest[0], []byte(id.String()), 0o600))
	}
	if err != nil {
		return nil, 0, nil, errors.Join(err, unlock(lock))
	}
	return j, id, lock, nil
}

// CatchUp brings the database up to date with every journal in dataDir. It is
// safe while a gateway runs. A journal whose process is gone is closed: each call
// that it left open gets the outcome "unknown".
func (s *Store) CatchUp(ctx context.Context, dataDir string, secrets seal.Secrets) error {
	return s.recover(ctx, dataDir, secrets, true)
}

func (s *Store) recover(ctx context.Context, dataDir string, secrets seal.Secrets, liveToo bool) error {
	journals, err := Unshipped(dataDir)
	for _, j := range journals {
		// If it has vanished, another process has finished it.
		if failed := s.catchUp(ctx, j, secrets, liveToo); failed != nil && !errors.Is(failed, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("shipping the journal %s: %w", j.Dir, failed))
		}
	}
	return err
}

func (s *Store) catchUp(ctx context.Context, f Folder, secrets seal.Secrets, liveToo bool) error {
	lock := lockOf(f.Dir)
	abandoned, err := lock.TryLock()
	switch {
	case err != nil:
		return err
	case abandoned:
		return errors.Join(s.closeAbandoned(ctx, f, secrets), unlock(lock))
	case liveToo && s.checkDestination(f.Dir) == nil:
		return (&shipper{store: s, id: f.id, dir: f.Dir}).ship(ctx)
	}
	return nil
}

// closeAbandoned retires a dead process's journal, whose lock the caller holds.
func (s *Store) closeAbandoned(ctx context.Context, f Folder, secrets seal.Secrets) error {
	if numbers, err := segments(f.Dir); err != nil {
		return err
	} else if numbers == nil { // as a death while making or deleting it leaves it
		return removeFolder(f.Dir)
	}
	err := s.checkDestination(f.Dir)
	key, unknown := f.key(secrets)
	if err == nil && !s.db.Local() {
		err = unknown // as of a replica that was refused
	}
	if err != nil {
		return err
	}
	return (&shipper{store: s, id: f.id, dir: f.Dir, owner: true}).retire(ctx, key, stop{Recovered: true})
}

// retire ships a journal that nothing writes to any more, ends it and deletes it.
// If it is interrupted it can be run again.
func (s *shipper) retire(ctx context.Context, key seal.Key, last stop) error {
	if err := s.ship(ctx); errors.Is(err, errForked) {
		return s.setAside()
	} else if err != nil {
		return err
	}
	if err := s.end(ctx, key, last); err != nil {
		return err
	}
	if err := s.ship(ctx); err != nil {
		return err
	}
	numbers, err := segments(s.dir)
	if err := errors.Join(err, s.discard(numbers)); err != nil {
		return err
	}
	return removeFolder(s.dir)
}

func removeFolder(dir string) error { return whenFree(func() error { return os.RemoveAll(dir) }) }

// end gives each call that is still open an outcome, and writes the last entry.
// It continues the chain from the database, which has all that was written.
func (s *shipper) end(ctx context.Context, key seal.Key, last stop) error {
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
	last.Time, s.open = time.Now().UTC(), false
	j := &journal{dir: s.dir, signer: newSigner(key), head: shipped, segment: s.next.segment}
	for _, c := range append(contents, &content{Stop: &last}) {
		if _, err := j.append(c, false); err != nil {
			return errors.Join(err, j.close())
		}
	}
	return j.close()
}
