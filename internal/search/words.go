package search

import (
	"hash/maphash"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// unspaced has the scripts in which spaces do not part words, or a word runs on into its endings.
var unspaced = []*unicode.RangeTable{unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar}

func isUnspaced(r rune) bool { return r >= 0xe00 && (unicode.In(r, unspaced...) || r == 'ー') }

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// withoutAccents also gives each letter its usual form, as for one of full width.
func withoutAccents(text string) string {
	if isASCII(text) {
		return text
	}
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if 0x300 <= r && r <= 0x36f {
			return -1
		}
		return r
	}, norm.NFKD.String(text)))
}

// words yields those of a text, and those within a name such as getHTTPStatus. In a script
// with no spaces, each two characters that follow each other count as one.
func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		text := withoutAccents(text)
		for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) }) {
			if !strings.ContainsFunc(run[1:], func(r rune) bool { return r >= utf8.RuneSelf || 'A' <= r && r <= 'Z' }) { // as most are
				if !yield(run) {
					return
				}
				continue
			}
			letters, start := []rune(run), 0
			for i := 1; i <= len(letters); i++ {
				if i < len(letters) && !startsWord(letters, i) {
					continue
				}
				word := letters[start:i]
				for start = i; isUnspaced(word[0]) && len(word) > 2; word = word[1:] {
					if !yield(string(word[:2])) {
						return
					}
				}
				if !yield(string(word)) {
					return
				}
			}
		}
	}
}

func startsWord(letters []rune, i int) bool {
	before, r := letters[i-1], letters[i]
	lowerFollows := i+2 < len(letters) && unicode.IsLower(letters[i+1]) && unicode.IsLower(letters[i+2]) // and not only the s of URLs
	return isUnspaced(before) != isUnspaced(r) || unicode.IsUpper(r) && (unicode.IsLower(before) || lowerFollows)
}

// term is the hash of a word's stem, of two that follow each other, or of a piece of one.
type term uint64

var seed = maphash.MakeSeed()

// word is what is known of one, whatever its place.
type word struct {
	stem   term
	pieces []term // by which it is found if it is misspelt, a part of a compound, or has an ending that is not English
	filler bool   // it says nothing of a subject
	// particle says that it is a filler which changes the word before it, as in "turn off".
	particle bool
	uses     int // in the field that is being indexed
}

// politeness has what English wraps a request in, beyond Snowball's stop words.
var politeness = setOf("please kindly would could may might must shall let us also want need like help tell give hello hi hey thanks thank ll ve re")

var particles = setOf("on off up down in out")

func setOf(list string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

const pieceLength, longestWord = 4, 40

func analyze(text string) *word {
	stem := strings.ToLower(text)
	if !isASCII(stem) {
		stem = cases.Fold().String(stem)
	}
	letters := []rune("^" + stem + "$")
	w := &word{filler: len(stem) < 2 || english.IsStopWord(stem) || politeness[stem], particle: particles[stem]}
	if isASCII(stem) && !w.filler && len(stem) <= longestWord {
		stem = english.Stem(stem, true)
	}
	w.stem = term(maphash.String(seed, stem))
	length := pieceLength
	if isUnspaced(letters[1]) {
		letters, length = letters[1:len(letters)-1], 1
	}
	for i := 0; i+length <= len(letters) && !w.filler && !unicode.IsDigit(letters[min(1, len(letters)-1)]) && len(letters) <= longestWord; i++ {
		w.pieces = append(w.pieces, ^term(maphash.String(seed, string(letters[i:i+length]))))
	}
	return w
}

// lexicon keeps the words that it has analyzed.
type lexicon map[string]*word

// read yields each word of a text but its fillers, with the term for it and the word before, in either
// order. That is 0 for the first. A particle after a word comes as nil, with its own term in that place.
func (l lexicon) read(text string) iter.Seq2[*word, term] {
	return func(yield func(*word, term) bool) {
		var before *word
		for text := range words(text) {
			w := l[text]
			if w == nil {
				w = analyze(text)
				l[text] = w
			}
			var pair term
			if before != nil {
				pair = before.stem + w.stem
			}
			switch {
			case !w.filler:
				if before = w; !yield(w, pair) {
					return
				}
			case w.particle && before != nil:
				if !yield(nil, w.stem) {
					return
				}
			}
		}
	}
}

// sentences parts a text where one ends.
func sentences(text string) (all []string) {
	start, ended := 0, false
	for i, r := range text {
		if r == '\n' || ended && unicode.IsSpace(r) || r > unicode.MaxASCII && unicode.Is(unicode.Sentence_Terminal, r) {
			all, start = append(all, text[start:i]), i
		}
		ended = r == ';' || unicode.Is(unicode.Sentence_Terminal, r) || ended && unicode.In(r, unicode.Quotation_Mark, unicode.Pe)
	}
	return slices.DeleteFunc(append(all, text[start:]), func(s string) bool { return !strings.ContainsFunc(s, unicode.IsLetter) })
}
