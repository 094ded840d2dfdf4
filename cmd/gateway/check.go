package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/auth/login"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
)

func checkCommand(s *source) *cobra.Command {
	var offline, strict bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate the config, connect to each server, and name each rule that matches nothing",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := s.load()
			if err != nil {
				return err
			}
			c.BaseURL = baseURL(c, c.Listen)
			slog.SetDefault(slog.New(slog.DiscardHandler)) // the report says it all
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			faults, warnings := printReport(cmd.OutOrStdout(), c, gateway.Check(ctx, c, offline))
			if err := telemetry.CheckTracing(ctx); err != nil {
				faults++
				fmt.Fprintln(cmd.OutOrStdout(), "error:", err)
			}
			if !offline {
				faults += checkStores(ctx, cmd.OutOrStdout(), c) + checkIssuers(ctx, cmd.OutOrStdout(), c)
			} else {
				fmt.Fprintln(cmd.OutOrStdout(), "note: offline, the rules' tools, prompts and resources are not checked")
			}
			switch {
			case ctx.Err() != nil:
				return errors.New("the check was interrupted")
			case faults > 0 || strict && warnings > 0:
				return fmt.Errorf("the check failed (errors: %d, warnings: %d)", faults, warnings)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&offline, "offline", false, "start no server and connect to none")
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	return cmd
}

// checkIssuers fetches the keys of each issuer, and returns how many fail.
func checkIssuers(ctx context.Context, out io.Writer, c *config.Config) (faults int) {
	if s := c.Auth.SignIn; s != nil {
		if err := auth.ProbeSignIn(ctx, s, c.BaseURL+login.CallbackPath); err != nil {
			faults++
			fmt.Fprintf(out, "error: auth.signIn: %v\n", err)
		}
		fmt.Fprintf(out, "note: %s must know the gateway as the client %s, with the redirect URI %s\n", s.Name, s.ClientID, c.BaseURL+login.CallbackPath)
	}
	for _, issuer := range c.Auth.Issuers {
		if err := auth.Probe(&issuer); err != nil {
			faults++
			fmt.Fprintf(out, "error: issuer %s: %v\n", issuer.Name, err)
		} else {
			fmt.Fprintf(out, "note: the keys of issuer %s can be fetched\n", issuer.Name)
		}
	}
	return faults
}

// checkStores connects to Redis and PostgreSQL, changes nothing, and returns how many fail.
func checkStores(ctx context.Context, out io.Writer, c *config.Config) (faults int) {
	report := func(configured bool, err error, fine string) {
		if err != nil {
			faults++
			fmt.Fprintln(out, "error:", err)
		} else if configured {
			fmt.Fprintln(out, "note:", fine)
		}
	}
	if c.RedisURL == "" && c.DatabaseURL == "" {
		return 0
	}
	s, err := openStores(c)
	if report(false, err, ""); err != nil {
		return faults
	}
	defer s.close()
	dbErr, redisErr, differs := s.probe(ctx)
	report(c.RedisURL != "", redisErr, "Redis can be reached")
	report(c.DatabaseURL != "", dbErr, "PostgreSQL can be reached")
	report(false, differs, "")
	return faults
}
