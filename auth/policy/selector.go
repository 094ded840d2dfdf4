package policy

import (
	"errors"
	"strings"

	"github.com/mcpgateway/mcp-gateway/auth/condition"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Target is a tool, prompt, resource or template, under its server's key and the
// server's own name for it, so that no renaming gets round a rule.
type Target struct {
	Server      string
	Kind        wire.Kind
	Name        string
	Annotations wire.Object // of a tool
}

// Query is one caller's use of a target.
type Query struct {
	Target
	Caller *wire.Caller
	// Args is nil if the arguments are not known, as in a list. Those of a resource are always known to be none.
	Args wire.Value
	// Recorded says that Args and the claims are stored copies, in which secrets are masked.
	Recorded bool
	// Undescribed says that the tool's annotations are not known.
	Undescribed bool
	// AnyClaims says that the caller's claims and groups are not known.
	AnyClaims bool
}

// NoArgs is the arguments of a request that has none.
var NoArgs = wire.Value("{}")

func (q *Query) readings() readings {
	if q.Kind.HasURI() {
		return readURI(q.Name)
	}
	return readings{exact: q.Name}
}

// selector is a compiled [config.Selector].
type selector struct {
	servers patterns
	names   [len(wire.Kinds)]patterns // nil for a kind that it does not cover
	except  patterns
	grants  bool   // what it selects is gained, and not lost
	place   string // as in roles.developer.allow[0]
	config.Selector
}

func (p *Policy) newSelector(place string, grants bool, source config.Selector) *selector {
	s := &selector{place: place, grants: grants, Selector: source, servers: p.patternsOf(source.Servers), except: p.patternsOf(source.Except)}
	for kind, names := range [...][]string{wire.Tool: s.Tools, wire.Prompt: s.Prompts, wire.Resource: s.Resources, wire.Template: s.Resources} {
		if s.Tools == nil && s.Prompts == nil && s.Resources == nil {
			names = []string{"*"}
		}
		s.names[kind] = p.patternsOf(names)
	}
	p.selectors = append(p.selectors, s)
	return s
}

// patternsOf gives the rules that repeat a list one copy of it, which keeps many roles within the processor's cache.
func (p *Policy) patternsOf(texts []string) patterns {
	key := strings.Join(texts, "\x00")
	if p.patterns[key] == nil {
		p.patterns[key] = newPatterns(texts)
	}
	return p.patterns[key]
}

// verdict is whether a selector selects a query.
type verdict int

const (
	other   verdict = iota // it is about something else
	unmet                  // its condition is false
	failed                 // its condition has failed
	unknown                // that depends on what the query does not have
	met
)

var readOnly = wire.Object{wire.Field("readOnlyHint", wire.Value("true")), wire.Field("openWorldHint", wire.Value("false"))}

// judge settles every doubt about how a server will read a name against the caller. The
// error comes with failed.
func (s *selector) judge(q *Query, name readings) (verdict, error) {
	isTool := q.Kind == wire.Tool
	switch {
	case !s.servers.match(q.Server),
		s.grants && (!name.surely(s.names[q.Kind]) || name.possibly(s.except)),
		!s.grants && (!name.possibly(s.names[q.Kind]) || name.surely(s.except)):
		return other, nil
	case isTool && q.Undescribed && (s.ReadOnly || s.Condition != nil && s.Condition.Annotated):
		return unknown, nil
	case isTool && s.ReadOnly && !q.Annotations.True("readOnlyHint"):
		return other, nil
	case s.Condition == nil:
		return met, nil
	case q.AnyClaims && s.Condition.Personal:
		return unknown, nil
	}
	in := condition.Input{Server: q.Server, Name: q.Name, Annotations: q.Annotations, Caller: q.Caller, Args: q.Args, Recorded: q.Recorded}
	if !isTool {
		in.Annotations = readOnly
	}
	if q.Kind.HasURI() {
		in.Args = NoArgs
	}
	switch holds, err := s.Condition.Holds(&in); {
	case errors.Is(err, condition.ErrUnknown):
		return unknown, nil
	case err != nil:
		return failed, err
	case holds:
		return met, nil
	}
	return unmet, nil
}

// selects is judge for a query that lacks nothing. A condition that fails counts against the caller.
func (s *selector) selects(q *Query) bool {
	v, _ := s.judge(q, q.readings())
	return v == met || v >= failed && !s.grants
}

// deniesAll reports whether a deny rule leaves nothing of a server, whatever that has.
func (s *selector) deniesAll(server string) bool {
	return s.servers.match(server) && s.Tools == nil && s.Prompts == nil && s.Resources == nil && s.Except == nil && !s.ReadOnly && s.Condition == nil
}
