package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/property"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

var testSecret = seal.Secrets{Current: "a secret that is used in tests and nowhere else"}

var epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func openStore(t testing.TB, url, dir string) *Store {
	db := must(database.Open(url, dir))
	t.Cleanup(func() { _ = db.Close() })
	must(db.Prepare(t.Context()))
	return NewStore(db)
}

// eachDatabase runs a test on SQLite and on PostgreSQL. open returns an empty store for a data folder.
func eachDatabase(t *testing.T, test func(t *testing.T, open func(dir string) *Store)) {
	t.Run("SQLite", func(t *testing.T) { test(t, func(dir string) *Store { return openStore(t, "", dir) }) })
	t.Run("PostgreSQL", func(t *testing.T) {
		server := backing.StartPostgres(t)
		test(t, func(dir string) *Store { return openStore(t, server.NewDatabase(), dir) })
	})
}

func openLog(store *Store, dir string) *Log {
	return must(Open(store, Options{Audit: config.Defaults().Audit, DataDir: dir, Secrets: testSecret, Replica: "test"}))
}

func intact(t testing.TB, store *Store) Verified {
	t.Helper()
	v := must(store.Verify(t.Context(), testSecret, nil, nil))
	for _, fault := range v.Faults {
		t.Error(fault)
	}
	return v
}

// faultOf returns the first, if there is any.
func faultOf(store *Store, secrets seal.Secrets, checkpoints ...Checkpoint) string {
	if faults := must(store.Verify(context.Background(), secrets, checkpoints, nil)).Faults; faults != nil {
		return faults[0].Message
	}
	return ""
}

func query(store *Store, f Filter) (all []*Record) {
	for r, err := range store.Records(context.Background(), f) {
		all = append(all, must(r, err))
	}
	return all
}

// TestQueriesAgreeWithAPlainFilter writes two journals side by side, with times out
// of order and outcomes that come batches after their calls.
func TestQueriesAgreeWithAPlainFilter(t *testing.T) { eachDatabase(t, queriesAgreeWithAPlainFilter) }

