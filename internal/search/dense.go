package search

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"
)

// ErrRejected says that the model works, and does not take some of the texts.
var ErrRejected = errors.New("it does not take the text")

// Embed returns a vector for each text.
type Embed func(ctx context.Context, texts []string) ([][]float32, error)

// Embedder blends what a model makes of a request into a search. It is safe for concurrent use.
type Embedder struct {
	ctx        context.Context // of the work on documents
	embed      Embed
	patience   time.Duration
	vectors    *otter.Cache[[sha256.Size]byte, []float32] // by text, so that a change embeds only what is new
	length     atomic.Int64                               // of the last query's vector
	turn       sync.Mutex                                 // one segment at a time
	failed     atomic.Pointer[time.Time]
	rejections rate.Sometimes // in the log
}

const (
	batchSize, batchTime = 32, time.Minute
	longestEmbedded      = 2000 // bytes of a text
	// pause is how long after a failure the model is left alone.
	pause = 15 * time.Second
	// documentWait is how long a search waits for documents that have no vectors yet.
	documentWait = 200 * time.Millisecond
	// blended is how many of the best by words, and of the best by meaning, are blended.
	blended = 50
)

// NewEmbedder returns one that waits as long as patience for the vector of a request, and works on documents until ctx ends.
func NewEmbedder(ctx context.Context, embed Embed, patience time.Duration) *Embedder {
	return &Embedder{ctx: ctx, embed: embed, patience: patience, rejections: rate.Sometimes{Interval: time.Minute}, vectors: otter.Must(&otter.Options[[sha256.Size]byte, []float32]{
		MaximumWeight: 256 << 20, Weigher: func(_ [sha256.Size]byte, v []float32) uint32 { return uint32(4 * len(v)) },
	})}
}

// dense is the vectors of a segment's documents. They are there once done is closed, unless that has failed.
type dense struct {
	by      *Embedder
	length  int // of each vector; one whose text was refused has none
	done    chan struct{}
	vectors [][]float32
}

func (e *Embedder) resting() bool {
	failed := e.failed.Load()
	return failed != nil && time.Since(*failed) < pause
}

// ask returns vectors of length 1.
func (e *Embedder) ask(parent context.Context, texts []string, within time.Duration) ([][]float32, error) {
	if e.resting() {
		return nil, errors.New("it has just failed")
	}
	ctx, cancel := context.WithTimeout(parent, within)
	defer cancel()
	vectors, err := e.embed(ctx, texts)
	if errors.Is(err, ErrRejected) {
		e.rejections.Do(func() {
			slog.Warn("the embeddings endpoint has refused a text, for which words alone count", "error", err)
		})
	} else if err != nil && parent.Err() == nil {
		slog.Warn("the embeddings endpoint has failed; searches go on without it", "error", err)
		e.failed.Store(new(time.Now()))
	}
	for _, v := range vectors {
		length := float32(math.Sqrt(float64(dot(v, v))))
		for i := range v {
			v[i] /= max(length, math.SmallestNonzeroFloat32)
		}
	}
	return vectors, err
}

func dot(a, b []float32) (sum float32) {
	for i, x := range b[:len(a)] {
		sum += a[i] * x
	}
	return sum
}

// prepare has a segment's documents embedded in the background, unless that is done.
func (e *Embedder) prepare(s *Segment, length int) *dense {
	for {
		before := s.dense.Load()
		if before != nil && before.by == e && before.length == length {
			return before
		}
		if d := (&dense{by: e, length: length, done: make(chan struct{})}); s.dense.CompareAndSwap(before, d) {
			go func() {
				defer close(d.done)
				if d.vectors = e.embedAll(s); d.vectors == nil {
					s.dense.CompareAndSwap(d, nil) // for a later search to try again
				}
			}()
			return d
		}
	}
}

func (e *Embedder) embedAll(s *Segment) [][]float32 {
	e.turn.Lock()
	defer e.turn.Unlock()
	vectors := make([][]float32, len(s.lengths))
	var missing []int
	for i := range vectors {
		if vectors[i], _ = e.vectors.GetIfPresent(sha256.Sum256([]byte(s.gist(i)))); vectors[i] == nil {
			missing = append(missing, i)
		}
	}
	for batches := slices.Collect(slices.Chunk(missing, batchSize)); len(batches) > 0; batches = batches[1:] {
		batch := batches[0]
		texts := make([]string, len(batch))
		for n, i := range batch {
			texts[n] = s.gist(i)
		}
		got, err := e.ask(e.ctx, texts, batchTime)
		switch rejected := errors.Is(err, ErrRejected); {
		case rejected && len(batch) > 1:
			batches = append(batches, batch[:len(batch)/2], batch[len(batch)/2:])
			continue
		case rejected:
			continue
		case err != nil:
			return nil
		}
		for n, i := range batch {
			vectors[i] = got[n]
			e.vectors.Set(sha256.Sum256([]byte(texts[n])), got[n])
		}
	}
	return vectors
}

// Search is [Corpus.Search], with which a nil Embedder makes do. So does any whose model fails.
func (e *Embedder) Search(ctx context.Context, c *Corpus, request string, limit int) []int {
	if e == nil || e.resting() || c.shown == 0 {
		return c.Search(request, limit)
	}
	asked, err := e.ask(ctx, []string{start(request, longestEmbedded)}, e.patience)
	if err != nil {
		return c.Search(request, limit)
	}
	if before := e.length.Swap(int64(len(asked[0]))); before != 0 && before != int64(len(asked[0])) {
		slog.Warn("the embeddings endpoint now gives vectors of another length, so all is embedded anew")
		e.vectors.InvalidateAll()
	}
	parts := make([]*dense, len(c.parts))
	for i, p := range c.parts {
		parts[i] = e.prepare(p.Segment, len(asked[0]))
	}
	ctx, cancel := context.WithTimeout(ctx, documentWait)
	defer cancel()
	similar := make([]float32, 0, c.size) // 0 for one that has no vector
	for i, p := range c.parts {
		vectors := parts[i].await(ctx)
		for n, shown := range p.Shown {
			var score float32
			if shown && vectors != nil && len(vectors[n]) == len(asked[0]) {
				score = 2 + dot(vectors[n], asked[0])
			}
			similar = append(similar, score)
		}
	}
	// Reciprocal rank fusion, which needs no two scores to be of one scale.
	const damping = 10
	scores := map[int]float64{}
	for rank, i := range c.Search(request, max(limit, blended)) {
		if scores[i] = 1.001 / float64(damping+rank); similar[i] == 0 {
			scores[i] *= 2
		}
	}
	for rank, i := range best(similar, max(limit, blended)) {
		scores[i] += 1 / float64(damping+rank)
	}
	top := slices.SortedFunc(maps.Keys(scores), func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
	return top[:min(len(top), limit)]
}

func (d *dense) await(ctx context.Context) [][]float32 {
	select {
	case <-d.done:
	case <-ctx.Done():
	}
	select {
	case <-d.done:
		return d.vectors
	default:
		return nil
	}
}
