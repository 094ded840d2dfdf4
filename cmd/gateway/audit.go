package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/gateway/admin"
)

func auditCommand(s *source) *cobra.Command {
	r := &auditReader{source: s}
	readers := []*cobra.Command{queryCommand(r), showCommand(r), tailCommand(r), topCommand(r), exportCommand(r), verifyCommand(r)}
	for _, cmd := range readers {
		cmd.Flags().StringVar(&r.url, "url", "", "read through this gateway, as the holder of $GATEWAY_TOKEN (default $GATEWAY_URL; without either, the config's database)")
	}
	return group("audit", "Read and check the audit log, whether or not the gateway is running", append(readers, shipCommand(s), writeOffCommand(s))...)
}

// filterFlags has each flag, the parameter of the API that it gives, and which records it selects.
var filterFlags = [][3]string{
	{"subject", "subject", "of this user"},
	{"email", "email", "of the user with this address"},
	{"server", "server", "of the server with this key"},
	{"name", "name", "of this tool, prompt or resource, by its server's own name for it"},
	{"method", "method", "of this method, such as tools/call"},
	{"outcome", "outcome", "with one of these outcomes, such as denied,limited; refused and failed each stand for several"},
	{"search", "q", "with this text in their arguments, in any case"},
	{"session", "session", "of this session, by the digest that records have"},
	{"client", "client", "of this program, with or without its version"},
	{"address", "address", "from this IP address"},
	{"trace", "traceId", "of this trace"},
	{"call", "callId", "of the call with this callId"},
	{"profile", "profile", "that went to this profile"},
	{"since", "since", "from this time on: 2h, 7d, a date in UTC, or an RFC 3339 time"},
	{"until", "until", "before this time"},
}

// parameter is a flag that goes into a query.
type parameter struct {
	query url.Values
	name  string
}

func (p parameter) Set(value string) error {
	switch {
	case p.query.Has(p.name):
		return errors.New("it is given twice, and takes one value")
	case value == "": // as an unset variable gives, which would select everything
		return errors.New("it is empty")
	case p.name == "since" || p.name == "until": // each page must go by the same time
		t, err := audit.ParseTime(value)
		if value = t.UTC().Format(time.RFC3339Nano); err != nil {
			return fmt.Errorf("it %w", err)
		}
	}
	p.query.Set(p.name, value)
	return nil
}

func (parameter) String() string { return "" }

func (parameter) Type() string { return "string" }

// addFilter gives a command the flags that select records, but for some.
func addFilter(cmd *cobra.Command, without ...string) url.Values {
	query := url.Values{}
	cmd.Flags().SortFlags = false
	for _, flag := range filterFlags {
		if !slices.Contains(without, flag[0]) {
			cmd.Flags().Var(parameter{query, flag[1]}, flag[0], "only records "+flag[2])
		}
	}
	return query
}

// format is a flag with a few choices, of which the first is the default.
type format struct {
	chosen  string
	choices []string
}

const asTable = "table"

func addFormat(cmd *cobra.Command, choices ...string) *format {
	f := &format{choices[0], choices}
	cmd.Flags().Var(f, "format", strings.Join(choices, " or "))
	return f
}

func (f *format) Set(value string) error {
	if f.chosen = value; !slices.Contains(f.choices, value) {
		return errors.New("want " + strings.Join(f.choices, " or "))
	}
	return nil
}

func (f *format) String() string { return f.chosen }

func (*format) Type() string { return "string" }

// hideRoutine has a view for people leave out handshakes and lists, unless they are asked for.
func hideRoutine(query url.Values, f *format, all bool) {
	if f.chosen == asTable && !all && !query.Has("method") {
		query.Set("routine", "hide")
	}
}

const allUsage = "show handshakes, lists and looks at the admin API in the table too"

// print writes records in a format, and returns how many there were.
func (r *auditReader) print(cmd *cobra.Command, format string, all records, live bool) (n int, err error) {
	var out audit.Writer = newRecordTable(cmd.OutOrStdout(), live)
	if format != asTable {
		if out, err = audit.NewWriter(cmd.OutOrStdout(), format); err != nil {
			return 0, err
		}
	}
	// Records on a terminal show progress by themselves.
	visible := live || format != asTable && isTerminal(cmd.OutOrStdout())
	var gaps error
	for record, failed := range all {
		if err = failed; err == nil && record != nil {
			if err, n = out.Write(record), n+1; record.Unreadable {
				gaps = errors.New("some records cannot be read, and have only their ids and times: run gateway audit verify")
			}
		} else if err == nil && live {
			err = out.Flush()
		}
		if err != nil {
			break
		} else if visible {
			r.progress.putOff()
		}
		r.progress.count(n)
	}
	if r.progress.clear(); n == 0 && err != nil {
		return 0, err
	}
	return n, cmp.Or(err, out.Flush(), gaps)
}

