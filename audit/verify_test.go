package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/property"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// sample is a closed journal and an open one, in many blocks. A record begins each 10 s from epoch.
type sample struct {
	*Store
	dir  string
	logs [2]*Log
	ids  []ID
}

const sampleSize = 120

func newSample(t *testing.T, open func(string) *Store) *sample {
	s := &sample{dir: t.TempDir()}
	s.Store = open(s.dir)
	s.logs = [2]*Log{openLog(s.Store, s.dir), openLog(s.Store, s.dir)}
	for i := range sampleSize {
		log := s.logs[i/30%2]
		call := Call{
			Time: epoch.Add(time.Duration(i) * 10 * time.Second), Subject: fmt.Sprint("user", i%3), Email: "A@example.com", Client: "client 1.0",
			Method: wire.CallTool, Server: "shop", Name: fmt.Sprint("tool", i%4), Arguments: fmt.Appendf(nil, `{"order":"Nº \"%d\""}`, i),
		}
		if i%10 == 9 {
			call = Call{Time: call.Time, Subject: call.Subject, Method: wire.ListTools, Routine: true}
		}
		id := must(log.Begin(call))
		if s.ids = append(s.ids, id); i%5 == 4 { // so that this one's outcome comes in a later batch
			check(s.CatchUp(t.Context(), s.dir, testSecret))
		}
		if i != sampleSize-2 {
			check(log.Finish(id, End{Outcome: []wire.Outcome{wire.OutcomeOK, wire.OutcomeDenied}[i%7/6], DurationMs: float64(i + 1)}))
		}
	}
	check(s.logs[0].Close(t.Context()))
	// The other stays as that of a running gateway is, but ships no more.
	s.logs[1].stop()
	s.logs[1].background.Wait()
	check(s.CatchUp(t.Context(), s.dir, testSecret))
	t.Cleanup(func() { _ = s.logs[1].journal.close() })
	return s
}

var auditTables = []string{"audit_journals", "audit_blocks", "audit_index", "audit_late", "audit_counts", "audit_cuts"}

// keep returns what puts the tables back as they are now.
func (s *sample) keep() (restore func()) {
	var back string
	for _, table := range auditTables {
		s.exec("CREATE TABLE kept_" + table + " AS SELECT * FROM " + table)
		back += "DELETE FROM " + table + "; INSERT INTO " + table + " SELECT * FROM kept_" + table + ";"
	}
	return func() { s.exec(back) }
}

func (s *sample) exec(statement string, args ...any) {
	must(s.db.ExecContext(context.Background(), statement, args...))
}

// rewrite changes the lines of the block that has an entry. edit gets its place there.
func (s *sample) rewrite(id ID, edit func(lines [][]byte, i int) [][]byte) {
	stored := must(collect(context.Background(), s.db, scanBlock, blocksUpTo, id.Journal, id.Seq, 1))[0]
	var b openBlock
	check(b.unpack(id.Journal, stored))
	s.exec(`UPDATE audit_blocks SET entries = $1 WHERE journal = $2 AND first_seq = $3`,
		compressor().EncodeAll(bytes.Join(edit(b.lines, int(id.Seq-stored.first)), nil), nil), id.Journal, stored.first)
}

func (s *sample) checkpoints() (all []Checkpoint) {
	var text string
	for _, log := range s.logs {
		h, _, err := s.shipped(context.Background(), log.shipper.id)
		check(err)
		text += `{"msg":"audit checkpoint","checkpoint":"` + newCheckpoint(testSecret.Key(seal.Checkpoints), log.shipper.id, h).String() + "\"}\r\n"
	}
	return must(ReadCheckpoints(strings.NewReader(text)))
}

func TestTamperingIsNamed(t *testing.T) { eachDatabase(t, tamperingIsNamed) }

