package gateway

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/upstream"
	"github.com/mcpgateway/mcp-gateway/upstream/oauth"
)

// Report is the state of a configuration, for its operator.
type Report struct {
	Servers []ServerReport
	// Warnings names what the config says in vain, or at a risk.
	Warnings []string
}

// ServerReport is one server's state and what it offers.
type ServerReport struct {
	*catalog.Shelf
	upstream.Status
}

// Isolation returns the one that the server has in effect.
func (s ServerReport) Isolation() config.Isolation {
	if s.Shared {
		return config.Shared
	}
	return s.Server.Isolation
}

// Check connects to every server once, unless offline, and reports on them. It serves no client.
func Check(ctx context.Context, c *config.Config, offline bool) *Report {
	rules := policy.New(c)
	shelves := catalog.New(c, rules, nil)
	alone, _ := cluster.New(cluster.Options{}) // which cannot fail without Redis
	defer alone.Close()
	pool := upstream.NewPool(c, alone, nil, oauth.NewBroker(oauth.Options{Cluster: alone, BaseURL: func() string { return c.BaseURL }}), observer{Catalog: shelves})
	defer pool.Close()
	if !offline {
		pool.Start()
		pool.Tried(ctx)
	}
	report := newReport(c, rules, shelves, pool)
	for i := 0; offline && i < len(report.Servers); i++ {
		report.Servers[i].State = "unchecked"
	}
	return report
}

func newReport(c *config.Config, rules *policy.Policy, shelves *catalog.Catalog, pool *upstream.Pool) *Report {
	// A server is listed before it is ready, so its status is read first.
	statuses := map[string]upstream.Status{}
	for key := range c.Servers {
		statuses[key] = pool.Server(key).Status()
	}
	r, offers := &Report{}, map[string][]policy.Target{}
	for _, shelf := range shelves.Shelves() {
		key := shelf.Server.Key
		r.Servers = append(r.Servers, ServerReport{shelf, statuses[key]})
		for _, pattern := range shelf.Unmatched {
			r.Warnings = append(r.Warnings, fmt.Sprintf("server %s: %q in includeTools or excludeTools matches no tool", key, pattern))
		}
		for _, warning := range pool.Server(key).Warnings() {
			r.Warnings = append(r.Warnings, "server "+key+": "+warning)
		}
		if statuses[key].State == upstream.Ready && !statuses[key].Unlisted {
			offers[key] = nil
			for _, item := range slices.Concat(shelf.Items[:]...) {
				offers[key] = append(offers[key], item.Target())
			}
		}
	}
	r.Warnings = slices.Concat(r.Warnings, rules.Unmatched(slices.AppendSeq(slices.Clone(c.Disabled), maps.Keys(c.Servers)), offers), c.Overlaps())
	if len(r.Servers) == 0 {
		r.Warnings = append(r.Warnings, "no server is configured under mcpServers")
	}
	return r
}
