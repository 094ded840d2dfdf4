package main

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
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
	running := d.gateway.Config()
	d.source.Sources = config.Sources{}
	c, err := d.source.load()
	if !d.source.Sources.Equal(d.source.Sources.Now()) {
		return // it may have been read in the middle of a change, which the next look finds
	} else if err != nil {
		d.reloadError.Store(err.Error())
		slog.Error("the config has faults, so the one in use stays", "cause", cause, "error", err)
		_ = d.gateway.Event(audit.Call{Method: "config/reload"}, "", err)
		return
	}
	if fixed := c.KeepFixed(running); fixed != nil {
		err = errors.New("a restart is needed to change " + strings.Join(fixed, ", ") + "; the rest is in use")
		slog.Warn(err.Error())
		d.reloadError.Store(err.Error())
	} else {
		d.reloadError.Store("")
	}
	digest := c.Digest(d.secrets)
	if digest == *d.digest.Load() && reflect.DeepEqual(c.TLS, running.TLS) {
		slog.Info("the config is unchanged", "cause", cause)
		return
	}
	// It is recorded first, so that it stands before the calls that it decides.
	_ = d.gateway.Event(audit.Call{Method: "config/reload"}, cause+": the config "+digest+" replaces "+*d.digest.Load(), nil)
	d.gateway.Configure(c)
	d.front.Configure(c)
	d.collector.Store(&c.Audit.OTLP)
	d.digest.Store(&digest)
	slog.Info("the config is reloaded", "cause", cause, "digest", digest)
	for _, warning := range append(d.gateway.Report().Unmatched, c.Overlaps()...) {
		slog.Warn("the config: " + warning)
	}
}

// certificate returns the one in use.
func (d *daemon) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return d.gateway.Config().TLS.Certificate, nil
}
