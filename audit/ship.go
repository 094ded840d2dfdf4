package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"slices"
	"time"
)

// position is a place in a journal's files.
type position struct {
	segment int
	offset  int64
}

// shipper moves one journal into the database. Any number of them can do so at
// once, in any processes: the database takes each entry once.
type shipper struct {
	store *Store
	id    JournalID
	dir   string
	// owner is set when this process holds the journal's lock, and so may delete from it.
	owner bool
	// open is set while this process writes it.
	open bool

	fresh   []entry  // some of the entries to come, in order, already parsed
	next    position // all before it is in the database
	reached int64    // the last entry before next
	damaged []int    // segments with a line that could not be read
	buffer  []byte
	passed  []byte // the last line that was left out, since another process has shipped that far

	// While gather is set, what is read waits in gathered for more. Each user costs a batch a
	// page of the index, however many records they have in it.
	gather     bool
	gathered   *batch
	gatheredTo position
}

// ship moves all that the journal holds now.
func (s *shipper) ship(ctx context.Context) error {
	for {
		more, err := s.shipBatch(ctx)
		if !more && !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

// batchTimeout ends the wait for a database that has gone silent.
const batchTimeout = time.Minute

func (s *shipper) shipBatch(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	shipped, stopped, err := s.store.shipped(ctx, s.id)
	if err != nil {
		return false, err
	}
	if shipped.seq < s.reached {
		slog.Error("the database has lost audit entries, as a failover or a restore can; those that the journal still has are shipped again", "journal", s.id.String(), "from", shipped.seq+1, "to", s.reached)
		s.next, s.reached = position{}, shipped.seq
	}
	numbers, err := segments(s.dir)
	if err != nil {
		return false, err
	}
	s.passed = s.passed[:0]
	b, next := s.gathered, s.gatheredTo
	if s.gathered = nil; b == nil || b.after != shipped.seq {
		b, next = newBatch(s.id, shipped.seq), s.next
	}
	for _, number := range numbers {
		if more = b.size >= batchSize; more {
			break
		}
		if number > next.segment {
			next = position{segment: number}
		}
		if number == next.segment {
			n, err := s.read(next, b)
			if errors.Is(err, fs.ErrNotExist) {
				return false, errOvertaken // its owner has shipped and deleted it
			} else if err != nil {
				return false, err
			}
			next.offset += n
		}
	}
	if stopped && (s.open || b.size > 0) {
		return false, errForked
	} else if err := s.checkPassed(ctx, shipped); err != nil {
		return false, err
	}
	if s.gather && b.size < batchSize {
		s.gathered, s.gatheredTo = b, next
		return false, nil
	} else if b.size > 0 {
		if err := s.store.commit(ctx, b); err != nil {
			return false, err
		}
	}
	s.next, s.reached = next, b.last.seq
	// A segment was complete when it was read if a later one was listed before that.
	return more, s.discard(slices.DeleteFunc(numbers, func(n int) bool { return n >= next.segment }))
}

var errForked = errors.New("the journal was written off, or a copy of it was shipped, so its last entries do not fit its chain in the database")

// checkPassed makes sure that what is left out is what the database has.
func (s *shipper) checkPassed(ctx context.Context, shipped head) error {
	mine, unreadable := parseEntry(s.passed)
	if unreadable != nil {
		return nil //nolint:nilerr // there is none, or nothing to compare
	}
	theirs := string(shipped.mac[:])
	if mine.Seq < shipped.seq {
		stored, err := (&reader{db: s.store.db}).entry(ctx, ID{s.id, mine.Seq})
		if errors.Is(err, sql.ErrNoRows) { // retention has removed it
			return nil
		} else if err != nil {
			return err
		}
		theirs = stored.MAC
	}
	if mine.MAC != theirs {
		return errForked
	}
	return nil
}

// setAside keeps the files of a journal that is forked, and says where.
func (s *shipper) setAside() (err error) {
	if s.damaged, err = segments(s.dir); err == nil {
		err = s.discard(s.damaged)
	}
	if err == nil {
		err = removeFolder(s.dir)
	}
	return cmp.Or(err, fmt.Errorf("%w: they are kept in %s-*.damaged, and no query shows them", errForked, s.dir))
}

// read adds the whole lines of a segment from a position on, and returns their length.
func (s *shipper) read(from position, b *batch) (int64, error) {
	var file *os.File
	err := whenFree(func() (err error) {
		file, err = os.Open(segmentPath(s.dir, from.segment))
		return err
	})
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	if s.buffer == nil {
		s.buffer = make([]byte, 128<<10)
	}
	var length int64
	lines := bufio.NewScanner(io.NewSectionReader(file, from.offset, max(info.Size()-from.offset, 0)))
	lines.Buffer(s.buffer, math.MaxInt)
	for lines.Split(wholeLines); lines.Scan(); {
		line := lines.Bytes()
		length += int64(len(line))
		seq := seqOf(line)
		if seq > 0 && seq <= b.after {
			s.passed = append(s.passed[:0], line...)
			continue
		}
		e, err := s.entry(line, seq)
		switch {
		case errors.Is(err, errNewerFormat):
			return 0, fmt.Errorf("%s: %w", file.Name(), err)
		case err == nil && e.Seq > b.last.seq:
			b.add(line, e)
		case !slices.Contains(s.damaged, from.segment):
			slog.Error("a line of the audit journal is damaged; the rest is shipped, and the file is kept", "file", file.Name(), "after", b.last.seq)
			s.damaged = append(s.damaged, from.segment)
		}
	}
	return length, lines.Err()
}

// wholeLines is a [bufio.SplitFunc] that keeps line ends, and leaves out what is still being written.
func wholeLines(data []byte, _ bool) (int, []byte, error) {
	if end := bytes.IndexByte(data, '\n') + 1; end > 0 {
		return end, data[:end], nil
	}
	return 0, nil, nil
}

func (s *shipper) entry(line []byte, seq int64) (*entry, error) {
	for len(s.fresh) > 0 && s.fresh[0].Seq < seq {
		s.fresh = s.fresh[1:]
	}
	if len(s.fresh) > 0 && s.fresh[0].Seq == seq && len(line) > macTrailer {
		return &s.fresh[0], nil
	}
	return parseEntry(line)
}

// discard deletes shipped segments. A damaged one is put beside its journal instead.
func (s *shipper) discard(numbers []int) (err error) {
	for _, number := range numbers {
		switch path := segmentPath(s.dir, number); {
		case !s.owner:
		case slices.Contains(s.damaged, number):
			err = errors.Join(err, whenFree(func() error { return os.Rename(path, fmt.Sprintf("%s-%d.damaged", s.dir, number)) }))
		default:
			err = errors.Join(err, whenFree(func() error { return os.Remove(path) }))
		}
	}
	return err
}