func tamperingIsNamed(t *testing.T, open func(string) *Store) {
	s := newSample(t, open)
	restore, checkpoints := s.keep(), s.checkpoints()
	if v := intact(t, s.Store); v.Records != sampleSize || v.Open != 1 || faultOf(s.Store, testSecret, checkpoints...) != "" {
		t.Fatalf("the sample: %+v", v)
	}
	id, late, live := s.ids[41], s.ids[44], s.ids[41].Journal
	at := func(i int) int64 { return epoch.Add(time.Duration(i) * 10 * time.Second).UnixMicro() }
	replace := func(of ID, old, other string) func() {
		return func() {
			s.rewrite(of, func(l [][]byte, i int) [][]byte {
				return slices.Replace(l, i, i+1, bytes.Replace(l[i], []byte(old), []byte(other), 1))
			})
		}
	}
	sql := func(statement string, args ...any) func() { return func() { s.exec(statement, args...) } }
	denied, user := term{FieldOutcome, "denied"}.key(), term{FieldSubject, "user2"}.key()
	lastBlock := must(collect(t.Context(), s.db, scanBlock, blocksUpTo, live, 1<<40, 1))[0].first
	for name, c := range map[string]struct {
		tamper func()
		names  any
	}{
		"a subject changed":    {replace(id, "user2", "user1"), id},
		"an argument changed":  {replace(id, "41", "14"), id},
		"an outcome changed":   {replace(ID{id.Journal, id.Seq + 1}, "denied", "ok"), id},
		"a record removed":     {func() { s.rewrite(id, func(l [][]byte, i int) [][]byte { return slices.Delete(l, i, i+2) }) }, id},
		"a record inserted":    {func() { s.rewrite(id, func(l [][]byte, i int) [][]byte { return slices.Insert(l, i, l[i-2], l[i-1]) }) }, id},
		"two entries swapped":  {func() { s.rewrite(id, func(l [][]byte, i int) [][]byte { l[i], l[i+1] = l[i+1], l[i]; return l }) }, id},
		"a block removed":      {sql(`DELETE FROM audit_blocks WHERE journal = $1 AND first_seq = $2`, live, late.Seq+1), ID{live, late.Seq + 1}},
		"the last one removed": {sql(`DELETE FROM audit_blocks WHERE journal = $1 AND first_seq = $2`, live, lastBlock), ID{live, lastBlock}},
		"a journal removed": {sql(`DELETE FROM audit_blocks WHERE journal = ` + fmt.Sprint(int64(s.ids[0].Journal)) +
			`; DELETE FROM audit_journals WHERE id = ` + fmt.Sprint(int64(s.ids[0].Journal))), s.ids[0].Journal},
		"hidden from a filter":       {sql(`DELETE FROM audit_index WHERE key = $1 AND newest = $2`, denied, at(41)), id},
		"hidden from all":            {sql(`DELETE FROM audit_index WHERE newest = $1`, at(41)), id},
		"given to another user":      {sql(`UPDATE audit_index SET key = $1 WHERE key = $2 AND newest = $3`, term{FieldSubject, "x"}.key(), user, at(41)), id},
		"moved in time":              {sql(`UPDATE audit_index SET newest = $1 WHERE newest = $2`, at(3)+1, at(41)), id},
		"listed twice":               {sql(`INSERT INTO audit_index SELECT key, newest + 1, journal, seq, postings FROM audit_index WHERE newest = $1`, at(41)), id},
		"shown as running":           {sql(`UPDATE audit_late SET end_seq = 0 WHERE journal = $1 AND seq = $2`, live, late.Seq), late},
		"its late outcome forgotten": {sql(`DELETE FROM audit_late WHERE journal = $1 AND seq = $2`, live, late.Seq), late},
		"a count without records":    {sql(`INSERT INTO audit_counts VALUES ($1, $2, 0, 'invented', 0, 0)`, at(0)/minute, live), "in the hour from 2027-01-01T00:00:00Z"},
		"a count lowered":            {sql(`DELETE FROM audit_counts WHERE outcome = 'denied'`), "in the hour from 2027-01-01T00:00:00Z"},
		"retention pretended":        {sql(`INSERT INTO audit_cuts VALUES ($1, 0, '', '', '', $2, 'a.b')`, live, at(50)), ID{live, 1}},
	} {
		c.tamper()
		if fault := faultOf(s.Store, testSecret); !regexp.MustCompile(fmt.Sprint(c.names) + `\b`).MatchString(fault) {
			t.Errorf("%s: want %v in %q", name, c.names, fault)
		}
		restore()
	}

	// A copy from earlier is a log without a fault of its own.
	must(s.logs[1].Record(Call{Time: epoch}, End{Outcome: wire.OutcomeOK}))
	check(s.CatchUp(t.Context(), s.dir, testSecret))
	later := s.checkpoints()
	restore()
	intact(t, s.Store)
	if fault := faultOf(s.Store, testSecret, later...); !strings.Contains(fault, ID{live, later[1].head.seq}.String()+": it is missing") {
		t.Errorf("a cut tail: %q", fault)
	}
	for _, table := range auditTables {
		s.exec("DELETE FROM "+table+" WHERE "+map[bool]string{true: "id", false: "journal"}[table == "audit_journals"]+" = $1", live)
	}
	intact(t, s.Store)
	if fault := faultOf(s.Store, testSecret, checkpoints...); !strings.Contains(fault, "the journal "+live.String()+" is missing") {
		t.Errorf("a removed replica: %q", fault)
	}
	restore()
	forged := later[1]
	forged.head.seq += 5
	if v := must(s.Verify(t.Context(), testSecret, append(checkpoints, forged), nil)); v.Faults != nil || v.Unsigned != 1 {
		t.Errorf("a forged checkpoint: %+v", v)
	}
	other := newCheckpoint(testSecret.Key(seal.Checkpoints), live, head{id.Seq, [macLength]byte(bytes.Repeat([]byte("0"), macLength))})
	if fault := faultOf(s.Store, testSecret, other); !strings.Contains(fault, id.String()+", or one since") {
		t.Errorf("a chain that was signed anew: %q", fault)
	}
}

