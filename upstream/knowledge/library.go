package knowledge

import (
	"context"
	"hash/crc32"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/mcpgateway/mcp-gateway/internal/search"
)

// library is a server's documents with their index, and its prompts. It never changes.
type library struct {
	documents []*document
	byURI     map[string]*document
	// A change indexes only its own shelf again.
	shelves [32]shelf
	prompts map[string]*prompt
}

type shelf struct {
	documents []*document
	sections  []section
	index     *search.Segment
}

func newLibrary(ctx context.Context, documents []*document, before *library) (*library, error) {
	l := &library{documents: documents, byURI: make(map[string]*document, len(documents))}
	for _, d := range documents {
		s := &l.shelves[crc32.ChecksumIEEE([]byte(d.uri))%uint32(len(l.shelves))]
		l.byURI[d.uri], s.documents = d, append(s.documents, d)
	}
	var indexing errgroup.Group
	indexing.SetLimit(runtime.GOMAXPROCS(0))
	for i := range l.shelves {
		s, old := &l.shelves[i], before.shelves[i]
		for _, d := range s.documents {
			s.sections = append(s.sections, d.sections...)
		}
		if s.index = old.index; s.index == nil || !slices.EqualFunc(s.documents, old.documents, isSame) {
			sections := s.sections // and not the library, which a later one would keep in memory
			indexing.Go(func() error {
				if ctx.Err() == nil {
					s.index = search.NewSegment(len(sections), func(i int) search.Document {
						one := sections[i]
						return search.Document{Title: one.headings, Text: string(one.text[one.from:one.to]), Details: one.title + " " + one.name}
					})
				}
				return ctx.Err()
			})
		}
	}
	return l, indexing.Wait()
}

func isSame(a, b *document) bool { return a.uri == b.uri && a.version == b.version }

// find returns the best sections of the documents that may be read, and whether there is any such document.
func (l *library) find(query string, limit int, mayRead func(uri string) bool) (found []section, some bool) {
	parts := make([]search.Part, len(l.shelves))
	for i, s := range l.shelves {
		shown := make([]bool, 0, len(s.sections))
		for _, d := range s.documents {
			allowed := mayRead(d.uri)
			for some = some || allowed; len(shown) < cap(shown) && s.sections[len(shown)].document == d; {
				shown = append(shown, allowed)
			}
		}
		parts[i] = search.Part{Segment: s.index, Shown: shown}
	}
	for _, n := range search.NewCorpus(parts).Search(query, limit) {
		i := 0
		for ; n >= len(l.shelves[i].sections); i++ {
			n -= len(l.shelves[i].sections)
		}
		found = append(found, l.shelves[i].sections[n])
	}
	return found, some
}
