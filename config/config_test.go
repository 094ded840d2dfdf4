package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func load(t *testing.T, name, text string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{name: text, "key.txt": "from a file\r\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, name), Options{})
}

func TestEachClientsFileGivesTheSameServers(t *testing.T) {
	t.Setenv("DOCS_KEY", "k: #1")
	const child = `"command": "files", "args": ["--root", "A Folder"], "env": {"DEPTH": 3}`
	for client, text := range map[string]string{
		"claude": `{"theme": "dark", "mcpServers": {"files": {` + child + `},
			"docs": {"type": "http", "url": "http://127.0.0.1:9/mcp", "headers": {"X-Key": "${DOCS_KEY}"}}}}`,
		"vscode": `{"inputs": [{"id": "docs-key"}], // asked for at the start
			"servers": {"files": {"type": "stdio", ` + child + `}, "docs": {"url": "http://127.0.0.1:9/mcp", "headers": {"X-Key": "${input:docs-key}"},},}}`,
		"windsurf": `{"mcpServers": {"files": {` + child + `, "alwaysAllow": []}, "old": {"command": "${UNSET}", "disabled": true},
			"docs": {"serverUrl": "http://127.0.0.1:9/mcp", "headers": {"X-Key": "${env:DOCS_KEY}"}}}}`,
		"gemini": `{"mcp": {"excluded": ["old"]}, "mcpServers": {"files": {` + child + `, "timeout": 30000, "trust": true}, "old": {"command": "x"},
			"docs": {"httpUrl": "http://127.0.0.1:9/mcp", "headers": {"X-Key": "$DOCS_KEY"}}}}`,
	} {
		for saved, text := range map[string]string{"clean": text, "on Windows": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
			c, err := load(t, "servers.json", text)
			if err != nil {
				t.Fatalf("%s, %s: %v", client, saved, err)
			}
			var got []string
			for _, s := range c.SortedServers() {
				got = append(got, fmt.Sprintf("%s %s%s %q %v %v %s %v", s.Key, s.Command, s.URL, s.Args, s.Env, s.Headers, s.Isolation, s.Timeout))
			}
			want := []string{`docs http://127.0.0.1:9/mcp [] map[] map[X-Key:k: #1] session 5m0s`, `files files ["--root" "A Folder"] map[DEPTH:3] map[] user 5m0s`}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %s: got %q", client, saved, got)
			}
		}
	}
}

