package audit

import (
	"context"
	"crypto/rand"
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

// startJournal makes a journal for this process, and locks it.
func startJournal(dataDir, secret, replica string) (*journal, JournalID, *flock.Flock, error) {
	var random [8]byte
	rand.Read(random[:])
	id := JournalID(binary.BigEndian.Uint64(random[:]) >> 1)
	parent := journalsDir(dataDir)
	j := &journal{dir: filepath.Join(parent, id.String()), signer: newSigner(secret), head: origin(id), rolled: make(chan struct{}, 1)}
	// The lock comes before the folder, which would otherwise look abandoned.
	lock := lockOf(j.dir)
	if err := errors.Join(os.MkdirAll(parent, 0o700), lock.Lock(), os.Mkdir(j.dir, 0o700)); err != nil {
		return nil, 0, nil, errors.Join(err, unlock(lock))
	}
	latest := filepath.Join(parent, "latest")
	previous, _ := os.ReadFile(latest) // there is none before the first
	seq, err := j.append(&content{Start: &start{Time: time.Now().UTC(), Replica: replica, After: string(previous)}})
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
	folders, err := os.ReadDir(journalsDir(dataDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, folder := range folders {
		if id, ok := parseJournalID(folder.Name()); ok && folder.IsDir() {
			dir := filepath.Join(journalsDir(dataDir), folder.Name())
			// If it has vanished, another process has finished it.
			if failed := s.catchUp(ctx, id, dir, secret); failed != nil && !errors.Is(failed, fs.ErrNotExist) {
				err = errors.Join(err, fmt.Errorf("shipping the journal %s: %w", dir, failed))
			}
		}
	}
	return err
}

func (s *Store) catchUp(ctx context.Context, id JournalID, dir, secret string) error {
	lock := lockOf(dir)
	abandoned, err := lock.TryLock()
	if err != nil {
		return err
	}
	shipper := &shipper{store: s, id: id, dir: dir, owner: abandoned}
	if !abandoned {
		return shipper.ship(ctx)
	}
	return errors.Join(shipper.retire(ctx, secret, stop{Recovered: true}), unlock(lock))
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
