package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/status"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func shipCommand(s *source) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "ship DIR",
		Short: "Move what a dead replica left in its data folder to the database",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s.SkipServers = true
			c, err := s.load()
			if err != nil {
				return err
			}
			return ship(cmd.Context(), cmd.OutOrStdout(), c, args[0], force)
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "ship journals that were written for another database too")
	return cmd
}

func ship(ctx context.Context, out io.Writer, c *config.Config, dir string, force bool) (err error) {
	if c.DataDir, err = audit.DataDirOf(dir); err != nil {
		return err
	}
	secrets, err := readSecrets(c)
	journals, unread := audit.Unshipped(c.DataDir)
	if err = errors.Join(err, unread); err != nil {
		return err
	}
	s, err := openStores(c)
	if err != nil {
		return err
	}
	defer s.close()
	db, store := s.db, audit.NewStore(s.db)
	if err := s.refuseLiveCopies(ctx, journals); err != nil {
		return err
	}
	if exists, err := db.Exists(ctx); err != nil {
		return err
	} else if !exists && db.Local() && !force {
		return fmt.Errorf("the config has no databaseUrl, and %s has no database of its own", c.DataDir)
	} else if _, err := db.Prepare(ctx); err != nil {
		return err
	}
	for _, j := range journals {
		if err = j.CheckKey(secrets); err == nil && force {
			err = store.Claim(j)
		}
		if err != nil {
			return err
		}
	}
	if err := store.CatchUp(ctx, c.DataDir, secrets); err != nil {
		return err
	}
	running, err := audit.Unshipped(c.DataDir)
	if err != nil {
		return err
	} else if running != nil { // whoever asks is about to delete the folder
		return fmt.Errorf("all that %s has so far is in %s, but a gateway runs there and writes more", c.DataDir, db.Place)
	}
	fmt.Fprintf(out, "all of %s is in %s (journals closed: %d)\n", c.DataDir, db.Place, len(journals))
	return nil
}

// refuseLiveCopies fails for a copy of a running replica's journal, whose chain would be forked.
func (s *stores) refuseLiveCopies(ctx context.Context, journals []audit.Folder) error {
	journals = slices.DeleteFunc(slices.Clone(journals), func(j audit.Folder) bool { return audit.Running(s.config.DataDir, j.ID()) })
	// One that has only just died is still listed.
	for began := time.Now(); s.replicas.Shared() && len(journals) > 0; wire.Sleep(ctx, cluster.Briefly/4) {
		replicas, _ := status.NewBoard(s.replicas, "").Shared() // without Redis it cannot be told
		i := slices.IndexFunc(replicas, func(r status.Replica) bool {
			return r.State != status.Silent && slices.ContainsFunc(journals, func(j audit.Folder) bool { return j.ID() == r.Journal })
		})
		if i < 0 {
			break
		} else if time.Since(began) > cluster.LeasePeriod {
			return fmt.Errorf("the replica %s is running, and ships its journal %s itself", replicas[i].Name, replicas[i].Journal)
		}
	}
	return nil
}