// Whichever number of whichever row is changed, verify says so.
func TestNoStoredNumberCanChangeUnnoticed(t *testing.T) {
	s := newSample(t, func(dir string) *Store { return openStore(t, "", dir) })
	must(s.prune(30))
	restore := s.keep()
	columns := map[string][]string{
		"audit_journals": {"id", "last_seq"}, "audit_blocks": {"journal", "first_seq"}, "audit_index": {"key", "newest", "journal", "seq"},
		"audit_late": {"journal", "seq", "began", "end_seq", "kind"}, "audit_counts": {"minute", "journal", "kind", "bucket", "count"},
		"audit_cuts": {"journal", "seq", "horizon"},
	}
	horizon := must(horizonOf(t.Context(), s.db))
	shown := map[string]string{"audit_index": fmt.Sprint("newest > ", horizon+minute), "audit_counts": fmt.Sprint("minute > ", horizon/minute+4)}
	property.CheckTimes(t, 60, func(t *rapid.T) {
		defer restore()
		table := rapid.SampledFrom(auditTables).Draw(t, "table")
		list, where := strings.Join(columns[table], ", "), cmp.Or(shown[table], "true")
		rows := must(collect(context.Background(), s.db, scanOne[int], "SELECT count(*) FROM "+table+" WHERE "+where))[0]
		column := rapid.SampledFrom(columns[table]).Draw(t, "column")
		_, err := s.db.ExecContext(context.Background(), fmt.Sprintf("UPDATE %s SET %s = %[2]s + %d WHERE (%s) IN (SELECT %[4]s FROM %[1]s WHERE %[5]s LIMIT 1 OFFSET %d)",
			table, column, rapid.SampledFrom([]int{-3, -1, 1, 2, 1000}).Draw(t, "by"), list, where, rapid.IntRange(0, 1000).Draw(t, "row")%rows))
		if err == nil && faultOf(s.Store, testSecret) == "" {
			t.Fatalf("a change of %s.%s is not noticed", table, column)
		}
	})
}

// prune removes what began before the record with this number.
func (s *sample) prune(before int, sinks ...string) (int64, error) {
	p := &pruner{Store: s.Store, keys: newKeyring(testSecret), horizon: epoch.Add(time.Duration(before) * 10 * time.Second).UnixMicro(), sinks: sinks}
	err := p.run(context.Background())
	return p.records, err
}

func TestRetentionLeavesTheChainVerifiable(t *testing.T) {
	eachDatabase(t, retentionLeavesTheChainVerifiable)
}

