package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func auditCommand(s *source) *cobra.Command {
	return group("audit", "Read the audit log, whether or not the gateway is running", exportCommand(s), shipCommand(s), &cobra.Command{
		Use:   "verify",
		Short: "Check that no entry was changed, removed, inserted or reordered",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withAuditLog(cmd.Context(), s, func(store *audit.Store, secret string) error {
				if secret == "" {
					return errors.New("the log cannot be verified without the secret")
				}
				verified, err := store.Verify(cmd.Context(), secret)
				if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "the chain is intact (entries: %d, journals: %d)\n", verified.Entries, verified.Journals)
				}
				return err
			})
		},
	})
}

// withAuditLog runs use on the audit log, once it has all that any journal holds.
func withAuditLog(ctx context.Context, s *source, use func(store *audit.Store, secret string) error) error {
	s.SkipServers = true
	c, err := s.load()
	if err != nil {
		return err
	}
	db, err := openDatabase(ctx, c, false)
	if err != nil {
		return err
	}
	defer db.Close()
	secret, noSecret := readSecret(c)
	store := audit.NewStore(db)
	behind := noSecret // without it the database can be read, and no journal can be closed
	if noSecret == nil {
		behind = store.CatchUp(ctx, c.DataDir, secret)
	}
	return errors.Join(use(store, secret), behind)
}

func exportCommand(s *source) *cobra.Command {
	var filter audit.Filter
	var limit uint
	values := map[audit.Field]*string{}
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Print records as JSON Lines, oldest first",
		Example: "  gateway audit export --outcome denied --since 7d\n  gateway audit export --subject ci-bot --newest --limit 100",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			filter.Equal = map[audit.Field]string{}
			for field, value := range values {
				filter.Equal[field] = *value
			}
			if err := checkOutcome(filter.Equal[audit.FieldOutcome]); err != nil {
				return err
			}
			return withAuditLog(cmd.Context(), s, func(store *audit.Store, _ string) error {
				written, err := export(cmd.Context(), cmd.OutOrStdout(), store, filter, limit)
				if written == 0 && filter.Equal[audit.FieldName]+filter.Equal[audit.FieldServer] != "" {
					fmt.Fprintln(cmd.ErrOrStderr(), "note: no record matches; --server takes a key under mcpServers, and --name a name without its namespace")
				}
				return err
			})
		},
	}
	flags := cmd.Flags()
	for field, usage := range map[audit.Field]string{
		audit.FieldSubject: "this user", audit.FieldServer: "the server with this key", audit.FieldMethod: "this method, such as tools/call",
		audit.FieldName: "this tool, prompt or resource, by its server's own name for it", audit.FieldOutcome: "this outcome, such as denied",
	} {
		values[field] = flags.String(string(field), "", "only records of "+usage)
	}
	flags.StringVar(&filter.ID, "id", "", "only the record with this id, as an error quotes it")
	flags.Var((*moment)(&filter.Since), "since", "only records from this time on: 2h, 7d, a date in UTC, or an RFC 3339 time")
	flags.Var((*moment)(&filter.Until), "until", "only records before this time")
	flags.BoolVar(&filter.NewestFirst, "newest", false, "print the newest first")
	flags.UintVar(&limit, "limit", 0, "stop after this many records")
	return cmd
}

func checkOutcome(outcome string) error {
	var names []string
	for _, known := range wire.Outcomes {
		if names = append(names, string(known)); outcome == "" || outcome == string(known) {
			return nil
		}
	}
	return fmt.Errorf("there is no outcome %q: %s", outcome, config.Suggest(outcome, names))
}

func export(ctx context.Context, to io.Writer, store *audit.Store, filter audit.Filter, limit uint) (written uint, _ error) {
	out := bufio.NewWriterSize(to, 64<<10)
	for record, err := range store.Records(ctx, filter) {
		if err == nil {
			err = errors.Join(json.MarshalWrite(out, record, audit.JSONOptions), out.WriteByte('\n'))
		}
		if written++; err != nil || written == limit {
			return written, errors.Join(err, out.Flush())
		}
	}
	return written, out.Flush()
}
