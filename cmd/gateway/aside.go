package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/transport"
)

// listenAside serves what needs no token on the addresses that the config has for it, until done is called.
func (d *daemon) listenAside(ctx context.Context) (done func(), _ error) {
	metrics, profiles := http.NewServeMux(), http.NewServeMux()
	metrics.Handle("GET /metrics", d.front.Metrics())
	profiles.HandleFunc("/debug/pprof/", pprof.Index)
	profiles.HandleFunc("/debug/pprof/profile", pprof.Profile)
	profiles.HandleFunc("/debug/pprof/trace", pprof.Trace)

	var servers []*http.Server
	done = func() {
		for _, server := range servers {
			_ = server.Close()
		}
	}
	for _, side := range []struct {
		key, address string
		handler      http.Handler
	}{{"metricsListen", d.config.MetricsListen, metrics}, {"pprofListen", d.config.PprofListen, profiles}} {
		if side.address == "" {
			continue
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", side.address)
		if err != nil {
			done()
			return nil, fmt.Errorf("%s: %w", side.key, err)
		}
		server := &http.Server{Handler: side.handler, ReadHeaderTimeout: 20 * time.Second, IdleTimeout: 5 * time.Minute, ErrorLog: log.New(serverLog{}, "", 0)}
		if host, _, _ := net.SplitHostPort(side.address); config.IsLoopback(host) {
			server.Handler = transport.WithoutRebinding(side.handler)
		}
		servers = append(servers, server)
		go server.Serve(listener) //nolint:errcheck // it ends with done
		slog.Info("listening without a token", side.key, listener.Addr().String())
	}
	return done, nil
}