func retentionLeavesTheChainVerifiable(t *testing.T, open func(string) *Store) {
	s := newSample(t, open)
	restore, checkpoints := s.keep(), s.checkpoints()
	if removed := must(s.prune(50, "otlp")); removed != 0 {
		t.Errorf("%d records are removed that a sink does not have", removed)
	}
	for _, before := range []int{12, 50, 51, 97} {
		must(s.prune(before))
		records := query(s.Store, Filter{})
		if v := intact(t, s.Store); int(v.Records) != len(records) || len(records) < sampleSize-before || len(records) > sampleSize-before+5 || faultOf(s.Store, testSecret, checkpoints...) != "" {
			t.Errorf("before %d: %d records are shown, and verify has %+v", before, len(records), v)
		}
	}
	if _, err := s.Page(t.Context(), Filter{ID: s.ids[3].String()}, 1); wire.AsError(err).Code != wire.CodeResourceNotFound {
		t.Errorf("a removed record: %v", err)
	}
	// The outcome of a call comes after retention has taken the call.
	must(s.prune(1 << 28))
	check(s.logs[1].Finish(s.ids[sampleSize-2], End{Outcome: wire.OutcomeOK}))
	check(s.CatchUp(t.Context(), s.dir, testSecret))
	must(s.prune(1 << 28))
	intact(t, s.Store)
	for _, table := range auditTables[1:5] {
		if left := must(collect(t.Context(), s.db, scanOne[int], "SELECT count(*) FROM "+table))[0]; left != 0 {
			t.Errorf("%s has %d rows left", table, left)
		}
	}
	// That was by a clock far ahead, which hides nothing that comes later.
	must(s.logs[1].Record(Call{Time: time.Now()}, End{Outcome: wire.OutcomeOK}))
	check(s.CatchUp(t.Context(), s.dir, testSecret))
	if n := len(query(s.Store, Filter{})); n != 1 {
		t.Errorf("%d records are shown of the one that came later", n)
	}
	must(s.prune(1 << 28))
	// Once its records are gone, an old secret is not needed.
	rotated := seal.Secrets{Current: "the secret that follows that of the tests", Previous: []string{testSecret.Current}}
	check((&pruner{Store: s.Store, keys: newKeyring(rotated)}).signAnew(t.Context()))
	if fault := faultOf(s.Store, seal.Secrets{Current: rotated.Current}); fault != "" {
		t.Error(fault)
	}

	restore()
	s.rewrite(s.ids[11], func(l [][]byte, i int) [][]byte { return slices.Delete(l, i, i+1) })
	if _, err := s.prune(50); !strings.Contains(fmt.Sprint(err), s.ids[11].String()) || !strings.Contains(faultOf(s.Store, testSecret), s.ids[11].String()) {
		t.Errorf("retention has taken the evidence: %v", err)
	}
}

func TestAnOldSecretCannotContinueANewJournal(t *testing.T) {
	dir := t.TempDir()
	store := openStore(t, "", dir)
	rotated := seal.Secrets{Current: "the secret that follows that of the tests", Revoked: []string{testSecret.Current}}
	log := must(Open(store, Options{Audit: config.Defaults().Audit, DataDir: dir, Secrets: rotated}))
	log.journal.mu.Lock()
	log.journal.signer = newSigner(testSecret.Key(seal.AuditChain))
	log.journal.mu.Unlock()
	id := must(log.Record(Call{Time: epoch}, End{Outcome: wire.OutcomeOK}))
	check(log.Close(t.Context()))
	if fault := faultOf(store, rotated); !strings.Contains(fault, id.String()+": it is signed with another key") {
		t.Errorf("got %q", fault)
	}
}

func TestANumberStoredAsBytesIsNoticed(t *testing.T) {
	s := newSample(t, func(dir string) *Store { return openStore(t, "", dir) })
	restore := s.keep()
	for _, column := range []string{"index.key", "index.newest", "counts.minute", "counts.kind", "late.seq", "blocks.first_seq", "blocks.journal"} {
		table, name, _ := strings.Cut("audit_"+column, ".")
		s.exec(fmt.Sprintf("UPDATE %s SET %s = CAST(%[2]s AS BLOB) WHERE %[2]s = (SELECT max(%[2]s) FROM %[1]s)", table, name))
		if faultOf(s.Store, testSecret) == "" {
			t.Errorf("that of %s is not", column)
		}
		restore()
	}
}

func TestARevokedSecretSignsNoCut(t *testing.T) {
	s := newSample(t, func(dir string) *Store { return openStore(t, "", dir) })
	must(s.prune(50))
	revoked := seal.Secrets{Current: "the secret that follows that of the tests", Revoked: []string{testSecret.Current}}
	check((&pruner{Store: s.Store, keys: newKeyring(revoked)}).signAnew(t.Context()))
	if fault := faultOf(s.Store, revoked); !strings.Contains(fault, "A revoked one does not count") {
		t.Errorf("got %q", fault)
	}
}
