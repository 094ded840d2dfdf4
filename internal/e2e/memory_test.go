package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
)

func TestTheMemoryExample(t *testing.T) {
	t.Parallel()
	d := example(t, "memory").launch().started()
	ada, again, bo := d.connect(legacy, "ada"), d.connect(legacy, "ada"), d.connect(modern, "bo")
	for _, server := range []string{"notes", "scratch"} {
		ada.call(server+"__save", args("name", "tea", "text", "black")).ok()
		ada.call(server+"__save", args("name", "tea", "text", "green\x00")).ok()
		ada.call(server+"__save", args("name", "cake", "text", "")).ok()
		equal(t, "the notes", ada.call(server+"__read", "{}").text(), "## cake\n\n\n\n## tea\n\ngreen\x00")
		bo.call(server+"__read", args("name", "tea")).toolError("no note")
		bo.call(server+"__delete", args("name", "tea")).toolError("no note")
		contains(t, bo.read(server+"+session://memory").ok(), `"text":""`)
	}
	again.call("scratch__read", args("name", "tea")).toolError("no note")
	ada.call("scratch__save", args("name", "big", "text", strings.Repeat("x", 64<<10))).toolError("maxBytes")
	d.stop()
	ada = d.launch().started().connect(modern, "ada")
	equal(t, "the note after a restart", ada.call("notes__read", args("query", "GREEN tea")).text(), "## tea\n\ngreen\x00")
	contains(t, ada.read("notes+session://memory").ok(), "green")
}

func TestNotesAreTheSameOnEveryReplica(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "mcpServers: {m: {memory: {maxNotes: 10}, isolation: session}}")
	c := f.connect(legacy, "ada")
	var saving sync.WaitGroup
	for i := range 30 {
		saving.Go(func() { c.call("m__save", args("name", fmt.Sprint(i), "text", "x")) })
	}
	saving.Wait()
	var outcomes []string
	for _, r := range f.awaitRecords(30, "--method", "tools/call") {
		outcomes = append(outcomes, r.Outcome)
	}
	equal(t, "how many were saved, and how many refused", []int{count(outcomes, "ok"), count(outcomes, "limited")}, []int{10, 20})
	for _, replica := range f.replicas {
		equal(t, "the number of notes", strings.Count(c.at(replica).call("m__read", "{}").text(), "##"), 10)
	}
	c.begin(http.MethodDelete, "").rest()
	db := shop{root: must(sql.Open("pgx", f.postgres.URL))}
	defer db.root.Close()
	eventually(t, "the notes to end with their session", func() bool { return db.number("SELECT count(*) FROM memory_notes") == 0 })
}
