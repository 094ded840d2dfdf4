// Package policy decides what a caller's roles allow. Lists and calls ask the
// same function, so that what is hidden cannot be used.
package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Target is a tool, prompt, resource or template, under its server's key and the
// server's own name for it, so that no renaming gets round a rule.
type Target struct {
	Server   string
	Kind     wire.Kind
	Name     string
	ReadOnly bool // the tool is annotated as read-only
}

// Decision is an answer and the rule behind it.
type Decision struct {
	Allowed bool
	Denied  bool // by a deny rule, and not only for want of an allow rule
	Reason  string
}

// Policy is a compiled set of roles. It never changes.
type Policy struct {
	roles map[string]role
}

type role struct{ allow, deny []*rule }

type rule struct {
	place    string // as in roles.developer.allow[0]
	decision Decision
	servers  patterns
	names    [len(wire.Kinds)]patterns // nil for a kind that the rule does not cover
	except   patterns
	readOnly bool
	source   config.Rule
}

// New compiles roles, and adds the built-in one.
func New(roles map[string]config.Role) *Policy {
	p := &Policy{roles: map[string]role{}}
	for name, r := range roles {
		p.roles[name] = role{compile(name, true, r.Allow), compile(name, false, r.Deny)}
	}
	everything := compile(config.AdminRole, true, []config.Rule{{Servers: []string{"*"}}})
	everything[0].decision.Reason = "allowed by the built-in role admin"
	p.roles[config.AdminRole] = role{allow: everything}
	return p
}

func compile(roleName string, allows bool, rules []config.Rule) []*rule {
	key, verb := "deny", "denied"
	if allows {
		key, verb = "allow", "allowed"
	}
	compiled := make([]*rule, len(rules))
	for i, source := range rules {
		place := fmt.Sprintf("roles.%s.%s[%d]", roleName, key, i)
		r := &rule{
			place: place, decision: Decision{allows, !allows, verb + " by " + place}, source: source,
			servers: newPatterns(source.Servers), except: newPatterns(source.Except), readOnly: source.ReadOnly,
		}
		for kind, names := range namesByKind(source) {
			if source.Tools == nil && source.Prompts == nil && source.Resources == nil {
				names = []string{"*"}
			}
			r.names[kind] = newPatterns(names)
		}
		compiled[i] = r
	}
	return compiled
}

func namesByKind(r config.Rule) [len(wire.Kinds)][]string {
	return [...][]string{wire.Tool: r.Tools, wire.Prompt: r.Prompts, wire.Resource: r.Resources, wire.Template: r.Resources}
}

// Decide says whether roles allow the use of t. Nothing is allowed unless a rule
// says so, and a deny rule of any role wins.
func (p *Policy) Decide(roles []string, t Target) Decision {
	name := readings{exact: t.Name}
	if t.Kind.HasURI() {
		name = readURI(t.Name)
	}
	decision := Decision{Reason: "no rule allows it"}
	for _, roleName := range roles {
		role := p.roles[roleName]
		for _, r := range role.deny {
			if r.matches(t, name) {
				return r.decision
			}
		}
		for _, r := range role.allow {
			if !decision.Allowed && r.matches(t, name) {
				decision = r.decision
			}
		}
	}
	return decision
}

// matches settles every doubt about how a server will read a name against the caller.
func (r *rule) matches(t Target, name readings) bool {
	if !r.servers.match(t.Server) || r.readOnly && t.Kind == wire.Tool && !t.ReadOnly {
		return false
	}
	if r.decision.Allowed {
		return name.surely(r.names[t.Kind]) && !name.possibly(r.except)
	}
	return name.possibly(r.names[t.Kind]) && !name.surely(r.except)
}

// Unmatched names each pattern that matches none of the servers, or nothing that
// they offer. Servers that are not in offers are taken to offer anything.
func (p *Policy) Unmatched(servers []string, offers map[string][]Target) []string {
	var found []string
	for _, name := range slices.Sorted(maps.Keys(p.roles)) {
		for _, r := range slices.Concat(p.roles[name].allow, p.roles[name].deny) {
			if name != config.AdminRole {
				found = append(found, r.unmatched(servers, offers)...)
			}
		}
	}
	return found
}

func (r *rule) unmatched(servers []string, offers map[string][]Target) (found []string) {
	for _, text := range r.source.Servers {
		if !slices.ContainsFunc(servers, newPattern(text).match) {
			found = append(found, fmt.Sprintf("%s: %q matches no server", r.place, text))
		}
	}
	var targets []Target
	for _, server := range servers {
		if offered, known := offers[server]; r.servers.match(server) {
			if !known {
				return found
			}
			targets = append(targets, offered...)
		}
	}
	if !slices.ContainsFunc(servers, r.servers.match) {
		return found
	}
	check := func(noun string, texts []string, kinds ...wire.Kind) {
		for _, text := range texts {
			p := newPattern(text)
			if !slices.ContainsFunc(targets, func(t Target) bool { return slices.Contains(kinds, t.Kind) && p.reaches(t) }) {
				found = append(found, fmt.Sprintf("%s: %q matches no %s of its servers", r.place, text, noun))
			}
		}
	}
	check("tool", r.source.Tools, wire.Tool)
	check("prompt", r.source.Prompts, wire.Prompt)
	check("resource", r.source.Resources, wire.Resource, wire.Template)
	check("tool, prompt or resource", r.source.Except, wire.Tool, wire.Prompt, wire.Resource, wire.Template)
	return found
}
