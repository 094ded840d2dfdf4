package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
	"github.com/mcpgateway/mcp-gateway/internal/property"
)

// trial is one call, and what is true of it.
type trial struct {
	server, tool, department string
	readOnly                 bool
	amount                   *int
}

// conditions has for each expression what it comes to: true, false, or nil if it fails.
var conditions = map[string]func(trial) *bool{
	"":                          func(trial) *bool { return new(true) },
	"claims.department == 'hr'": func(c trial) *bool { return new(c.department == "hr") },
	"annotations.readOnlyHint":  func(c trial) *bool { return new(c.readOnly) },
	"has(args.amount)":          func(c trial) *bool { return new(c.amount != nil) },
	"args.amount <= 100": func(c trial) *bool {
		if c.amount == nil {
			return nil
		}
		return new(*c.amount <= 100)
	},
}

type randomRule struct {
	Servers  []string `json:"servers"`
	Tools    []string `json:"tools,omitempty"`
	Except   []string `json:"except,omitempty"`
	ReadOnly bool     `json:"readOnly"`
	When     string   `json:"when,omitempty"`
}

func (r randomRule) covers(c trial, ifItFails bool) bool {
	oneOf := func(patterns []string, name string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool { return must(path.Match(pattern, name)) })
	}
	holds := conditions[r.When](c)
	return oneOf(r.Servers, c.server) && (len(r.Tools) == 0 || oneOf(r.Tools, c.tool)) && !oneOf(r.Except, c.tool) && (!r.ReadOnly || c.readOnly) &&
		(holds == nil && ifItFails || holds != nil && *holds)
}

type randomRole struct {
	Members []string     `json:"members"`
	Allow   []randomRule `json:"allow"`
	Deny    []randomRule `json:"deny"`
}

