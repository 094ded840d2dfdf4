package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/audit/siem"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/gateway/metrics"
	"github.com/mcpgateway/mcp-gateway/gateway/status"
	"github.com/mcpgateway/mcp-gateway/gateway/transport"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// connectTime is how long a start waits for a database that does not answer.
const connectTime = 10 * time.Second

// daemon is the parts of a running gateway.
type daemon struct {
	source   *source
	config   *config.Config // at the start
	secrets  seal.Secrets
	name     string
	listener net.Listener
	replicas *cluster.Cluster
	log      *audit.Log
	gateway  *gateway.Gateway
	front    *transport.Server
	server   *http.Server

	cancelRequests context.CancelCauseFunc
	loaded         atomic.Pointer[status.Config]
	collector      atomic.Pointer[config.Webhook]
}

func serveCommand(s *source) *cobra.Command {
	var profile string
	cmd := &cobra.Command{
		Use:   "serve [-- COMMAND ARGS…]",
		Short: "Run the gateway: by its config, or with none in front of one stdio server",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch dash := cmd.ArgsLenAtDash(); {
			case dash < 0 && len(args) == 0:
			case dash != 0 || len(args) == 0:
				return errors.New("a server's command goes after --, as in: gateway serve -- npx -y some-server")
			case s.path != "":
				return errors.New("a command after -- is served with no config file: put it under mcpServers, or leave out -c")
			default:
				s.Command = args
			}
			if profile != "" {
				file, err := os.Create(profile)
				if err != nil {
					return err
				}
				defer file.Close()
				if err := pprof.StartCPUProfile(file); err != nil {
					return err
				}
				defer pprof.StopCPUProfile()
			}
			return serve(cmd.Context(), s, cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&s.Listen, "listen", "", "`address` and port, in place of listen")
	cmd.Flags().StringVar(&profile, "cpu-profile", "", "write a CPU profile of the whole run to this `file`")
	return cmd
}

func serve(ctx context.Context, s *source, stdout io.Writer) (err error) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// Nobody reading the log is no reason to stop. Ignoring it would pass to children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go paceCollector(ctx)

	d := &daemon{source: s}
	s.Sources = config.Sources{}
	if d.config, err = s.load(); err != nil {
		return err
	}
	c, out := d.config, startLog(d.config, stdout)
	if d.secrets, err = ensureSecrets(c); err != nil {
		return err
	}
	if c.Secret != "" && slices.ContainsFunc(c.SortedServers(), (*config.Server).IsChild) && parentShows(c.Secret) {
		slog.Warn("child processes can read the secret in the environment of the process that has started the gateway; in a container, drop all capabilities")
	}
	d.loaded.Store(&status.Config{Digest: c.Digest(d.secrets), Loaded: time.Now()})
	if d.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", c.Listen); err != nil {
		return fmt.Errorf("%w: choose another address with listen, or with --listen", err)
	}
	defer d.listener.Close()
	c.BaseURL = baseURL(c, d.listener.Addr().String())
	db, err := database.Open(c.DatabaseURL, c.DataDir)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := d.join(ctx, db); err != nil {
		return err
	}
	defer d.replicas.Close()
	options := audit.Options{Audit: c.Audit, DataDir: c.DataDir, Secrets: d.secrets, Replica: d.name, Identified: d.replicas.UseDatabase, Daemon: true}
	if c.Audit.Stdout {
		options.Sinks = append(options.Sinks, siem.NewStdout(stdout))
	}
	if d.collector.Store(&c.Audit.OTLP); c.Audit.OTLP.URL != "" {
		options.Sinks = append(options.Sinks, siem.OTLP{Collector: func() config.Webhook { return *d.collector.Load() }})
	}
	if d.log, err = audit.Open(audit.NewStore(db), options); err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, d.log.Close(ctx)); err == nil {
			slog.Info("stopped")
		}
	}()

	stopTracing, err := telemetry.StartTracing(ctx, d.name, d.log.Mask)
	if err != nil {
		return err
	}
	defer stopTracing()

	measured := prometheus.NewRegistry()
	d.gateway = gateway.New(c, d.secrets, d.replicas, d.log, registry.NewStore(db, d.secrets), measured)
	defer d.gateway.Close()
	d.front = transport.New(c, d.secrets, d.replicas, d.gateway, measured)
	defer d.front.Close()
	metrics.Register(measured, metrics.Sources{Gateway: d.gateway, Front: d.front, Cluster: d.replicas, Database: db, Config: d.loaded.Load})
	closeSides, err := d.listenAside(ctx)
	if err != nil {
		return err
	}
	defer closeSides()
	d.replicas.Start()
	d.gateway.Join()
	defer d.keepPosted(ctx)()
	endpoint := c.BaseURL + "/mcp"
	printWelcome(out, s, c, endpoint)
	if c.PublicURL != "" || out == io.Discard {
		slog.Info("listening", "address", d.listener.Addr().String(), "url", endpoint, "replica", d.name, "version", wire.BuildVersion())
	}
	failed := d.listen(ctx)
	defer d.cancelRequests(gateway.ErrStopping)
	stopWatching := background(ctx, func(ctx context.Context) { d.watch(ctx, hangups) })
	defer stopWatching()

	for started := d.gateway.Started(); ; {
		select {
		case err := <-failed:
			return err
		case err := <-d.replicas.Refused():
			return explainSecret(c, err)
		case <-started:
			if started = nil; out == io.Discard {
				d.logWarnings()
				slog.Info("started")
			} else {
				printReport(out, d.gateway.Config(), d.gateway.Report())
			}
			continue
		case <-d.log.Forked(): // the next start has a new journal
		case <-signals:
		}
		stopWatching()
		d.stop(ctx, signals)
		return nil
	}
}

