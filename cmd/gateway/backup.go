package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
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
			if err := audit.NewStore(d.db).CatchUp(ctx, d.Config.DataDir, d.secrets); err != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning: the backup lacks what could not be shipped:", wire.VisibleLines(err.Error()))
			}
			if args[0] != "-" {
				return d.copyTo(cmd, args[0], args[0])
			}
			return d.streamCopy(cmd)
		}),
	}
}

// copyTo records the backup after it, or each copy would have a journal that is left behind. A full disk does not stop it.
func (d *desk) copyTo(cmd *cobra.Command, path, name string) error {
	failure := d.db.CopyTo(cmd.Context(), path)
	if err := d.record(audit.Call{Method: "audit/backup", Name: name}, struct{}{}, func() error { return failure }); !errors.Is(err, failure) {
		unrecorded(cmd.ErrOrStderr(), err)
	}
	return failure
}

// streamCopy uses the folder for temporary files, since a full data folder would stop the gateway.
func (d *desk) streamCopy(cmd *cobra.Command) error {
	dir, err := os.MkdirTemp("", "gateway-backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "gateway.db")
	if err := d.copyTo(cmd, path, "stdout"); err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_ = os.RemoveAll(dir) // where that works on an open file, not even a broken pipe leaves it behind
	_, err = io.Copy(cmd.OutOrStdout(), file)
	return err
}
