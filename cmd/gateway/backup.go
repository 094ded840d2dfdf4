package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
)

func backupCommand(s *source) *cobra.Command {
	return &cobra.Command{
		Use:     "backup FILE",
		Short:   "Copy the SQLite database to a new file, or with - to stdout, whether or not the gateway is running",
		Example: "  gateway backup gateway.db\n  kubectl exec mcp-gateway-0 -- gateway backup - > gateway.db",
		Args:    cobra.ExactArgs(1),
		RunE: atDesk(s, needsNothing, func(cmd *cobra.Command, args []string, d *desk) error {
			ctx, out := cmd.Context(), cmd.OutOrStdout()
			switch {
			case !d.db.Local():
				return errors.New("the config has a databaseUrl: back that database up with pg_dump")
			case args[0] == "-" && isTerminal(out):
				return errors.New("stdout is a terminal: send it to a file, and give kubectl or docker no -t")
			}
			// The record of the backup is closed first, or each copy would have a journal that is left behind.
			err := d.record(audit.Call{Method: "audit/backup"}, struct{}{}, func() error {
				return audit.NewStore(d.db).CatchUp(ctx, d.Config.DataDir, d.secrets)
			})
			if d.log != nil {
				err, d.log = errors.Join(err, d.log.Close(ctx)), nil
			}
			if err != nil {
				return err
			} else if args[0] != "-" {
				return d.db.CopyTo(ctx, args[0])
			}
			return d.streamCopy(ctx, out)
		}),
	}
}

// streamCopy uses the folder for temporary files, since a full data folder would stop the gateway.
func (d *desk) streamCopy(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "gateway-backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "gateway.db")
	if err := d.db.CopyTo(ctx, path); err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_ = os.RemoveAll(dir) // where that works on an open file, not even a broken pipe leaves it behind
	_, err = io.Copy(out, file)
	return err
}