// join makes the process a replica. It goes on without a database or a Redis that is only out of reach.
func (d *daemon) join(ctx context.Context, db *database.DB) error {
	host, _ := os.Hostname()
	if d.name = cmp.Or(d.config.Replica, host); d.config.Replica == "" && d.config.RedisURL != "" {
		_, port, _ := net.SplitHostPort(d.listener.Addr().String())
		d.name += ":" + port // which tells those of one host apart
	}
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	id, err := db.Prepare(ctx)
	if err != nil && !errors.Is(err, database.ErrUnreachable) {
		return err
	}
	if err == nil {
		if signed, empty := audit.NewStore(db).SignedWith(ctx, d.secrets); !signed && !empty {
			slog.Warn("the audit log is signed with another secret: if the secret has changed, put the old one in previousSecrets, or its records cannot be verified and its tokens stop working")
		}
	}
	if d.replicas, err = cluster.New(cluster.Options{RedisURL: d.config.RedisURL, Secrets: d.secrets, Name: d.name, Database: id}); err != nil {
		return err
	}
	if err = d.replicas.Join(); err != nil {
		d.replicas.Close()
	}
	return explainSecret(d.config, err)
}

func (d *daemon) listen(ctx context.Context) <-chan error {
	ctx, d.cancelRequests = context.WithCancelCause(ctx)
	d.server = &http.Server{BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: log.New(serverLog{}, "", 0)}
	d.front.Prepare(d.server)
	if d.config.TLS.Certificate != nil {
		d.listener = tls.NewListener(d.listener, &tls.Config{GetCertificate: d.certificate, NextProtos: []string{"http/1.1"}})
	}
	failed := make(chan error, 1)
	go func() { failed <- d.server.Serve(d.listener) }()
	return failed
}

// keepPosted reports how the replica is doing, until done is called.
func (d *daemon) keepPosted(ctx context.Context) (done func()) {
	fixed := status.Replica{Name: d.name, Version: wire.BuildVersion(), Started: time.Now().UTC().Truncate(time.Second), Journal: d.log.Journal()}
	report := func() status.Replica {
		r, backlog, loaded := fixed, d.log.Backlog(), d.loaded.Load()
		r.AuditBacklog, r.AuditError, r.DeliveryError = backlog.Entries, backlog.Problem, backlog.Undelivered
		r.ConfigDigest, r.ReloadError = loaded.Digest, loaded.Problem
		if r.State = status.Unready; d.front.Leaving() {
			r.State = status.Stopping
		} else if d.front.Ready() {
			r.State = status.Ready
		}
		for _, server := range d.gateway.Config().SortedServers() {
			s := d.gateway.Status(server.Key)
			r.Servers = append(r.Servers, status.Server{Key: server.Key, State: string(s.State), Protocol: s.Version, Problem: s.Problem})
		}
		return r
	}
	return background(ctx, func(ctx context.Context) { status.NewBoard(d.replicas, d.config.DataDir).Keep(ctx, report) })
}

// background runs job until done is called, which waits for it.
func background(ctx context.Context, job func(context.Context)) (done func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { job(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// baseURL returns publicUrl, or else the URL of the listener at address as a client on this machine uses it.
func baseURL(c *config.Config, address string) string {
	host, _, _ := net.SplitHostPort(c.Listen)
	_, port, _ := net.SplitHostPort(address)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http://"
	if c.TLS.Cert != "" {
		scheme = "https://"
	}
	return cmp.Or(c.PublicURL, scheme+net.JoinHostPort(host, port))
}
