package policy

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/property"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestAGlobAgreesWithARegularExpression(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		pattern, text := rapid.StringMatching(`[ab.*]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab./]{0,7}`).Draw(t, "text")
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(text)
		if got := newPattern(pattern).match(text); got != want {
			t.Fatalf("got %v", got)
		}
	})
}

func TestDecisions(t *testing.T) {
	all := []string{"*"}
	p := New(map[string]config.Role{
		"tools":   {Allow: []config.Rule{{Servers: []string{"a"}, Tools: all, Except: []string{"pay"}}}},
		"payer":   {Allow: []config.Rule{{Servers: all, Tools: []string{"pay"}}}},
		"docs":    {Allow: []config.Rule{{Servers: all, Resources: []string{"file:///docs/*.md"}}}},
		"careful": {Deny: []config.Rule{{Servers: all, Tools: []string{"pay"}, Resources: []string{"file:///secret/*", "https://vault/*"}}}},
	})
	for _, c := range []struct {
		roles, name string
		kind        wire.Kind
		want        string
	}{
		{"", "x", wire.Tool, "no rule allows it"},
		{"unknown", "x", wire.Tool, "no rule allows it"},
		{"tools", "x", wire.Tool, "allowed by roles.tools.allow[0]"},
		{"tools", "x", wire.Prompt, "no rule allows it"},
		{"tools", "pay", wire.Tool, "no rule allows it"},
		{"tools payer", "pay", wire.Tool, "allowed by roles.payer.allow[0]"},
		{"admin careful", "pay", wire.Tool, "denied by roles.careful.deny[0]"},
		{"docs", "file:///docs/a/b.md", wire.Resource, "allowed by roles.docs.allow[0]"},
		{"docs", "file:///docs/key#.md", wire.Resource, "no rule allows it"},
		{"docs", "file:///docs/%2e%2e/a.md", wire.Resource, "no rule allows it"},
		{"admin", "file:///a/../b", wire.Resource, "allowed by the built-in role admin"},
		{"admin careful", "FILE://localhost//%53ecret\\a", wire.Resource, "denied by roles.careful.deny[0]"},
		{"admin careful", "file:secret/a", wire.Resource, "denied by roles.careful.deny[0]"},
		{"admin careful", "\x01 file:///secret/a", wire.Resource, "denied by roles.careful.deny[0]"},
		{"admin careful", "https:vault/a", wire.Resource, "denied by roles.careful.deny[0]"},
		{"admin careful", "https://me@vault.:443/a", wire.Resource, "denied by roles.careful.deny[0]"},
		{"admin careful", "file:///secret", wire.Resource, "denied by roles.careful.deny[0]"},
		{"admin careful", "file:///open/../secret/a", wire.Resource, "denied by roles.careful.deny[0]"},
	} {
		got := p.Decide(strings.Fields(c.roles), Target{Server: "a", Kind: c.kind, Name: c.name})
		if got.Reason != c.want || got.Allowed != strings.HasPrefix(c.want, "allowed") {
			t.Errorf("%q for %q: got %+v, want %q", c.name, c.roles, got, c.want)
		}
	}
}
