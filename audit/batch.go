package audit

import (
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// A block is small, since a query unpacks a whole one for each record.
	blockSize = 40 << 10
	// A batch is large, since it costs a transaction and a row for each distinct value.
	batchSize = 24 << 20
)

var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(128<<10))
		if err != nil {
			panic(err) // only for invalid options
		}
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(8<<30))
		if err != nil {
			panic(err)
		}
		return decoder
	})
)

// block is a row of audit_blocks.
type block struct {
	first   int64
	entries []byte
}

// lateEnd is the outcome of a call that an earlier batch shipped.
type lateEnd struct {
	of, seq int64
	*End
}

// batch gathers consecutive entries of a journal for one transaction.
type batch struct {
	journal JournalID
	after   int64 // the last entry that the database had when the batch began
	last    head
	stopped bool
	size    int

	blocks   []block
	lines    []byte // of the block that is being filled
	first    int64  // of that block
	postings []posting
	lists    [termCount]fieldLists // in the order of terms
	running  map[int64]*Call
	lateEnds []lateEnd
	counts   map[cell]int64
}

// fieldLists has the postings of each value of a field, by their places.
type fieldLists struct {
	field   Field
	byValue map[string]*[]int32
	// Records that follow each other share most of their values.
	value  string
	recent *[]int32
}

func newBatch(journal JournalID, after int64) *batch {
	return &batch{journal: journal, after: after, last: head{seq: after}, running: map[int64]*Call{}, counts: map[cell]int64{}}
}

func (b *batch) add(line []byte, e *entry) {
	// A line is found by counting from its block's first, so a gap ends a block.
	if len(b.lines) >= blockSize || e.Seq != b.last.seq+1 {
		b.endBlock()
	}
	if len(b.lines) == 0 {
		b.first = e.Seq
	}
	b.lines, b.size = append(b.lines, line...), b.size+len(line)
	b.last.seq, b.stopped = e.Seq, e.Stop != nil
	copy(b.last.mac[:], line[max(len(line)-macLength-len(macClose), 0):])

	switch call := b.running[e.Of]; {
	case e.Call != nil && e.End != nil:
		b.finished(e.Seq, e.Call, e)
	case e.Call != nil:
		b.running[e.Seq] = e.Call
	case e.End != nil && call != nil:
		b.finished(e.Of, call, e)
		delete(b.running, e.Of)
	case e.End != nil:
		b.lateEnds = append(b.lateEnds, lateEnd{e.Of, e.Seq, e.End})
	}
}

func (b *batch) finished(seq int64, c *Call, last *entry) {
	b.index(seq, c, last.Seq, last.End.Outcome)
	b.count(c.Time.UnixMicro(), kindOf(c), last.End)
}

func (b *batch) count(began int64, k kind, end *End) {
	c, n := cellOf(began, k, end)
	b.counts[c] += n
}

func (b *batch) index(seq int64, c *Call, end int64, outcome wire.Outcome) {
	b.postings = append(b.postings, posting{c.Time.UnixMicro(), ID{b.journal, seq}, end})
	for i, t := range terms(c, outcome) {
		if t.counts() {
			b.list(i, t)
		}
	}
}

// list puts the newest posting in a term's list.
func (b *batch) list(place int, t term) {
	l := &b.lists[place]
	if l.byValue == nil {
		l.field, l.byValue = t.field, map[string]*[]int32{}
	}
	if l.recent == nil || l.value != t.value {
		if l.value, l.recent = t.value, l.byValue[t.value]; l.recent == nil {
			l.recent = new(make([]int32, 0, 16))
			l.byValue[t.value] = l.recent
		}
	}
	*l.recent = append(*l.recent, int32(len(b.postings)-1))
}

func (b *batch) endBlock() {
	if len(b.lines) > 0 {
		b.blocks = append(b.blocks, block{b.first, compressor().EncodeAll(b.lines, make([]byte, 0, len(b.lines)/6))})
		b.lines = b.lines[:0]
	}
}
