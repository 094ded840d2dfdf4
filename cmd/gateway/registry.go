package main

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/admin"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// desk is the database, for a command that reads or changes the registry whether or not a gateway runs.
type desk struct {
	admin.Desk
	db      *database.DB
	secrets seal.Secrets
	log     *audit.Log // nil until something is recorded
}

// need is what a command needs beside the registry.
type need int

const (
	needsNothing  need = iota
	needsRules         // a config without faults
	needsCreating      // that, and a database even if no gateway has run yet
)

// atDesk returns the body of a command that uses the registry.
func atDesk(s *source, needs need, use func(cmd *cobra.Command, args []string, d *desk) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		ctx, d, create := cmd.Context(), new(desk), needs == needsCreating
		if s.SkipServers, s.Outline = true, true; needs == needsNothing {
			d.Config, err = s.loadUrgently(cmd.ErrOrStderr())
		} else {
			d.Config, err = s.load()
		}
		if err != nil {
			return err
		} else if d.db, err = openDatabase(ctx, d.Config, create); err != nil {
			return err
		}
		defer d.db.Close()
		// With a shared database, a secret made here would be no replica's.
		if d.secrets, err = readSecrets(d.Config); err != nil && create && d.db.Local() {
			d.secrets.Current, err = seal.StoredSecret(d.Config.DataDir)
		}
		if err != nil {
			return err
		}
		d.Store = registry.NewStore(d.db, d.secrets)
		if err = use(cmd, args, d); d.log != nil {
			err = errors.Join(err, d.log.Close(ctx))
		}
		return err
	}
}

// openDatabase returns the config's database, prepared.
func openDatabase(ctx context.Context, c *config.Config, create bool) (*database.DB, error) {
	db, err := database.Open(c.DatabaseURL, c.DataDir)
	if err != nil {
		return nil, err
	}
	// An empty answer from the wrong place would pass for "nothing happened", and a block there would stop nothing.
	exists, err := db.Exists(ctx)
	if err == nil && !exists && !create {
		err = fmt.Errorf("there is no audit log in %s: has a gateway run with this config?", db.Place)
	} else if err == nil {
		_, err = db.Prepare(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// operator names whoever runs the command, as far as this machine knows.
func operator() string {
	name := fmt.Sprint("uid ", os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	if behind := os.Getenv("SUDO_USER"); behind != "" && behind != name {
		name += " (sudo by " + behind + ")"
	}
	return name
}

func byOperator(call audit.Call) audit.Call {
	call.Time, call.Issuer, call.Subject, call.Own = time.Now(), config.CommandLine, operator(), true
	return call
}

func (d *desk) openLog() (*audit.Log, error) {
	host, _ := os.Hostname()
	return audit.Open(audit.NewStore(d.db), audit.Options{Audit: d.Config.Audit, DataDir: d.Config.DataDir, Secrets: d.secrets, Replica: host})
}

// record makes a change between its two audit entries. It is not made if the first cannot be written.
func (d *desk) record(call audit.Call, details any, change func() error) (err error) {
	if d.log == nil {
		if d.log, err = d.openLog(); err != nil {
			return err
		}
	}
	call = byOperator(call)
	if call.Arguments, err = json.Marshal(details, audit.JSONOptions); err != nil {
		return err
	}
	id, err := d.log.Begin(call)
	if err != nil {
		return err
	}
	failure := change()
	end := audit.End{Outcome: wire.OutcomeOK, DurationMs: audit.Milliseconds(time.Since(call.Time))}
	if failure != nil {
		end.Outcome, end.Reason = wire.OutcomeError, failure.Error()
	}
	return errors.Join(failure, d.log.Finish(id, end))
}

// group returns a command that only has others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// printTable prints rows under a heading. Nothing in a cell can move the cursor.
func printTable(out io.Writer, heading string, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, heading)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(wire.Visible(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

func printJSON(out io.Writer, value any) error {
	text, err := json.Marshal(value, audit.JSONOptions)
	if err == nil {
		_, err = fmt.Fprintln(out, wire.Display(text))
	}
	return err
}

// printLine prints a line of JSON Lines.
func printLine(out io.Writer, value any) error {
	text, err := json.Marshal(value, audit.JSONOptions)
	if err == nil {
		_, err = fmt.Fprintln(out, wire.Visible(string(text)))
	}
	return err
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
