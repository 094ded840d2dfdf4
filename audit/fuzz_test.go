package audit

import (
	"net/url"
	"testing"
)

// FuzzStored covers what is read from a journal, from the index and from a query. Any of them may have been tampered with.
func FuzzStored(f *testing.F) {
	f.Add([]byte(`{"v":1,"seq":5,"key":"k","call":{"time":"2027-01-02T00:00:00Z","method":"tools/call","arguments":{"a":1}},"end":{"outcome":"ok"},"mac":"00000000000000000000000000000000"}` + "\n"))
	f.Add([]byte("subject=a&since=2h&until=2027-01-02&outcome=ok,denied&limit=5&q=%22&cursor=1.2.3"))
	f.Add([]byte{2, 4, 6, 1, 0, 200, 3})
	f.Fuzz(func(t *testing.T, text []byte) {
		seqOf(text)
		if e, err := parseEntry(text); err == nil {
			if newBatch(1, 0).add(text, e); e.Call != nil && newRecord(ID{1, e.Seq}, e, e) == nil {
				t.Fatal("an entry with a call has no record")
			}
		}
		if postings, _ := (&indexRow{postings: text}).unpack(nil); len(postings) > len(text)+1 {
			t.Fatalf("%d bytes stand for %d postings", len(text), len(postings))
		}
		if p, err := parseCursor(string(text)); err == nil && p != nil {
			if again, err := parseCursor(p.cursor()); err != nil || *again != *p {
				t.Fatalf("the cursor %q is written as %q", text, p.cursor())
			}
		}
		query, _ := url.ParseQuery(string(text))
		if filter, err := ParseFilter(query); err == nil {
			filter.terms()
			filter.matcher().mayMatch(text)
		}
	})
}
