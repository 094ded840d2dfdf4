package admin

import (
	"cmp"
	"context"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/gateway/status"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream"
)

// Status is how the replicas are doing, and the servers for the one that answers.
type Status struct {
	Replica  string           `json:"replica"`
	Replicas []status.Replica `json:"replicas"`
	Servers  []Server         `json:"servers"`
	Warnings []string         `json:"warnings"`
}

// Server is one server's state.
type Server struct {
	status.Server
	Namespace   string           `json:"namespace"`
	Transport   string           `json:"transport"`
	Isolation   config.Isolation `json:"isolation"`
	Pinned      bool             `json:"pinned"`
	Tools       int              `json:"tools"`
	Prompts     int              `json:"prompts"`
	Resources   int              `json:"resources"` // templates too
	Invalid     []string         `json:"invalid"`   // why items are withheld from clients
	LastError   string           `json:"lastError"`
	LastErrorAt time.Time        `json:"lastErrorAt,omitzero"`
	Stderr      string           `json:"stderr"`
}

func (a *api) status(c *call) error {
	return answer(c, gateway.Action{Needs: administer, Routine: true}, func(ctx context.Context) (all Status, _ error) {
		settings, report := a.Gateway.Config(), a.Gateway.Report()
		board := status.NewBoard(a.Cluster, settings.DataDir)
		all.Replica, all.Warnings = a.Cluster.Name(), report.Warnings
		var unclosed []audit.Unclosed
		if a.Cluster.Shared() {
			ctx, cancel := context.WithTimeout(ctx, cluster.Briefly)
			defer cancel()
			unclosed, _ = a.store().Unclosed(ctx) // an outage shows in the reports
		}
		var err error
		if all.Replicas, err = board.All(); err != nil {
			all.Warnings, unclosed = append(all.Warnings, "Redis cannot be reached, so other replicas are not shown"), nil
		}
		for _, j := range status.LeftBehind(unclosed, all.Replicas) {
			all.Warnings = append(all.Warnings, status.Advice(j))
		}
		for _, r := range all.Replicas {
			for i := range r.Servers {
				r.Servers[i].Problem = upstream.WithoutStderr(r.Servers[i].Problem)
			}
		}
		for _, s := range report.Servers {
			trouble := a.Gateway.Trouble(s.Server.Key)
			if s.Isolation() == config.Shared && !c.may(config.ReadPayloads) { // its one process runs the calls too
				s.Problem, trouble.LastError, trouble.Stderr = upstream.WithoutStderr(s.Problem), upstream.WithoutStderr(trouble.LastError), ""
			}
			all.Servers = append(all.Servers, Server{
				Key: s.Server.Key, State: string(s.State), Protocol: s.Version, Problem: s.Problem,
				Namespace: *s.Server.Namespace, Transport: cmp.Or(s.Transport, s.Server.Transport, "http"), Isolation: s.Isolation(), Pinned: s.Server.Pin,
				Tools: len(s.Items[wire.Tool]), Prompts: len(s.Items[wire.Prompt]), Resources: len(s.Items[wire.Resource]) + len(s.Items[wire.Template]),
				Invalid: s.Withheld, LastError: trouble.LastError, LastErrorAt: trouble.At, Stderr: trouble.Stderr,
			})
		}
		for _, key := range settings.Disabled {
			all.Servers = append(all.Servers, Server{Key: key, State: "disabled"})
		}
		return all, nil
	})
}
