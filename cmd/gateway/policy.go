package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/admin"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func policyCommand(s *source) *cobra.Command {
	return group("policy", "Show why a call is allowed or refused, and try rules before they are in use", explainCommand(s), policyTestCommand(s), replayCommand(s))
}

func describeUser(issuer, subject, email string) string {
	if email != "" && email != subject {
		subject += " <" + email + ">"
	}
	return subject + " of " + issuer
}

// Use is a call, as a command's flags or a file of tests give it.
type Use struct {
	Server   string      `yaml:"server"`
	Tool     string      `yaml:"tool"`
	Prompt   string      `yaml:"prompt"`
	Resource string      `yaml:"resource"`
	Args     config.JSON `yaml:"args"`
	Profile  string      `yaml:"profile"`
}

func (u *Use) check(c *config.Config) (kind wire.Kind, name string, err error) {
	given := 0
	for k, text := range []string{wire.Tool: u.Tool, wire.Prompt: u.Prompt, wire.Resource: u.Resource} {
		if text != "" {
			kind, name, given = wire.Kind(k), text, given+1
		}
	}
	switch args := wire.Value(u.Args); {
	case given != 1:
		err = errors.New("name one tool, prompt or resource")
	case len(args) > 0 && (args.Kind() != '{' || !args.IsValid(audit.JSONOptions)):
		err = errors.New("the arguments must be a JSON object")
	case u.Profile != "" && c.Profiles[u.Profile] == nil:
		err = fmt.Errorf("there is no profile %+q: %s", u.Profile, config.Suggest(u.Profile, slices.Sorted(maps.Keys(c.Profiles))))
	case u.Server != "":
		if u.Server, err = admin.ServerNamed(c, u.Server); c.Servers[u.Server] != nil && strings.HasPrefix(name, *c.Servers[u.Server].Namespace+"__") {
			err = fmt.Errorf("%+q has its namespace: leave out that, or the server", name)
		}
	}
	return kind, name, err
}

// route finds what is used, and decides as for a list.
func (u *Use) route(c *config.Config, view *catalog.View, kind wire.Kind, name string) (route catalog.Route, err error) {
	switch {
	case u.Server != "":
		route = view.Direct(u.Server, kind, name)
	case kind == wire.Tool:
		route = admin.ResolveTool(c, view, name)
	case kind == wire.Prompt:
		route = view.Guess(kind, name)
	default:
		route = view.Resolve(kind, name)
	}
	switch noun := wire.Kinds[kind].Noun; {
	case route.Choices != nil:
		err = fmt.Errorf("several servers have the %s %+q: name one of %s", noun, name, strings.Join(route.Choices, ", "))
	case route.Server == nil && u.Server != "":
		err = fmt.Errorf("the server %s is disabled", u.Server)
	case route.Server == nil:
		err = fmt.Errorf("cannot tell which server has the %s %+q: give the server, or its name with its namespace", noun, name)
	}
	return route, err
}

// The words for a decision.
const allow, deny, confirm, approve = "allow", "deny", "confirm", "approve"

func verdictOf(d policy.Decision) string {
	if !d.Allowed {
		return deny
	}
	return map[config.Approval]string{config.NoApproval: allow, config.ByUser: confirm, config.ByApprover: approve}[d.Approval]
}
