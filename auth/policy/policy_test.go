package policy

import (
	"fmt"
	"os"
	"path/filepath"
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
	p := compile(t, `roles:
  tools: {allow: [{servers: [a], tools: ["*"], except: [pay]}]}
  payer: {allow: [{servers: ["*"], tools: [pay]}]}
  docs: {allow: [{servers: ["*"], resources: ["file:///docs/*.md"]}]}
  careful: {deny: [{servers: ["*"], tools: [pay], resources: ["file:///secret/*", "https://vault/*"]}]}`)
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
		got := p.Decide(&Query{Caller: &wire.Caller{Roles: strings.Fields(c.roles)}, Server: "a", Kind: c.kind, Name: c.name})
		if got.Reason != c.want || got.Allowed != strings.HasPrefix(c.want, "allowed") {
			t.Errorf("%q for %q: got %+v, want %q", c.name, c.roles, got, c.want)
		}
	}
}

func compile(t *testing.T, text string) *Policy {
	t.Helper()
	path := filepath.Join(t.TempDir(), "gateway.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(path, config.Options{DataDir: "."})
	if err != nil {
		t.Fatal(err)
	}
	return New(c)
}

func TestConditions(t *testing.T) {
	const holds, fails, broken, depends = "holds", "is false", "failed", "depends"
	for _, c := range []struct{ when, args, want string }{
		{`args.amount <= 100`, `{"amount":100}`, holds},
		{`args.amount <= 100`, `{"amount":1e2}`, holds},
		{`args.amount <= 100`, `{"amount":100.5}`, fails},
		{`args.amount <= 100`, `{"amount":"5"}`, broken},
		{`args.amount <= 100`, `{"amount":null}`, broken},
		{`args.amount <= 100`, `{}`, broken},
		{`args.amount <= 100`, `{"amount":1,"amount":500}`, broken},
		{`args.amount <= 100`, `{"amount":1,"\u0061mount":500}`, broken},
		{`args.amount <= 100`, `{"amount":1,"Amount":500}`, broken},
		{`args.amount <= 100`, `{"amount":1,"other":1,"OTHER":2}`, holds},
		{`args.amount <= 100`, ``, depends},
		{`!has(args.force)`, `{"Force":true}`, broken},
		{`!("force" in args)`, `{"FORCE":true}`, broken},
		{`!args.?force.orValue(false)`, `{"Force":true}`, broken},
		{`!args.?force.orValue(false)`, `{}`, holds},
		{`args.to.kind == "x"`, `{"to":{"kind":"x","\u212aind":"y"}}`, broken},
		{`args.id == 9007199254740993`, `{"id":9007199254740993}`, holds},
		{`args.id == 9007199254740992`, `{"id":9007199254740993}`, fails},
		{`args.id == 9007199254740992`, `{"id":9007199254740993.0}`, broken},
		{`args.id > 0`, `{"id":18446744073709551615}`, holds},
		{`args.paths.all(p, p.startsWith("/srv/"))`, `{"paths":["/srv/a","/srv/b"]}`, holds},
		{`args.paths.all(p, p.startsWith("/srv/"))`, `{"paths":["/srv/a","/etc"]}`, fails},
		{`args.paths.all(p, p.startsWith("/srv/"))`, ``, depends},
		{`!("a" in args.names)`, `{"names":["a\ud800"]}`, broken},
		{`args.all(k, k in ["a", "b"])`, `{"a":1,"b":2}`, holds},
		{`args.all(k, k in ["a", "b"])`, `{"a":1,"a":2}`, broken},
		{`args == {"a": [1, {"b": null}]}`, `{"a":[1,{"b":null}]}`, holds},
		{`args.l.all(a, args.l.all(b, args.l.all(c, a + b + c >= 0)))`, `{"l":[` + strings.Repeat("1,", 999) + `1]}`, broken},
		{`int(args.password) > 0`, `{"password":"hunter2"}`, broken},
		{`{"a": true}[args.password]`, `{"password":"hunter2"}`, broken},
		{`args.o == {"n": 10}`, `{"o":{"n":1e300}}`, broken},
		{`[{"n": 10}] == args.l`, `{"l":[{"n":1e300}]}`, broken},
		{`size(args.l) == 1`, `{"l":` + strings.Repeat("[", 200) + `"` + strings.Repeat("x", 1<<20) + `"` + strings.Repeat("]", 200) + `}`, broken},
		{`args.flag`, `{"flag":"yes"}`, broken},
		{`claims.dept == "ops" && args.x == 1`, ``, depends},
		{`claims.dept == "hr" && args.x == 1`, ``, fails},
		{`"eng" in groups && server == "a" && name == "x"`, ``, holds},
		{`annotations.destructiveHint && !annotations.readOnlyHint && annotations.title == "X"`, ``, holds},
	} {
		p := compile(t, fmt.Sprintf("roles: {may: {allow: [{servers: [a], when: %[1]q}]}, never: {deny: [{servers: [a], when: %[1]q}]}}", c.when))
		q := &Query{Server: "a", Name: "x", Annotations: wire.Object{wire.Text("title", "X")}}
		if c.args != "" {
			q.Args = wire.Value(c.args)
		}
		decide := func(roles ...string) Decision {
			q.Caller = &wire.Caller{Roles: roles, Groups: []string{"eng"}, Claims: wire.Object{wire.Text("dept", "ops")}}
			return p.Decide(q)
		}
		allowed, denied := decide("may"), decide("admin", "never")
		if allowed.Allowed != (c.want == holds || c.want == depends) || allowed.Depends != (c.want == depends) || !allowed.Allowed && !strings.Contains(allowed.Reason, c.want) {
			t.Errorf("allow when %s on %.50s: got %+v, and it %s", c.when, c.args, allowed, c.want)
		}
		if denied.Denied != (c.want == holds || c.want == broken) || denied.Depends != (c.want == depends) || strings.Contains(denied.Reason, "hunter2") {
			t.Errorf("deny when %s on %.50s: got %+v, and it %s", c.when, c.args, denied, c.want)
		}
	}
}

func TestTheStrictestApprovalWins(t *testing.T) {
	p := compile(t, `roles:
  all: {allow: [{servers: [a]}]}
  asks: {allow: [{servers: [a], approval: user}]}
  large: {allow: [{servers: [a], when: args.n > 100, approval: approver}]}`)
	for _, c := range []struct {
		roles, args string
		allowed     bool
		want        config.Approval
	}{
		{"all", `{"n":500}`, true, config.NoApproval},
		{"admin asks", `{}`, true, config.ByUser},
		{"all large", `{"n":5}`, true, config.NoApproval},
		{"all asks large", `{"n":500}`, true, config.ByApprover},
		{"large asks", `{"n":500}`, true, config.ByApprover},
		{"all large", `{"n":"500"}`, true, config.ByApprover},
		{"large", `{"n":"500"}`, false, config.NoApproval},
	} {
		got := p.Decide(&Query{Server: "a", Name: "x", Caller: &wire.Caller{Roles: strings.Fields(c.roles)}, Args: wire.Value(c.args)})
		if got.Allowed != c.allowed || got.Approval != c.want {
			t.Errorf("%s with %s: got %+v", c.roles, c.args, got)
		}
	}
}
