// Package search ranks short documents for a request in plain words. It needs no model, and can blend one in.
package search

import (
	"math/bits"
	"strings"
	"sync/atomic"
)

// Document is what can be found.
type Document struct {
	Title   string
	Text    string
	Details string // count for less
}

// How much a word counts in each of those.
const titleWeight, textWeight, detailsWeight = 3, 1, 0.8

// longestField is how much of each is read.
const longestField = 4 << 10

func start(text string, length int) string {
	return strings.ToValidUTF8(text[:min(len(text), length)], "")
}

// Segment is an index of some documents. It never changes, so any number of corpora can share it.
type Segment struct {
	spans map[term]span
	// filter has a bit set for each term. It is small enough to stay in the processor's cache, and most segments lack most terms.
	filter   []uint64
	postings []posting
	lengths  []float32
	// gist returns what is embedded of a document.
	gist  func(int) string
	dense atomic.Pointer[dense]
}

func (s *Segment) place(t term) (word *uint64, bit uint64) {
	return &s.filter[uint64(t>>12)&uint64(len(s.filter)-1)], 1<<(t&63) | 1<<(t>>6&63)
}

func (s *Segment) find(t term) []posting {
	if word, bit := s.place(t); *word&bit != bit {
		return nil
	}
	span := s.spans[t]
	return s.postings[span.from:span.to]
}

type span struct{ from, to int32 }

type posting struct {
	document int32
	count    float32
}

// NewSegment indexes so many documents. It may ask for them again later.
func NewSegment(size int, document func(int) Document) *Segment {
	s := &Segment{lengths: make([]float32, size), gist: func(i int) string {
		d := document(i)
		return start(d.Title+": "+d.Text+"\n"+d.Details, longestEmbedded)
	}}
	type entry struct {
		posting
		term int32
	}
	var entries []entry
	var terms []term
	var pieced []*word
	var last, sizes []int32 // for each term, its newest entry and how many it has
	numbers, known := map[term]int32{}, lexicon{}
	for i := range int32(size) {
		add := func(t term, weight float32) {
			n, seen := numbers[t]
			if !seen {
				n = int32(len(terms))
				numbers[t], terms, last, sizes = n, append(terms, t), append(last, 0), append(sizes, 0)
			}
			if !seen || entries[last[n]].document != i {
				last[n], entries = int32(len(entries)), append(entries, entry{posting{document: i}, n})
				sizes[n]++
			}
			entries[last[n]].count += weight
		}
		field := func(text string, weight float32, withPieces bool) {
			// A word's pieces are added once, however often it comes.
			defer func() {
				for _, w := range pieced {
					for _, piece := range w.pieces {
						add(piece, weight*float32(w.uses))
					}
					w.uses = 0
				}
				pieced = pieced[:0]
			}()
			for w, pair := range known.read(start(text, longestField)) {
				if pair != 0 && (w != nil || weight == titleWeight) { // in a text a particle is only a preposition
					add(pair, weight)
				}
				if w == nil {
					continue
				}
				s.lengths[i] += weight
				if add(w.stem, weight); withPieces {
					if w.uses++; w.uses == 1 {
						pieced = append(pieced, w)
					}
				}
			}
		}
		d := document(int(i))
		field(d.Title, titleWeight, true)
		field(d.Text, textWeight, true)
		field(d.Details, detailsWeight, false)
	}
	s.spans, s.postings, s.filter = make(map[term]span, len(terms)), make([]posting, len(entries)), make([]uint64, 1<<bits.Len(uint(len(terms)/8)))
	next, from := last, int32(0)
	for n, t := range terms {
		s.spans[t], next[n] = span{from, from + sizes[n]}, from
		from += sizes[n]
		word, bit := s.place(t)
		*word |= bit
	}
	for _, e := range entries {
		s.postings[next[e.term]] = e.posting
		next[e.term]++
	}
	return s
}
