package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// recordTable is the [audit.Writer] for people.
type recordTable struct {
	table *tabwriter.Writer
	// live has rows that come one by one line up with those before.
	live bool
	rows int
}

func newRecordTable(out io.Writer, live bool) *recordTable {
	return &recordTable{table: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), live: live}
}

// recordColumns has the heading of each, how wide it is in a live table, and where it is cut.
var recordColumns = []struct {
	heading     string
	usual, most int
}{{"TIME (UTC)", 19, 19}, {"ID", 22, 40}, {"USER", 24, 40}, {"WHAT", 30, 48}, {"OUTCOME", 10, 20}, {"TOOK", 7, 12}, {"ARGUMENTS OR REASON", 0, 100}}

func (t *recordTable) row(cells ...string) error {
	for i, column := range recordColumns {
		if cells[i] = wire.Visible(cmp.Or(cells[i], "-")); len([]rune(cells[i])) > column.most {
			cells[i] = string([]rune(cells[i])[:column.most-1]) + "…"
		}
		if t.live {
			cells[i] = fmt.Sprintf("%-*s", column.usual, cells[i])
		}
	}
	_, err := fmt.Fprintln(t.table, strings.Join(cells, "\t"))
	return err
}

func (t *recordTable) Write(r *audit.Record) error {
	if t.rows++; t.rows == 1 {
		var headings []string
		for _, column := range recordColumns {
			headings = append(headings, column.heading)
		}
		_ = t.row(headings...) // the next row fails too
	} else if t.rows%10_000 == 0 { // a table is held until it is flushed
		_ = t.Flush()
	}
	detail := r.Reason
	if (r.Outcome == wire.OutcomeOK || r.Outcome == wire.OutcomeRunning || r.Outcome == wire.OutcomeToolError) && r.Arguments.Kind() == '{' {
		detail = string(r.Arguments)
	}
	return t.row(r.Time.Format(time.DateTime), r.ID, cmp.Or(r.Email, r.Subject, r.Address), what(r), string(r.Outcome), took(r), detail)
}

func (t *recordTable) Flush() error { return t.table.Flush() }

func what(r *audit.Record) string {
	target := r.Name
	if r.Server != "" {
		target = strings.TrimSuffix(r.Server+"/"+r.Name, "/")
	}
	if r.Method == wire.CallTool && target != "" {
		return target
	}
	return strings.TrimSpace(r.Method + " " + target)
}

func took(r *audit.Record) string {
	switch ms := r.DurationMs; {
	case ms == 0:
		return ""
	case ms < 10:
		return fmt.Sprintf("%.1f ms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0f ms", ms)
	}
	return fmt.Sprintf("%.1f s", r.DurationMs/1000)
}

// printRecord prints all that a record has, and a table of its call if that has others.
func printRecord(out io.Writer, r *audit.Record, call []*audit.Record) error {
	field := func(name, value string) {
		if value != "" && value != "0" {
			fmt.Fprintf(out, "%-12s%s\n", name+":", wire.Visible(value))
		}
	}
	payload := func(name string, value wire.Value, cut bool) {
		if cut {
			name += " (cut or left out)"
		}
		if value != nil && value.Kind() != 'n' || cut {
			fmt.Fprintf(out, "%s: %s\n", name, wire.Display(value))
		}
	}
	for _, pair := range [][2]string{
		{"record", r.ID}, {"time", r.Time.Format(time.RFC3339Nano)}, {"subject", r.Subject}, {"email", r.Email}, {"issuer", r.Issuer},
		{"roles", strings.Join(r.Roles, ", ")}, {"credential", r.CredentialID}, {"client", r.Client}, {"protocol", r.Protocol}, {"address", r.Address},
		{"session", r.Session}, {"profile", r.Profile}, {"trace", r.TraceID}, {"replica", r.Replica}, {"method", r.Method}, {"server", r.Server},
		{"name", r.Name}, {"outcome", string(r.Outcome)}, {"reason", r.Reason}, {"error code", strconv.Itoa(r.ErrorCode)}, {"took", took(r)},
		{"count", strconv.Itoa(r.Count)},
	} {
		field(pair[0], pair[1])
	}
	if r.ResultBytes > 0 {
		field("answer", strings.TrimSuffix(fmt.Sprintf("%d bytes, %s", r.ResultBytes, r.ResultDigest), ", "))
	}
	if r.Withheld {
		field("payloads", "withheld, since your roles lack the permission readPayloads")
	}
	payload("arguments", r.Arguments, r.ArgumentsCut)
	payload("result", r.Result, r.ResultCut)
	table := newRecordTable(out, false)
	if len(call) > 1 {
		fmt.Fprintf(out, "\nThe records of the call %s:\n", wire.Visible(r.CallID))
		for _, one := range call {
			_ = table.Write(one) // as Flush reports
		}
	}
	return table.Flush()
}
