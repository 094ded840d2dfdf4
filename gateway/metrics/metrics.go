// Package metrics tells Prometheus the state of a replica and of its stores, as it is at each scrape.
// What happens between scrapes is counted where it happens.
package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/gateway/status"
	"github.com/mcpgateway/mcp-gateway/gateway/transport"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream"
)

// probeTime is how long a scrape waits for the database.
const probeTime = 2 * time.Second

// Sources is the parts of a replica.
type Sources struct {
	Gateway  *gateway.Gateway
	Front    *transport.Server
	Cluster  *cluster.Cluster
	Database *database.DB
	Config   func() *status.Config
}

// Register adds the replica's state to a registry, with that of its process.
func Register(registry prometheus.Registerer, sources Sources) {
	registry.MustRegister(collector{sources}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}

type collector struct{ Sources }

// Describe names nothing, since what cannot be found out is left out of a scrape.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	var probes sync.WaitGroup
	defer probes.Wait()
	probes.Go(func() { c.redis(out) })
	probes.Go(func() { c.database(out) })
	c.replica(out)
	c.servers(out)
	c.journal(out)
}

// page takes the samples of one scrape.
type page chan<- prometheus.Metric

// gauge takes labels as names and values in turn.
func (p page) gauge(name, help string, value float64, labels ...string) {
	p.add(prometheus.GaugeValue, name, help, value, labels...)
}

func (p page) add(kind prometheus.ValueType, name, help string, value float64, labels ...string) {
	fixed := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		fixed[labels[i]] = labels[i+1]
	}
	if m, err := prometheus.NewConstMetric(prometheus.NewDesc(telemetry.Prefix+name, help, nil, fixed), kind, value); err == nil {
		p <- m
	}
}

func (p page) flag(name, help string, holds bool, labels ...string) {
	var value float64
	if holds {
		value = 1
	}
	p.gauge(name, help, value, labels...)
}

func (c collector) replica(p page) {
	loaded := c.Config()
	p.gauge("build_info", "The version of the binary.", 1, "version", wire.BuildVersion())
	p.flag("ready", "Whether /readyz answers 200.", c.Front.Ready())
	p.gauge("replicas", "The replicas that this one knows to be alive, itself included.", float64(len(c.Cluster.Peers())+1))
	p.gauge("requests_running", "Calls, questions, subscriptions and listening streams that have begun and not ended.", float64(c.Gateway.Running()))
	p.gauge("config_info", "The digest of the config in use.", 1, "digest", loaded.Digest)
	p.flag("config_last_reload_successful", "Whether the config that was last read was taken.", !loaded.Rejected)
	p.flag("config_restart_needed", "Whether a part of the config waits for a restart.", !loaded.Rejected && loaded.Problem != "")
	p.gauge("config_last_reload_success_timestamp_seconds", "When a config was last taken.", float64(loaded.Loaded.Unix()))
}

func (c collector) servers(p page) {
	for key := range c.Gateway.Config().Servers {
		usage := c.Gateway.Usage(key)
		p.flag("server_up", "Whether a server has been reached and listed.", c.Gateway.Status(key).State == upstream.Ready, "server", key)
		p.gauge("server_processes", "A server's child processes.", float64(usage.Processes), "server", key)
		p.gauge("server_links", "The links of users and sessions to a server.", float64(usage.Links), "server", key)
		p.add(prometheus.CounterValue, "server_restarts_total", "Processes or sessions of a server that were started again, after one had ended or had failed to start.",
			float64(usage.Restarts), "server", key)
	}
}

const storageHelp = "The size of the database, and of the journals in the data folder."

func (c collector) journal(p page) {
	log, dataDir := c.Gateway.Log(), c.Gateway.Config().DataDir
	backlog := log.Backlog()
	p.gauge("audit_backlog_entries", "Entries of this replica's journal that are not in the database yet.", float64(backlog.Entries))
	p.flag("audit_journal_writable", "Whether the journal can be written. Otherwise requests are refused.", log.Healthy())
	p.flag("audit_shipping_up", "Whether the last shipping of journals to the database has worked.", backlog.Problem == "")
	if settings := c.Gateway.Config().Audit; settings.Stdout || settings.OTLP.URL != "" {
		p.flag("audit_delivery_up", "Whether no delivery of records to a SIEM is failing.", backlog.Undelivered == "")
	}
	p.gauge("storage_bytes", storageHelp, float64(audit.JournalBytes(dataDir)), "store", "journal")
	if free, size, err := diskSpace(dataDir); err == nil {
		p.gauge("disk_free_bytes", "What can still be written to the disk of the data folder.", float64(free))
		p.gauge("disk_size_bytes", "The size of that disk.", float64(size))
	}
}

func (c collector) redis(p page) {
	began := time.Now()
	sessions, err := c.Front.Sessions()
	if c.Cluster.Shared() {
		if p.flag("redis_up", "Whether Redis has answered this scrape's command.", err == nil); err == nil {
			p.gauge("redis_probe_seconds", "How long that took.", time.Since(began).Seconds())
		}
	}
	if err == nil {
		p.gauge("sessions", "The sessions of legacy clients, on all replicas together.", float64(sessions))
	}
}

func (c collector) database(p page) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTime)
	defer cancel()
	began := time.Now()
	err := c.Database.PingContext(ctx)
	if p.flag("database_up", "Whether the database has answered this scrape's query.", err == nil); err != nil {
		return
	}
	p.gauge("database_probe_seconds", "How long that took.", time.Since(began).Seconds())
	if size, err := c.Database.Size(ctx); err == nil {
		p.gauge("storage_bytes", storageHelp, float64(size), "store", "database")
	}
	// The database is read first, so that a replica which starts meanwhile is not taken for dead.
	if unclosed, err := c.Gateway.Log().Store().Unclosed(ctx); err == nil {
		if replicas, err := status.NewBoard(c.Cluster, c.Gateway.Config().DataDir).All(); err == nil {
			p.gauge("audit_journals_left_behind", "Journals whose end is not in the database, and whose replica is not running.", float64(len(status.LeftBehind(unclosed, replicas))))
		}
	}
}
