package e2e

import (
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

type logLine struct {
	Level, Msg, Server, Outcome, Record string
	Trace                               string `json:"trace_id"`
}

func TestEachLineIsJSONAndAFailureHasItsTrace(t *testing.T) {
	t.Parallel()
	servers := "mcpServers: {a: {" + child(puppet.Options{}) + "}}\nroles: {r: {allow: [{servers: [a], tools: [rnu]}]}}\n"
	d := configure(t, "log: {format: json}\n%s", servers)
	d.launch().ready().awaitOutput("rnu")
	c, failed, quiet, told := d.connect(modern, "u"), newTrace(), newTrace(), newTrace()
	c.call("a__run", "{}", quiet.meta()).ok()
	c.call("a__run", puppet.Script{Say: "hunter22", Exit: 3}, failed.meta()).toolError("outcome unknown")
	d.rewrite(1, "log: {format: json, level: debug}\n"+servers)
	c.call("line\nbreak", `{"say":"hunter22"}`, told.meta())
	d.stop()

	byTrace := map[string]logLine{}
	for text := range strings.Lines(d.output.String()) {
		line := decode[logLine](t, []byte(text))
		byTrace[line.Trace] = line
	}
	equal(t, "the line of a failure", byTrace[failed.Trace], logLine{"WARN", "a request has failed", "a", "unknown", d.lastRecord("--trace", failed.Trace).ID, failed.Trace})
	equal(t, "the levels of the others", []string{byTrace[quiet.Trace].Level, byTrace[told.Trace].Level}, []string{"", "DEBUG"})
	lacks(t, d.output.String(), "hunter22")
}

func TestCheckpointsAreLoggedAtAnyLevel(t *testing.T) {
	each(t, []string{"auto", "text"}, func(t *testing.T, format string) {
		d := configure(t, "log: {format: %s, level: error}", format).launch().ready()
		d.connect(legacy, "u")
		d.stop()
		contains(t, d.output.String(), map[string]string{"auto": `"msg":"audit checkpoint"`, "text": "INFO audit checkpoint"}[format])
		lacks(t, d.output.String(), "stopped")
	})
}
