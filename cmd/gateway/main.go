// Command gateway is a company's single MCP endpoint.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/sandbox"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == sandbox.Command {
		sandbox.Main(os.Args[2:], upstream.Jobs)
	}
	hideFromChildren()
	if err := rootCommand().ExecuteContext(context.Background()); err != nil {
		if telemetry.LogsJSON() {
			slog.Error("the gateway has stopped", "error", err)
		} else {
			fmt.Fprintln(os.Stderr, "gateway:", wire.VisibleLines(err.Error()))
		}
		os.Exit(1)
	}
}

// source is where a command gets its configuration.
type source struct {
	path string
	config.Options
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "gateway",
		Short:         "One MCP endpoint in front of many servers, with tokens, roles and an audit log",
		Version:       wire.BuildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	s := new(source)
	root.PersistentFlags().StringVarP(&s.path, "config", "c", "", "the gateway's .yaml `file`, or a client's .json server list (default $GATEWAY_CONFIG, or gateway.yaml)")
	root.PersistentFlags().StringVar(&s.DataDir, "data-dir", "", "`folder` for the secret and the audit log, in place of dataDir")
	root.AddCommand(serveCommand(s), connectCommand(), checkCommand(s), statusCommand(s), probeCommand(), tokenCommand(s), auditCommand(s), backupCommand(s))
	root.AddCommand(keysCommand(s), blockCommand(s), unblockCommand(s), policyCommand(s), approvalsCommand(s), pinsCommand(s), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "gateway %s (%s, %s/%s)\n", wire.BuildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	})
	return root
}

func (s *source) load() (*config.Config, error) {
	const usual = "gateway.yaml"
	if s.Command != nil {
		return config.Load("", s.Options)
	}
	if s.path = cmp.Or(s.path, os.Getenv("GATEWAY_CONFIG")); s.path == "" {
		if _, err := os.Stat(usual); !errors.Is(err, fs.ErrNotExist) {
			s.path = usual
		} else if s.DataDir == "" || !s.SkipServers {
			return nil, errors.New("there is no " + usual + " here: name a config file with -c")
		}
	}
	return config.Load(s.path, s.Options)
}

// loadUrgently is load for a command that must work while a running gateway refuses the rules in the file.
func (s *source) loadUrgently(warnings io.Writer) (*config.Config, error) {
	c, faults := s.load()
	if s.SkipRules = true; faults == nil {
		return c, nil
	} else if c, err := s.load(); err == nil {
		fmt.Fprintf(warnings, "warning: the config has faults, which this command can do without:\n%v\n", faults)
		return c, nil
	} else if _, err := os.Stat(s.path); err != nil {
		return nil, faults
	}
	return nil, fmt.Errorf("%w\na running gateway keeps its last good config; this command needs only a file with its dataDir, secret, redisUrl and databaseUrl, given with -c", faults)
}

// ensureSecrets makes the current one if there is none yet.
func ensureSecrets(c *config.Config) (seal.Secrets, error) {
	secrets, err := readSecrets(c)
	if errors.Is(err, fs.ErrNotExist) {
		if hasDatabase(c) && len(c.PreviousSecrets)+len(c.RevokedSecrets) == 0 {
			slog.Warn("the secret is missing, so a new one is made: earlier tokens stop working, and earlier audit entries cannot be verified", "dataDir", c.DataDir)
		}
		secrets.Current, err = seal.StoredSecret(c.DataDir)
	}
	return secrets, err
}

// readSecrets makes none.
func readSecrets(c *config.Config) (secrets seal.Secrets, err error) {
	secrets = seal.Secrets{Current: c.Secret, Previous: c.PreviousSecrets, Revoked: c.RevokedSecrets}
	if c.Secret == "" {
		secrets.Current, err = seal.ReadSecret(c.DataDir)
	}
	return secrets, err
}

func hasDatabase(c *config.Config) bool {
	_, err := os.Stat(database.Path(c.DataDir))
	return err == nil
}