func TestCallsListsAndExplainAgreeOnRandomPolicies(t *testing.T) {
	names, servers, groups := []string{"get", "get_all", "put", "drop"}, []string{"a", "b"}, []string{"g0", "g1", "g2"}
	some := func(least, most int, of ...string) *rapid.Generator[[]string] {
		return rapid.SliceOfN(rapid.SampledFrom(of), least, most)
	}
	rule := rapid.Custom(func(t *rapid.T) randomRule {
		return randomRule{
			some(1, 2, "*", "a", "b").Draw(t, "servers"), some(0, 2, append(names, "get*", "*")...).Draw(t, "tools"), some(0, 1, names...).Draw(t, "except"),
			rapid.IntRange(0, 4).Draw(t, "readOnly") == 4, rapid.SampledFrom(append([]string{"has(args.amount)", "", "args.amount <= 100", ""}, slices.Sorted(maps.Keys(conditions))...)).Draw(t, "when"),
		}
	})
	i, puppets, fixed := startIssuer(t, ""), map[string]*puppet.Server{}, "mcpServers:\n"
	for _, key := range servers {
		server, entry := remote(t, puppet.Options{Era: modern})
		puppets[key], fixed = server, fixed+"  "+key+": {"+entry+"}\n"
	}
	fixed += fmt.Sprintf("auth: {localTokens: true, issuers: [{issuer: %q, audience: %q}]}\n", i.url, audience)
	d, run, seen := start(t, "%s", fixed), 0, map[string]int{}
	admin := d.connect(modern, "root")

	property.CheckTimes(t, 25, func(t *rapid.T) {
		run++
		roles, readOnly := map[string]randomRole{}, map[string]bool{}
		for n := range 3 {
			roles[fmt.Sprint("r", n)] = randomRole{
				some(1, 2, "group:g0", "group:g1", "group:g2").Draw(t, "members"),
				append([]randomRule{}, rapid.SliceOfN(rule, 0, 3).Draw(t, "allow")...), append([]randomRule{}, rapid.SliceOfN(rule, 0, 1).Draw(t, "deny")...),
			}
		}
		for _, key := range servers {
			var tools []json.RawMessage
			for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom(names), 2, 4, rapid.ID).Draw(t, "catalog") {
				readOnly[key+"__"+name] = rapid.Bool().Draw(t, "annotation")
				tools = append(tools, fmt.Appendf(nil, `{"name":%q,"title":"%s %d.","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":%v}}`, name, key, run, readOnly[key+"__"+name]))
			}
			puppets[key].SetTools(tools...)
			eventually(d.t, "the catalog", func() bool {
				return strings.Contains(admin.request("tools/list", "").body, fmt.Sprintf("%s %d.", key, run))
			})
		}
		d.reconfigure("%sroles: %s\nlimits: {sessions: %d}", fixed, puppet.JSON(roles), run)
		user, department, own := fmt.Sprint("user", run), rapid.SampledFrom([]string{"hr", "it"}).Draw(t, "department"), some(1, 3, groups...).Draw(t, "groups")
		c := d.stranger(modern, i.token(jwt.MapClaims{"sub": user, "groups": own, "department": department}))
		listed, explained := c.list("tools"), map[string]bool{}

		for _, key := range servers {
			for _, name := range names {
				for _, amount := range []*int{nil, new(50), new(500)} {
					shown, arguments := key+"__"+name, "{}"
					if amount != nil {
						arguments = fmt.Sprintf(`{"amount":%d}`, *amount)
					}
					_, exists := readOnly[shown]
					call, allowed, denied := trial{key, name, department, readOnly[shown], amount}, false, false
					for _, role := range roles {
						if slices.ContainsFunc(own, func(group string) bool { return slices.Contains(role.Members, "group:"+group) }) {
							allowed = allowed || slices.ContainsFunc(role.Allow, func(r randomRule) bool { return r.covers(call, false) })
							denied = denied || slices.ContainsFunc(role.Deny, func(r randomRule) bool { return r.covers(call, true) })
						}
					}
					ran, inList := c.call(shown, arguments).ran(), slices.Contains(listed, shown)
					if ran != (exists && allowed && !denied) || ran && !inList {
						t.Fatalf("%s with %s: ran %v, listed %v; exists %v, allowed %v, denied %v", shown, arguments, ran, inList, exists, allowed, denied)
					}
					// A command takes long, so it explains one call of each kind.
					kind := fmt.Sprint(exists, allowed, denied, inList)
					if seen[kind]++; explained[kind] {
						continue
					}
					explained[kind] = true
					e := decode[struct {
						Decision, Reason string
						Listed           bool
					}](d.t, []byte(d.mustRun("policy", "explain", "--json", "--user", user, "--tool", shown, "--args", arguments)))
					if (e.Decision == "allow") != ran || e.Listed != inList || exists && inList && e.Reason != d.lastRecord("--subject", user).Reason {
						t.Fatalf("%s with %s: ran %v, listed %v, and is explained as %+v", shown, arguments, ran, inList, e)
					}
				}
			}
		}
	})
	for _, kind := range []string{"true true false true", "true true true false", "true true true true", "true false false true", "false true false false"} {
		if seen[kind] == 0 {
			t.Errorf("no call was of the kind %q: %v", kind, seen)
		}
	}
}

