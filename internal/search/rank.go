package search

import (
	"math"
	"slices"
	"sync"
)

// Part is the documents of a segment that can be found.
type Part struct {
	Segment *Segment
	Shown   []bool
}

// Corpus is what one searcher can find. What is not shown has no effect on any order. Its
// documents are numbered through its parts, those that are not shown included.
type Corpus struct {
	parts       []Part
	size, shown int
	length      float32 // on average
}

// NewCorpus takes the parts over.
func NewCorpus(parts []Part) *Corpus {
	c, total := &Corpus{parts: parts}, 0.0
	for _, p := range parts {
		c.size += len(p.Shown)
		for i, shown := range p.Shown {
			if shown {
				c.shown, total = c.shown+1, total+float64(p.Segment.lengths[i])
			}
		}
	}
	c.length = float32(max(total/float64(max(c.shown, 1)), 1))
	return c
}

const (
	// The parameters of BM25.
	saturation, lengthEffect = 2, 0.4
	// How much two words in a row count, and a piece of a word that no document has, where a word counts 1.
	pairWeight, pieceWeight = 0.3, 0.2
	// maxSentences is how many are searched by themselves, and bestOfSentence how many documents each can put forward.
	maxSentences, bestOfSentence = 16, 10
	// Each of those counts for decay times the one before it, down to the fourth. The whole request counts for wholeWeight.
	decay, wholeWeight = 0.8, 0.5
)

// query is the work of one search.
type query struct {
	*Corpus
	matches       map[term]span // of scored
	scored        []posting     // whose counts are scores
	whole, scores []float32
}

var queries = sync.Pool{New: func() any { return &query{matches: map[term]span{}} }}

// match returns what a term adds to the score of each document that has it.
func (q *query) match(t term) []posting {
	if s, known := q.matches[t]; known {
		return q.scored[s.from:s.to]
	}
	from, base := len(q.scored), int32(0)
	for _, p := range q.parts {
		for _, one := range p.Segment.find(t) {
			if p.Shown[one.document] {
				damping := saturation * (1 - lengthEffect + lengthEffect*p.Segment.lengths[one.document]/q.length)
				q.scored = append(q.scored, posting{base + one.document, one.count / (one.count + damping)})
			}
		}
		base += int32(len(p.Shown))
	}
	found := q.scored[from:]
	rarity := float32(math.Log(1 + (float64(q.shown-len(found))+0.5)/(float64(len(found))+0.5)))
	for i := range found {
		found[i].count *= rarity
	}
	q.matches[t] = span{int32(from), int32(len(q.scored))}
	return found
}

// score gives each document its score for a text, in which a term counts once.
func (q *query) score(known lexicon, text string, scores []float32) {
	clear(scores)
	seen := map[term]bool{0: true}
	add := func(t term, weight float32) {
		if !seen[t] {
			seen[t] = true
			for _, p := range q.match(t) {
				scores[p.document] += weight * p.count
			}
		}
	}
	for w, pair := range known.read(text) {
		if add(pair, pairWeight); w == nil {
			continue
		}
		if add(w.stem, 1); len(q.match(w.stem)) == 0 {
			for _, piece := range w.pieces {
				add(piece, pieceWeight)
			}
		}
	}
}

// best returns the documents with the highest scores above 0. Of equal ones the earlier comes first.
func best(scores []float32, limit int) (top []int) {
	least := float32(0)
	for i, score := range scores {
		if score > least {
			at := len(top)
			for at > 0 && scores[top[at-1]] < score {
				at--
			}
			if top = slices.Insert(top, at, i); len(top) >= limit {
				top, least = top[:limit], scores[top[limit-1]]
			}
		}
	}
	return top
}

// Search returns the numbers of up to limit documents, best first. A request may ask for several
// things, so what is best for one of its sentences comes before what is only good for the whole.
func (c *Corpus) Search(request string, limit int) []int {
	q := queries.Get().(*query)
	defer func() {
		clear(q.matches)
		q.Corpus, q.scored = nil, q.scored[:0]
		queries.Put(q)
	}()
	q.Corpus, q.whole, q.scores = c, slices.Grow(q.whole[:0], c.size)[:c.size], slices.Grow(q.scores[:0], c.size)[:c.size]
	known, parts := lexicon{}, sentences(request)
	q.score(known, request, q.whole)
	top := best(q.whole, limit)
	if len(parts) <= 1 || top == nil {
		return top
	}
	// A sentence whose best match is weak is likely to ask for nothing, and counts for less.
	forward, strongest := map[int]float32{}, float32(0)
	for _, part := range parts[:min(len(parts), maxSentences)] {
		q.score(known, part, q.scores)
		found := best(q.scores, bestOfSentence)
		for rank, i := range found {
			first := float32(math.Sqrt(float64(q.scores[found[0]])))
			forward[i], strongest = max(forward[i], q.scores[i]/first*float32(math.Pow(decay, float64(min(rank, 3))))), max(strongest, first)
		}
	}
	scale := q.whole[top[0]] / wholeWeight
	for i, score := range forward {
		q.whole[i] += scale * score / strongest
	}
	return best(q.whole, limit)
}
