package main

import (
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/connect"
)

func connectCommand() *cobra.Command {
	var clientID string
	var signIn, signOut bool
	cmd := &cobra.Command{
		Use:   "connect URL",
		Short: "Stand for a gateway on stdio, for a client that has only that",
		Long: "Stand for a gateway on stdio, for a client that has only that. It needs no config.\n" +
			"It takes a token or an API key from GATEWAY_TOKEN, or else signs in through the browser.",
		Example: "  gateway connect https://mcp.example.com/mcp",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give the gateway's URL and nothing else, as in: gateway connect https://mcp.example.com/mcp")
			}
			address, err := connect.ParseAddress(args[0])
			if err != nil {
				return err
			}
			runtime.GOMAXPROCS(1) // it only waits and copies, and a second thread would only be woken for that
			slog.SetDefault(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // the session is ended first
			if token := strings.TrimSpace(os.Getenv("GATEWAY_TOKEN")); token != "" && !signIn && !signOut {
				if token = strings.TrimPrefix(token, "Bearer "); strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
					return errors.New("GATEWAY_TOKEN holds a space or another character that no token has")
				}
				return connect.Run(ctx, address, connect.Fixed(token), cmd.InOrStdin(), cmd.OutOrStdout())
			}
			dir, err := config.DefaultDataDir()
			if err != nil {
				return errors.New("there is no home folder to keep a sign-in in: set GATEWAY_TOKEN")
			}
			switch account := connect.NewAccount(address, filepath.Join(dir, "connect"), clientID); {
			case signIn:
				return account.SignIn(ctx)
			case signOut:
				return account.SignOut(ctx)
			default:
				return connect.Run(ctx, address, account, cmd.InOrStdin(), cmd.OutOrStdout())
			}
		},
	}
	cmd.Flags().StringVar(&clientID, "client-id", "", "the `id` of a public OAuth client, where clients cannot register themselves")
	cmd.Flags().BoolVar(&signIn, "sign-in", false, "only sign in, anew")
	cmd.Flags().BoolVar(&signOut, "sign-out", false, "only revoke the sign-in, and forget it")
	cmd.MarkFlagsMutuallyExclusive("sign-in", "sign-out")
	return cmd
}
