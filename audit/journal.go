package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// segmentSize is when a journal moves on to a new file, so that a shipped one can be deleted.
const segmentSize = 4 << 20

var errJournalClosed = errors.New("the journal is closed")

// journal appends signed entries to the segment files of one folder. The process
// that uses it holds the folder's lock.
type journal struct {
	dir string

	// syncMu lets one flush run at a time. It is taken before mu.
	syncMu sync.Mutex
	synced int64

	mu      sync.Mutex
	signer  *signer
	head    head
	waiting []*draft
	lines   []byte
	segment int        // the number of the newest segment
	file    *os.File   // that segment; nil if the next entry must start another
	size    int        // of file
	retired []*os.File // earlier segments that have not been flushed
	closed  bool
	// fresh holds the newest entries as they were before encoding, which spares the
	// shipper from parsing them. Nothing depends on its being complete.
	fresh []entry
	// rolled, if not nil, is told when a segment is full.
	rolled wire.Signal
}

// These bound the memory that fresh entries take while the database is away.
const maxFresh, largestFresh = 1 << 15, 2 << 10

// draft is an entry that waits to be written.
type draft struct {
	content *content
	object  []byte // the content as JSON
	done    bool
	head    head
	end     int // of its line, among those of one write
	err     error
}

var drafts = sync.Pool{New: func() any { return new(draft) }}

// append writes one entry with a plain write, and returns its number. The entry
// then survives the death of this process, and after sync the machine's.
//
// With company, it first lets the other goroutines that can run do so. The entries
// that they bring meanwhile share the write, and none waits for longer than that.
func (j *journal) append(c *content, company bool) (_ int64, err error) {
	d := drafts.Get().(*draft)
	defer func() {
		*d = draft{object: d.object[:0]}
		drafts.Put(d)
	}()
	if d.object, err = c.appendTo(d.object); err != nil {
		return 0, err
	}
	d.content = c
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.waiting = append(j.waiting, d); company {
		j.mu.Unlock()
		runtime.Gosched()
		j.mu.Lock()
	}
	if !d.done {
		j.writeWaiting()
	}
	if d.err != nil {
		return 0, d.err
	}
	return d.head.seq, nil
}

func (j *journal) writeWaiting() {
	n, err := j.write(j.waiting)
	for _, d := range j.waiting {
		if d.done = true; err != nil && (n == 0 || d.end > n) {
			d.err = err
		} else if j.head = d.head; len(j.fresh) < maxFresh && len(d.object) < largestFresh {
			j.fresh = append(j.fresh, entry{Link{Seq: d.head.seq}, *d.content})
		}
	}
	clear(j.waiting)
	j.waiting = j.waiting[:0]
}

// write signs drafts, and returns how much of their lines it has written.
func (j *journal) write(all []*draft) (int, error) {
	if j.closed {
		return 0, errJournalClosed
	} else if j.file == nil {
		if err := j.startSegment(); err != nil {
			return 0, err
		}
	}
	last := j.head
	j.lines = j.lines[:0]
	for _, d := range all {
		j.lines, last = j.signer.appendLine(j.lines, last, d.object)
		d.head, d.end = last, len(j.lines)
	}
	n, err := j.file.Write(j.lines)
	if j.size += n; j.size >= segmentSize || err != nil && j.size > 0 {
		// Readers ignore part of a line at the end of a segment, so none may follow it.
		j.retire()
		j.rolled.Raise()
	}
	return n, err
}

// takeFresh returns the fresh entries, and starts again in spare.
func (j *journal) takeFresh(spare []entry) []entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	fresh := j.fresh
	j.fresh = spare[:0]
	return fresh
}

func (j *journal) startSegment() error {
	file, err := os.OpenFile(segmentPath(j.dir, j.segment+1), os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	j.segment, j.file, j.size = j.segment+1, file, 0
	return syncDir(j.dir)
}

func (j *journal) retire() {
	if j.file != nil {
		j.retired, j.file = append(j.retired, j.file), nil
	}
}

// last returns the number of the newest entry.
func (j *journal) last() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.head.seq
}

// sync returns once entry seq is on the disk. Callers that wait together share a flush.
func (j *journal) sync(seq int64) error {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	if j.synced >= seq {
		return nil
	}
	j.mu.Lock()
	retired, file, last := j.retired, j.file, j.head.seq
	j.retired = nil
	j.mu.Unlock()

	var err error
	for _, old := range retired {
		err = errors.Join(err, old.Sync(), old.Close())
	}
	if file != nil {
		// A file that was deleted takes writes without complaint, and keeps none.
		_, gone := os.Stat(file.Name())
		if failed := errors.Join(file.Sync(), gone); failed != nil {
			j.mu.Lock()
			if j.file == file { // or else the shipper may have deleted it, rightly
				err = errors.Join(err, failed)
				j.retire()
			}
			j.mu.Unlock()
		}
	}
	if err == nil {
		j.synced = last
	}
	return err
}

// close flushes the journal and refuses further entries.
func (j *journal) close() error {
	j.mu.Lock()
	j.closed = true
	j.retire()
	j.mu.Unlock()
	return j.sync(j.last() + 1) // past the end, so that it always runs
}

func segmentPath(dir string, number int) string {
	return filepath.Join(dir, fmt.Sprintf("%010d.jsonl", number))
}

// segments returns the numbers of a journal's segments, in order.
func segments(dir string) ([]int, error) {
	files, err := os.ReadDir(dir)
	var numbers []int
	for _, file := range files {
		var n int
		if _, err := fmt.Sscanf(file.Name(), "%d.jsonl", &n); err == nil && segmentPath(dir, n) == filepath.Join(dir, file.Name()) {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}