func TestPolicyTestsNeedNoServerSecretOrDatabase(t *testing.T) {
	t.Parallel()
	d := configure(t, `secret: ${UNSET}
databaseUrl: ${UNSET}
mcpServers: {shop: {url: "${UNSET}", namespace: s, pin: true, excludeTools: [gone]}}
auth: {issuers: [{issuer: "https://login.example.com", audience: x, groupsClaim: realm_access.roles}]}
roles:
  support:
    members: ["group:support"]
    allow:
      - {servers: [shop], readOnly: true}
      - {servers: [shop], tools: [refund, gone], when: "args.id == 9007199254740993"}
      - {servers: [shop], tools: [close], approval: approver}`)
	const good = `tests:
  - {groups: support, tool: s__refund, args: {id: 9007199254740993}, expect: allow, rule: "roles.support.allow[1]"}
  - {roles: [support], server: shop, tool: refund, args: {id: 9007199254740992}, expect: deny}
  - {claims: {realm_access: {roles: [support]}}, tool: shop/get, annotations: {readOnlyHint: true}, expect: allow}
  - {groups: [support], tool: s__get, expect: deny}
  - {groups: [support], tool: s__close, expect: approve}
  - {groups: [support], resource: "s+memo:a", expect: allow}
  - {roles: admin, tool: s__gone, expect: deny}
  - {user: ann, prompt: s__p, expect: deny}
`
	d.write("good.yaml", "\ufeff"+strings.ReplaceAll(good, "\n", "\r\n"))
	contains(t, d.mustRun("policy", "test", "good.yaml"), "all 8 tests passed")
	d.write("bad.yaml", good+`  - {name: too much, groups: [support], tool: s__refund, args: {id: 1}, expect: allow}
  - {roles: [supprot], tool: s__get, expect: deny}
  - {groups: [support], tool: shp__get, expect: deny}`)
	stdout, stderr, code := d.run("policy", "test", "bad.yaml")
	contains(t, fmt.Sprint(stdout, stderr, code), "bad.yaml:10: too much: expected allow, got deny", `did you mean "support"`, "cannot tell which server", "3 of 11 tests failed\n1")
	d.write("misspelt.yaml", "tests: [{group: a}]")
	_, stderr, _ = d.run("policy", "test", "misspelt.yaml")
	contains(t, stderr, `did you mean "groups"`)
}

func TestReplayListsWhoGainsAndLoses(t *testing.T) {
	t.Parallel()
	i := startIssuer(t, "")
	config := fmt.Sprintf("mcpServers: {a: {%s}}\nauth: {issuers: [{issuer: %q, audience: %q}]}\n", child(puppet.Options{Tools: []string{"refund", "drop", "login"}}), i.url, audience)
	d := start(t, "%sroles: {dev: {members: ['group:engineering'], allow: [{servers: [a], except: [drop]}]}}", config)
	ann, bob := d.stranger(modern, i.token(jwt.MapClaims{"sub": "ann"})), d.stranger(modern, i.token(jwt.MapClaims{"sub": "bob", "groups": []string{"ops"}}))
	for _, arguments := range []string{`{"amount":5}`, `{"amount":500}`, `{"amount":600}`, `{"amount":5,"text":"` + strings.Repeat("x", 50_000) + `"}`} {
		ann.call("a__refund", arguments).ok()
	}
	ann.call("a__login", `{"token":"abc"}`).ok()
	ann.call("a__run", puppet.Script{Error: []byte(`{"code":1,"message":"denied by x; allowed by y with approval: user"}`)})
	bob.call("a__drop", "{}")
	bob.call("a__run", "{}")
	contains(t, d.mustRun("policy", "replay"), "8 calls judged: 0 gained, 0 lost")
	d.write("draft.yaml", "secret: ${UNSET}\n"+config+`roles:
  dev: {members: ["group:engineering"], allow: [{servers: [a], tools: [run], approval: user}, {servers: [a], tools: [refund], when: args.amount < 100}, {servers: [a], tools: [login], when: "args.token == 'abc'"}]}
  ops: {members: ["group:ops"], allow: [{servers: [a], tools: [drop]}]}`)
	var got []string
	for _, f := range decode[struct {
		Findings []struct {
			Change, Subject, Name, After string
			Calls                        int
		}
	}](t, []byte(d.mustRun("policy", "replay", "draft.yaml", "--since", "7d", "--json"))).Findings {
		got = append(got, fmt.Sprint(f))
	}
	equal(t, "the findings", got, []string{"{gain bob drop allow 1}", "{lose ann refund deny 2}", "{lose ann run confirm 1}", "{unjudged ann login  1}", "{unjudged ann refund  1}"})
	contains(t, d.mustRun("policy", "replay", "draft.yaml"), "masked as a secret", "has them cut or left out", d.lastRecord("--name", "login").ID, "2 could not be judged")
}