func queriesAgreeWithAPlainFilter(t *testing.T, open func(string) *Store) {
	dir := t.TempDir()
	store := open(dir)
	logs, subjects := []*Log{openLog(store, dir), openLog(store, dir)}, []string{"a", "b", "c"}
	var written []*Record
	var finish []func()
	for i := range 1500 {
		log := logs[i%7%2]
		r := &Record{Time: epoch.Add(time.Duration(i*7919%1500) * 40 * time.Millisecond), Subject: subjects[i%3], Name: fmt.Sprint("t", i%5)}
		id := must(log.Begin(r.Call))
		r.ID, r.Outcome = id.String(), wire.OutcomeRunning
		if written = append(written, r); i%11 != 0 {
			r.Outcome = []wire.Outcome{wire.OutcomeOK, wire.OutcomeDenied}[i%13%2]
			finish = append(finish, func() { check(log.Finish(id, End{Outcome: r.Outcome})) })
		}
		if i%200 == 0 {
			check(store.CatchUp(t.Context(), dir, testSecret))
		}
		for ; len(finish) > 20 || len(finish) > 0 && i == 1499; finish = finish[1:] {
			finish[0]()
		}
	}
	check(store.CatchUp(t.Context(), dir, testSecret))
	slices.SortFunc(written, func(a, b *Record) int { return a.Time.Compare(b.Time) })

	property.Check(t, func(t *rapid.T) {
		since := epoch.Add(time.Duration(rapid.IntRange(-50, 1500).Draw(t, "since")) * 40 * time.Millisecond)
		f := Filter{NewestFirst: rapid.Bool().Draw(t, "newest first"), Since: since, Until: since.Add(4 * time.Second), Equal: map[Field]string{
			FieldSubject: rapid.SampledFrom([]string{"", "a", "nobody"}).Draw(t, "subject"),
			FieldName:    rapid.SampledFrom([]string{"", "", "t1"}).Draw(t, "name"),
			FieldOutcome: rapid.SampledFrom([]string{"", "ok", "denied", "running"}).Draw(t, "outcome"),
		}}
		var got, want []string
		for _, r := range written {
			if cmp.Or(f.Equal[FieldSubject], r.Subject) == r.Subject && cmp.Or(f.Equal[FieldName], r.Name) == r.Name &&
				cmp.Or(f.Equal[FieldOutcome], string(r.Outcome)) == string(r.Outcome) && !r.Time.Before(f.Since) && r.Time.Before(f.Until) {
				want = append(want, r.ID+" "+string(r.Outcome))
			}
		}
		for _, r := range query(store, f) {
			got = append(got, r.ID+" "+string(r.Outcome))
		}
		if f.NewestFirst {
			slices.Reverse(got)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
	for _, log := range logs {
		check(log.Close(t.Context()))
	}
	if all, unknown := query(store, Filter{}), query(store, Filter{Equal: map[Field]string{FieldOutcome: "unknown"}}); len(all) != 1500 || len(unknown) != 137 {
		t.Errorf("there are %d records, and %d are unknown", len(all), len(unknown))
	}
	intact(t, store)
}

// restore puts the journal of testdata into a new data folder, as a killed process leaves one.
func restore(t *testing.T, open func(string) *Store, edit func(lines [][]byte) [][]byte) *Store {
	dir := t.TempDir()
	folder := filepath.Join(journalsDir(dir), "0123456789abcdef")
	check(os.MkdirAll(folder, 0o700))
	lines := slices.Collect(bytes.Lines(must(os.ReadFile("testdata/v1.jsonl"))))
	check(os.WriteFile(segmentPath(folder, 1), bytes.Join(edit(lines), nil), 0o600))
	store := open(dir)
	check(store.markDestination(folder))
	check(store.CatchUp(t.Context(), dir, testSecret))
	return store
}

// The file was written from the description in docs/audit.md, not by this package.
func TestFormat1OpensAndIsRecovered(t *testing.T) { eachDatabase(t, format1OpensAndIsRecovered) }

func format1OpensAndIsRecovered(t *testing.T, open func(string) *Store) {
	store := restore(t, open, func(lines [][]byte) [][]byte { return append(lines, []byte(`{"v":1,"seq":6,"key":"cut off`)) })
	var got []string
	for _, r := range query(store, Filter{}) {
		got = append(got, fmt.Sprint(r.ID, " ", r.Subject, " ", string(r.Arguments), " ", r.Outcome))
	}
	want := []string{`0123456789abcdef-2 u {"n":9007199254740993} ok`, "0123456789abcdef-4 v  denied", "0123456789abcdef-5 u {} unknown"}
	if verified := intact(t, store); !slices.Equal(got, want) || verified.Entries != 7 {
		t.Errorf("got %q in %d entries", got, verified.Entries)
	}
	if faultOf(store, seal.Secrets{Current: "another secret"}) == "" {
		t.Error("it verifies with another secret")
	}
}

func TestVerifyNamesTheFirstEntryThatIsWrong(t *testing.T) {
	eachDatabase(t, verifyNamesTheFirstEntryThatIsWrong)
}

func verifyNamesTheFirstEntryThatIsWrong(t *testing.T, open func(string) *Store) {
	for name, edit := range map[string]func([][]byte) [][]byte{
		"changed": func(l [][]byte) [][]byte {
			return slices.Replace(l, 3, 4, bytes.Replace(l[3], []byte("denied"), []byte("ok"), 1))
		},
		"removed":   func(l [][]byte) [][]byte { return slices.Delete(l, 3, 4) },
		"reordered": func(l [][]byte) [][]byte { return append(l[:3:3], l[4], l[3]) },
		"damaged":   func(l [][]byte) [][]byte { return slices.Replace(l, 3, 4, []byte("\x00\x00\n")) },
	} {
		if fault := faultOf(restore(t, open, edit), testSecret); !strings.Contains(fault, "0123456789abcdef-4:") {
			t.Errorf("%s: %v", name, fault)
		}
	}
}

func TestWhatTheDatabaseLosesIsShippedAgain(t *testing.T) {
	eachDatabase(t, func(t *testing.T, open func(string) *Store) {
		dir := t.TempDir()
		store := open(dir)
		log := openLog(store, dir)
		must(log.Record(Call{Time: epoch, Name: "a\x00\xff"}, End{Outcome: wire.OutcomeOK}))
		for log.Backlog().Entries > 0 {
			time.Sleep(10 * time.Millisecond)
		}
		must(store.db.ExecContext(t.Context(), "DELETE FROM audit_blocks; DELETE FROM audit_index; DELETE FROM audit_counts; DELETE FROM audit_journals"))
		must(log.Record(Call{Time: epoch}, End{Outcome: wire.OutcomeOK}))
		check(log.Close(t.Context()))
		if verified := intact(t, store); len(query(store, Filter{})) != 2 || verified.Entries != 4 {
			t.Errorf("there are %d entries", verified.Entries)
		}
	})
}

func TestReplicasMigrateTogether(t *testing.T) {
	server := backing.StartPostgres(t)
	ids := make([]string, 8)
	identify := func(url string) string {
		db := must(database.Open(url, ""))
		defer db.Close()
		return must(db.Prepare(t.Context()))
	}
	var url string
	for range 3 {
		url = server.NewDatabase()
		var starting sync.WaitGroup
		for i := range ids {
			starting.Go(func() { ids[i] = identify(url) })
		}
		if starting.Wait(); len(slices.Compact(slices.Clone(ids))) != 1 {
			t.Errorf("the ids are %v", ids)
		}
	}
	if identify(server.NewDatabase(url)) == ids[0] {
		t.Error("a copy passes for the same database")
	}
}

func TestSegmentsThatAreGatheredAreShippedWhole(t *testing.T) {
	eachDatabase(t, func(t *testing.T, open func(dir string) *Store) {
		dir := t.TempDir()
		store := open(dir)
		log := openLog(store, dir)
		const records = 3 * segmentSize / 8000
		for i := range records {
			id := must(log.Begin(Call{Time: time.Now(), Subject: strconv.Itoa(i % 7), Arguments: wire.Quote(strings.Repeat("x", 8000))}))
			if i == records/2 { // another process overtakes the batch
				_ = store.CatchUp(t.Context(), dir, testSecret)
			}
			if err := log.Finish(id, End{Outcome: wire.OutcomeOK}); err != nil {
				t.Fatal(err)
			}
		}
		for began := time.Now(); log.Backlog().Entries > 0 && time.Since(began) < time.Minute; {
			time.Sleep(10 * time.Millisecond)
		}
		if n := len(query(store, Filter{Equal: map[Field]string{FieldOutcome: "ok"}})); n != records {
			t.Errorf("%d of %d records are there once nothing waits", n, records)
		}
		intact(t, store)
		check(log.Close(t.Context()))
	})
}

func TestEntriesThatShareAWriteKeepTheirOwnNumbers(t *testing.T) {
	dir := t.TempDir()
	store := openStore(t, "", dir)
	log := openLog(store, dir)
	var group sync.WaitGroup
	ids := make([]ID, 2000)
	for i := range ids {
		group.Go(func() {
			ids[i] = must(log.Begin(Call{Time: epoch, Name: strconv.Itoa(i)}))
			runtime.Gosched()
			check(log.Finish(ids[i], End{Outcome: wire.OutcomeOK, Reason: strconv.Itoa(i)}))
		})
	}
	group.Wait()
	check(log.Close(t.Context()))
	intact(t, store)
	records := query(store, Filter{})
	for _, r := range records {
		if r.Reason != r.Name || ids[must(strconv.Atoi(r.Name))].String() != r.ID {
			t.Fatalf("the record %s of call %s has the outcome of call %s", r.ID, r.Name, r.Reason)
		}
	}
	if len(records) != len(ids) {
		t.Errorf("there are %d records of %d calls", len(records), len(ids))
	}
}
