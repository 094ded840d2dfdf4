package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
)

func writeOffCommand(s *source) *cobra.Command {
	var why struct {
		Reason string `json:"reason"`
	}
	var force bool
	cmd := &cobra.Command{
		Use:   "write-off JOURNAL --reason TEXT",
		Short: "Close a journal that was left behind and whose disk is lost for good",
		Args:  cobra.ExactArgs(1),
		RunE: atDesk(s, needsNothing, func(cmd *cobra.Command, args []string, d *desk) error {
			ctx, id := cmd.Context(), args[0]
			here, err := audit.Unshipped(d.Config.DataDir)
			o, unknown := survey(ctx, d.Config)
			i := slices.IndexFunc(o.LeftBehind, func(j audit.Unclosed) bool { return j.Journal == id })
			switch {
			case why.Reason == "":
				return errors.New("--reason must say what has happened to it, for the audit log")
			case err != nil || unknown != nil && !errors.Is(unknown, errNoneRuns):
				return errors.Join(err, unknown)
			case i < 0:
				return fmt.Errorf("no journal %q is left behind: gateway status names those that are", id)
			case slices.ContainsFunc(here, func(f audit.Folder) bool { return f.ID() == id }):
				return fmt.Errorf("it is not lost: gateway audit ship %s moves the rest of it to the database", shellWord(d.Config.DataDir))
			case !d.db.Local() && d.Config.RedisURL == "" && !force:
				return errors.New("without Redis it cannot be told whether its gateway runs on another machine: make sure that it does not, and add --force")
			}
			err = d.record(audit.Call{Method: "audit/writeOff", Name: id}, why, func() error {
				return audit.NewStore(d.db).WriteOff(ctx, o.LeftBehind[i], d.secrets)
			})
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "the journal %s is closed\n", id)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&why.Reason, "reason", "", "what has happened to it")
	cmd.Flags().BoolVar(&force, "force", false, "do it with PostgreSQL and no Redis too")
	return cmd
}
