package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/status"
)

// overview is what gateway status prints.
type overview struct {
	Replicas   []status.Replica `json:"replicas"`
	LeftBehind []audit.Unclosed `json:"journalsLeftBehind"`
}

func statusCommand(s *source) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each running replica, and the state of its servers",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s.SkipServers = true
			c, err := s.loadUrgently(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			o, err := survey(cmd.Context(), c)
			if asJSON {
				return errors.Join(err, printJSON(cmd.OutOrStdout(), o))
			}
			o.print(cmd.OutOrStdout())
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

var errNoneRuns = errors.New("no gateway is running with this config")

// survey returns all that can be found out, beside what could not.
func survey(ctx context.Context, c *config.Config) (o overview, _ error) {
	s, err := openStores(c)
	if err != nil {
		return o, err
	}
	defer s.close()
	board := status.NewBoard(s.replicas, c.DataDir)
	dbErr, redisErr, differs := s.probe(ctx)
	// The database is read first, so that a replica which starts meanwhile is not taken for dead.
	var unclosed []audit.Unclosed
	if dbErr == nil {
		unclosed, dbErr = audit.NewStore(s.db).Unclosed(ctx)
	}
	o.Replicas = board.Local()
	switch {
	case redisErr != nil:
		return o, fmt.Errorf("%w; without it only replicas that use %s can be seen", redisErr, c.DataDir)
	case differs != nil:
		return o, differs
	case s.replicas.Shared():
		o.Replicas, err = board.Shared()
	}
	if err == nil {
		o.LeftBehind = status.LeftBehind(unclosed, o.Replicas)
	}
	if len(o.Replicas) == 0 && err == nil {
		return o, cmp.Or(dbErr, errNoneRuns)
	}
	return o, errors.Join(err, dbErr)
}

func (o *overview) print(out io.Writer) {
	var notes, digests, keys []string
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, r := range o.Replicas {
		if i == 0 {
			fmt.Fprintln(table, "REPLICA\tSTATE\tVERSION\tUP\tCONFIG\tAUDIT BACKLOG\tLAST RELOAD ERROR")
		}
		up, reloadError := "-", strings.Join(strings.Fields(r.ReloadError), " ")
		if !r.Started.IsZero() {
			up, digests = time.Since(r.Started).Round(time.Second).String(), append(digests, r.ConfigDigest)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%d\t%s\n", r.Name, r.State, cmp.Or(r.Version, "-"), up, cmp.Or(r.ConfigDigest, "-"), r.AuditBacklog, cmp.Or(reloadError, "-"))
		if r.AuditError != "" {
			notes = append(notes, fmt.Sprintf("replica %s cannot ship its audit journal: %s", r.Name, r.AuditError))
		}
		if r.DeliveryError != "" {
			notes = append(notes, fmt.Sprintf("replica %s cannot deliver audit records to %s", r.Name, r.DeliveryError))
		}
		for _, server := range r.Servers {
			keys = append(keys, server.Key)
		}
	}
	for i, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		if i == 0 {
			fmt.Fprintln(table, "\nSERVER\tREPLICA\tSTATE\tPROTOCOL\tPROBLEM")
		}
		for _, r := range o.Replicas {
			if i := slices.IndexFunc(r.Servers, func(s status.Server) bool { return s.Key == key }); i >= 0 {
				s := r.Servers[i]
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", key, r.Name, s.State, cmp.Or(s.Protocol, "-"), cmp.Or(strings.Join(strings.Fields(s.Problem), " "), "-"))
			}
		}
	}
	_ = table.Flush()
	if len(slices.Compact(digests)) > 1 {
		notes = append(notes, "the replicas have different configs")
	}
	for _, j := range o.LeftBehind {
		notes = append(notes, status.Advice(j))
	}
	if notes != nil {
		fmt.Fprintf(out, "\nwarning: %s\n", strings.Join(notes, "\nwarning: "))
	}
}