func TestReferences(t *testing.T) {
	t.Setenv("X", `a: [b] "${Y}" $(c)`)
	t.Setenv("EMPTY", "")
	c, err := load(t, "g.yaml", `mcpServers: {a: {command: x, args: ["${X}", "${env:X}", "${EMPTY:-else}", "${file:key.txt}", "$${X}", "$X", "${userDir}/f", 010, no]}}`)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, arg := range c.Servers["a"].Args {
		got = append(got, WithUserDir(arg, "/u"))
	}
	if want := []string{os.Getenv("X"), os.Getenv("X"), "else", "from a file", "${X}", "$X", "/u/f", "010", "no"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestFaultsNameTheirPlaceAndCause(t *testing.T) {
	t.Setenv("PASSWORD", "hunter2")
	for text, want := range map[string]string{
		"roles:\n  r:\n    denny: []":                                                                                                             `g.yaml:3: roles.r.denny: unknown key "denny": did you mean "deny"?`,
		"roles: {r: {deny: [{servers: [a], tools: }]}}":                                                                                           "has no value",
		"auth: {signIn: {issuer: 'https://a/'}}":                                                                                                  "auth.signIn.clientId",
		"listen: ':80'\nauth: {signIn: {issuer: 'https://a/', clientId: g}}":                                                                      "needs publicUrl",
		"publicUrl: http://mcp.example.com\nmcpServers: {a: {url: 'https://a/', auth: {type: oauth}}}":                                            "must start with https://",
		"auth: {signIn: {issuer: 'https://a/', clientId: g, clients: {c: {redirectUris: ['http://c/']}}}}":                                        "must start with https://",
		"auth: {signIn: {issuer: 'https://a/', clientId: g, allowedRedirects: ['*.example.com']}}":                                                "must be a host name",
		"auth: {signIn: {issuer: 'https://a/', clientId: g, parameters: {state: x}}}":                                                             "is set by the gateway",
		"auth: {signIn: {issuer: 'https://a/', clientId: g, groupsClaim: g}, issuers: [{issuer: 'https://a/', audience: a}]}":                     "belongs in auth.issuers[0]",
		"auth: {signIn: {issuer: 'https://a/', clientId: g}, issuers: [{issuer: 'https://b/', audience: a}]}\nroles: {r: {members: ['group:g']}}": "must name its issuer",
		"mcpServers: {a: {url: 'https://a/', auth: {}}}":                                                                                          "mcpServers.a.auth.type: must be one of",
		"mcpServers: {a: {url: 'https://a/', auth: {type: jwt, clientId: g}}}":                                                                    "clientId: is not for the type jwt",
		"mcpServers: {a: {url: 'https://a/', isolation: shared, auth: {type: oauth}}}":                                                            "each user has a credential of their own",
		"mcpServers: {a: {url: 'https://a/', headers: {authorization: x}, auth: {type: token}}}":                                                  "headers or url set too",
		"mcpServers: {a: {url: 'https://a/', auth: {type: client-credentials, clientId: g}}}":                                                     "clientSecret: is needed",
		"mcpServers: {a: {url: 'https://a/', auth: {type: oauth, clientId: g, privateKey: '${PASSWORD}'}}}":                                       "private key in PEM form",
		"mcpServers: {a: {url: 'https://a/', auth: {type: token-exchange, clientId: g}}}":                                                         "must say where tokens are exchanged",
		"mcpServers: {a: {url: 'https://a/', auth: {type: token-exchange, clientId: g, issuer: 'https://a/'}}}":                                   "must name the one issuer",
		"mcpServers: {a: {command: x, auth: {type: token}}}":                                                                                      "must name the variable",
		"mcpServers: {a: {command: x, auth: {type: oauth}}}":                                                                                      "is for a server with a url",
		"roles: {r: {allow: [{tools: [a]}]}}":                                                                                                     "must name at least one server",
		"roles: {r: {allow: [{servers: [a], when: x}]}}":                                                                                          "roles.r.allow[0].when: at character 1: undeclared reference to 'x'",
		"rateLimits: {r: {rate: 1/minute, when: ''}}":                                                                                             "is empty",
		"roles: {r: {deny: [{servers: [a], when: ' '}]}}":                                                                                         "is empty",
		"roles: {r: {deny: [{servers: [a], when: name}]}}":                                                                                        "true or false",
		"roles: {r: {deny: [{servers: [a], when: annotations.readonlyHint}]}}":                                                                    "no annotation readonlyHint",
		"roles: {r: {deny: [{servers: [a], when: \"name.matches('(')\"}]}}":                                                                       "invalid matches argument",
		"roles: {r: {allow: [{servers: [a], prompts: [p], approval: user}]}}":                                                                     "for tools alone",
		"auth: {issuers: [{issuer: 'https://a'}]}":                                                                                                "audience: must be",
		"auth: {issuers: [{issuer: 'https://a', audience: x}, {issuer: 'https://b', audience: x}]}\nroles: {r: {members: ['group:g']}}":           "as in a/group:g",
		"roles: {r: {members: ['okta/group:g']}}":                                                                                                 "no such issuer",
		"rateLimits: {a: {rate: 100}}":                                                                                                            "such as 100/minute",
		"rateLimits: {a: {daily: 1, per: role}}":                                                                                                  "needs roles",
		"cache: [{servers: [a], ttl: 1m}]":                                                                                                        "must name the tools or resources",
		"profiles: {p: {servers: [a], overrides: {a: {x: {name: n}, y: {name: n}}}}}":                                                             "given to two tools",
		"tls: {cert: key.txt, key: '${PASSWORD}'}":                                                                                                "must be the path of a PEM file",
		"mcpServers: {a: {url: 'https://h', tls: {ca: key.txt}}}":                                                                                 "holds no certificate",
		"roles: {admin: {deny: [{servers: [a]}]}}":                                                                                                "built in",
		"roles: {}\nroles: {}":                            "appears twice, first on line 1",
		"roles: {r: {deny: [{servers: [a], tools: []}]}}": "covers nothing",
		"mcpServers:\n  a:\n    args: [-y, @scope/name]":  "line 3 has a value that starts with @",
		"mcpServers:\n  a:\n    env: {A: ${HOME}}":        "line 3 has ${...} inside brackets",
		"mcpServers: {a: {url: 'http://h', type: http}}":  `own word for it is "transport"`,
		"secret: short":                                                       "at least 32 characters",
		"limits: {sessions: '${PASSWORD}'}":                                   "whole number",
		"mcpServers: {a: {command: x, timeout: 30}}":                          "a duration with its unit",
		"mcpServers: {a: {command: '${UNSET_VARIABLE}'}}":                     "UNSET_VARIABLE is not set",
		"mcpServers: {a: {url: 'ftp://u:${PASSWORD}@h'}}":                     "http:// or https://",
		"mcpServers: {My A: {command: x}, my.a: {command: x}}":                `has the namespace "my-a"`,
		"mcpServers: {a: {command: x, llm: true}}":                            "no llm section",
		"mcpServers: {a: {command: x, cwd: '${userDir}', isolation: shared}}": "no user for ${userDir}",
		"mcpServers:\n\ta: {}":                                                "tab",
		"listen: ':8080'\nauth: {anonymousRoles: [admin]}":                    "loopback",
		`{"mcpServers": {}, "roles": {}}`:                                     "is a setting of the gateway",
		`{"mcpServers": {"a": {"command": "x", "disable": true}}}`:            `did you mean "disabled"`,
	} {
		_, err := load(t, map[bool]string{true: "g.json", false: "g.yaml"}[text[0] == '{'], text)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	var manual string
	for _, page := range pages {
		text, _ := os.ReadFile(page)
		manual += string(text)
	}
	for _, section := range []any{Config{}, Server{}, Auth{}, Role{}, Rule{}, Audit{}, Log{}, Limits{}, LLM{}, Issuer{}, TLS{}, RateLimit{}, Approvals{}, Webhook{}, CacheRule{}, Profile{}, Override{}} {
		keys, _ := keysOf(reflect.TypeOf(section))
		for _, key := range keys {
			if !strings.Contains(manual, "`"+key+"`") && !strings.Contains(manual, " "+key+":") {
				t.Errorf("%T: %s is not", section, key)
			}
		}
	}
}
