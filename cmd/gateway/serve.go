package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/gateway/transport"
	"github.com/mcpgateway/mcp-gateway/internal/database"
)

// drainTime is how long running calls get after SIGTERM. With the stopping of child
// processes it fits in the 30 s that Kubernetes allows by default.
const drainTime = 20 * time.Second

func serveCommand(s *source) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), s, cmd.OutOrStdout()) },
	}
	cmd.Flags().StringVar(&s.Listen, "listen", "", "`address` and port, in place of listen")
	return cmd
}

func serve(ctx context.Context, s *source, out io.Writer) (err error) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// Nobody reading the log is no reason to stop. Ignoring it would pass to children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// The live heap is a few MB, and would be collected many times a second. This is
	// never touched, so it takes no memory, and only moves the collector's target.
	defer runtime.KeepAlive(make([]byte, 12<<20))

	c, secret, err := s.loadWithSecret()
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("%w: choose another address with listen, or with --listen", err)
	}
	defer listener.Close()
	db, err := database.Open(ctx, c.DataDir)
	if err != nil {
		return err
	}
	defer db.Close()
	replica, _ := os.Hostname()
	log, err := audit.Open(audit.NewStore(db), audit.Options{Audit: c.Audit, DataDir: c.DataDir, Secret: secret, Replica: replica})
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, log.Close(ctx)); err == nil {
			slog.Info("stopped")
		}
	}()

	endpoint := cmp.Or(c.PublicURL, localURL(c, listener)) + "/mcp"
	printWelcome(out, s, c, endpoint)
	g := gateway.New(c, secret, log)
	defer g.Close()
	front := transport.New(c, auth.New(c, secret), g)
	defer front.Close()
	requests, cancelRequests := context.WithCancelCause(ctx)
	defer cancelRequests(gateway.ErrStopping)
	server := &http.Server{
		Handler:           front,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 20 * time.Second,
		ReadTimeout:       2 * time.Minute,
		IdleTimeout:       11 * time.Minute, // longer than that of load balancers, so that they close first
		MaxHeaderBytes:    256 << 10,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()

	for started := g.Started(); ; {
		select {
		case err := <-failed:
			return err
		case <-started:
			started = nil
			printReport(out, c, g.Report())
		case <-hangups:
			slog.Warn("SIGHUP is ignored: restart the gateway to apply a changed config")
		case <-signals:
			slog.Info("stopping; a second signal cancels running calls", "drain", drainTime)
			front.Drain()
			drain(ctx, server, drainTime, signals)
			cancelRequests(gateway.ErrStopping)
			front.Close()
			drain(ctx, server, time.Second, signals) // for their errors to reach the clients
			_ = server.Close()
			return nil
		}
	}
}

// drain waits for running requests, until a time is up or a signal comes.
func drain(ctx context.Context, server *http.Server, limit time.Duration, signals <-chan os.Signal) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	go func() {
		defer cancel()
		_ = server.Shutdown(ctx)
	}()
	select {
	case <-ctx.Done():
	case <-signals:
	}
}

// localURL returns the URL of a listener as a client on this machine uses it.
func localURL(c *config.Config, listener net.Listener) string {
	host, _, _ := net.SplitHostPort(c.Listen)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port)
}
