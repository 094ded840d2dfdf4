package main

import (
	"context"
	"crypto/tls"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/status"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
)

// watchInterval is how often the config's files are looked at. A change counts once they have
// been the same twice, so that a file which is being written is not taken for whole.
const watchInterval = 250 * time.Millisecond

// watch reloads the config when its files change and at each signal, until ctx ends.
func (d *daemon) watch(ctx context.Context, hangups <-chan os.Signal) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for last := d.source.Sources; ; {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			d.reload("SIGHUP")
		case <-ticker.C:
			now := d.source.Sources.Now()
			if !now.Equal(d.source.Sources) && now.Equal(last) {
				d.reload("a file has changed")
			}
			last = now
		}
	}
}

// reload reads the config again and puts it in force, unless it has a fault.
func (d *daemon) reload(cause string) {
	running, before := d.gateway.Config(), d.loaded.Load()
	d.source.Sources = config.Sources{}
	c, err := d.source.load()
	if !d.source.Sources.Equal(d.source.Sources.Now()) {
		return // it may have been read in the middle of a change, which the next look finds
	} else if err != nil {
		d.loaded.Store(&status.Config{Digest: before.Digest, Loaded: before.Loaded, Problem: err.Error(), Rejected: true})
		slog.Error("the config has faults, so the one in use stays", "cause", cause, "error", err)
		_ = d.gateway.Event(audit.Call{Method: "config/reload"}, "", err)
		return
	}
	loaded := &status.Config{Loaded: time.Now()}
	if fixed := c.KeepFixed(running); fixed != nil {
		loaded.Problem = "a restart is needed to change " + strings.Join(fixed, ", ") + "; the rest is in use"
		slog.Warn(loaded.Problem)
	}
	c.BaseURL = baseURL(c, d.listener.Addr().String())
	if loaded.Digest = c.Digest(d.secrets); loaded.Digest == before.Digest && reflect.DeepEqual(c.TLS, running.TLS) {
		d.loaded.Store(loaded)
		slog.Info("the config is unchanged", "cause", cause)
		return
	}
	// It is recorded first, so that it stands before the calls that it decides.
	_ = d.gateway.Event(audit.Call{Method: "config/reload"}, cause+": the config "+loaded.Digest+" replaces "+before.Digest, nil)
	d.gateway.Configure(c)
	d.front.Configure(c)
	d.collector.Store(&c.Audit.OTLP)
	telemetry.SetLogLevel(string(c.Log.Level))
	d.loaded.Store(loaded)
	slog.Info("the config is reloaded", "cause", cause, "digest", loaded.Digest)
	d.logWarnings()
}

func (d *daemon) logWarnings() {
	for _, warning := range d.gateway.Report().Warnings {
		slog.Warn("the config: " + warning)
	}
}

// certificate returns the one in use.
func (d *daemon) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return d.gateway.Config().TLS.Certificate, nil
}