// explainNone says what is most often behind an empty answer.
func explainNone(cmd *cobra.Command, query url.Values) {
	note := "no record matches"
	switch {
	case query.Has("name") || query.Has("server"):
		note += "; --server takes a key under mcpServers, and --name a name without its namespace"
	case strings.Contains(query.Get("subject"), "@"):
		note += "; for an email address, try --email"
	case query.Has("routine") && !query.Has("q"):
		note += "; --all shows handshakes and lists too"
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "note:", note)
}

func queryCommand(r *auditReader) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "query",
		Short: "List records, newest first",
		Example: `  gateway audit query --email dev@example.com --since 2027-01-26 --until 2027-01-27
  gateway audit query --server shop --name refund --search 4711
  gateway audit query --outcome refused --since 2h`,
		Args: cobra.NoArgs,
	}
	query, f := addFilter(cmd), addFormat(cmd, asTable, "jsonl", "csv")
	all, limit := cmd.Flags().Bool("all", false, allUsage), cmd.Flags().Uint32("limit", 50, "stop after this many records; 0 for all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		query.Set("order", "newest")
		hideRoutine(query, f, *all)
		return r.with(cmd, query, func(log auditSource) error {
			n, err := r.print(cmd, f.chosen, log.query(cmd.Context(), query, int(*limit)), false)
			if err == nil && n == 0 {
				explainNone(cmd, query)
			} else if err == nil && n == int(*limit) && !cmd.Flags().Changed("limit") {
				fmt.Fprintf(cmd.ErrOrStderr(), "note: these are the newest %d; --limit 0 shows all\n", n)
			}
			return err
		})
	}
	return cmd
}

func exportCommand(r *auditReader) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Print all records that match as JSON Lines or CSV, oldest first",
		Example: "  gateway audit export --outcome denied --since 7d\n  gateway audit export --since 2027-01-01 --until 2027-02-01 --format csv > january.csv",
		Args:    cobra.NoArgs,
	}
	query, f := addFilter(cmd), addFormat(cmd, "jsonl", "csv")
	cmd.Flags().Var(parameter{query, "id"}, "id", "only the record with this id")
	newest, limit := cmd.Flags().Bool("newest", false, "print the newest first"), cmd.Flags().Uint32("limit", 0, "stop after this many records")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *newest {
			query.Set("order", "newest")
		}
		return r.with(cmd, query, func(log auditSource) error {
			n, err := r.print(cmd, f.chosen, log.export(cmd.Context(), query, int(*limit)), false)
			if err == nil && n == 0 {
				explainNone(cmd, query)
			}
			return err
		})
	}
	return cmd
}

func tailCommand(r *auditReader) *cobra.Command {
	cmd := &cobra.Command{Use: "tail", Short: "Show the latest records, and then each as it ends", Example: "  gateway audit tail --outcome denied", Args: cobra.NoArgs}
	query, f := addFilter(cmd, "since", "until"), addFormat(cmd, asTable, "jsonl", "csv")
	all, latest := cmd.Flags().Bool("all", false, allUsage), cmd.Flags().Uint32P("limit", "n", 10, "how many records to start with")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if hideRoutine(query, f, *all); *latest > admin.MaxLimit {
			return fmt.Errorf("a tail starts with at most %d records", admin.MaxLimit)
		}
		return r.with(cmd, query, func(log auditSource) error {
			_, err := r.print(cmd, f.chosen, log.tail(cmd.Context(), query, int(*latest)), true)
			return cmp.Or(err, errors.New("the gateway has ended the tail"))
		})
	}
	return cmd
}

func showCommand(r *auditReader) *cobra.Command {
	cmd := &cobra.Command{Use: "show ID", Short: "Show all of one record, and the others of its call", Args: cobra.ExactArgs(1)}
	f := addFormat(cmd, asTable, "jsonl", "csv")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := url.Values{"id": {cmp.Or(strings.Trim(args[0], " ()"), "-")}}
		return r.with(cmd, query, func(log auditSource) error {
			found := log.query(cmd.Context(), query, 1)
			if f.chosen != asTable {
				_, err := r.print(cmd, f.chosen, found, false)
				return err
			}
			for record, err := range found {
				if err != nil {
					return err
				}
				const mostOfCall = 100
				var call []*audit.Record
				for other, err := range log.query(cmd.Context(), url.Values{"callId": {record.CallID}, "order": {"oldest"}}, mostOfCall) {
					if err != nil {
						return err
					} else if other != nil {
						call = append(call, other)
					}
				}
				return printRecord(cmd.OutOrStdout(), record, call)
			}
			return nil
		})
	}
	return cmd
}
