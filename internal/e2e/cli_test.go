package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func TestServeSaysHowToConnect(t *testing.T) {
	t.Parallel()
	d := configure(t, "")
	d.write("client.json", `{"mcpServers": {"notes": {"command": `+string(puppet.JSON(must(os.Executable())))+`, "args": ["puppet", "{}"]}, "old": {"command": "x", "disabled": true}}}`)
	state := t.TempDir()
	d.env = []string{"XDG_STATE_HOME=" + state}
	d.launch("-c", "client.json").awaitOutput("TEMPLATES")
	d.awaitOutput("disabled")
	contains(t, d.output.String(), "gateway token -c client.json", `"url": "`+d.url+`/mcp"`, "notes", "ready")
	equal(t, "the mode of the secret", must(os.Stat(filepath.Join(state, "mcp-gateway", "secret"))).Mode().Perm(), 0o600)

	token := d.mustRun("token", "-c", "client.json", "--subject", "u", "--role", "admin")
	equal(t, "the lines that token prints", strings.Count(token, "\n"), 1)
	d.stranger(modern, strings.TrimSpace(token)).call("notes__run", "{}").ok()
	lacks(t, d.output.String(), "eyJ")

	_, stderr, _ := d.run("serve", "--listen", strings.TrimPrefix(d.url, "http://"))
	contains(t, stderr, "address already in use", "--listen")
}

func TestCheckNamesWhatIsAmiss(t *testing.T) {
	t.Parallel()
	d := configure(t, "mcpServers: {a: {env: {ROOT: .}, excludeTools: [tpyo], %s}}\nroles: {r: {deny: [{servers: [a], tools: [run, rnu]}, {servers: [b]}]}}", child(puppet.Options{}))
	contains(t, d.mustRun("check"), `roles.r.deny[0]: "rnu" matches no tool`, `roles.r.deny[1]: "b" matches no server`, "holds dataDir", "holds the config file", `"tpyo" in includeTools or excludeTools`)
	lacks(t, d.mustRun("check", "--offline"), "rnu", "ready")
	_, _, code := d.run("check", "--strict")
	equal(t, "the exit code with --strict", code, 1)
	d.launch().awaitOutput("holds dataDir")
	d.awaitOutput("rnu")
}

func TestCommandsRefuseClearly(t *testing.T) {
	t.Parallel()
	d := configure(t, "roles: {developer: {}}")
	d.write("bad.yaml", "lisen: x\nmcpServers:\n  a: {comand: x}\n  b: {url: '${UNSET_IN_THIS_TEST}'}\n")
	for args, want := range map[string][]string{
		"check -c bad.yaml":                 {`bad.yaml:1: lisen`, `did you mean "listen"`, `bad.yaml:3`, `"command"`, "UNSET_IN_THIS_TEST"},
		"serve -c absent.yaml":              {"absent.yaml", "no such file"},
		"token":                             {"--subject"},
		"token --subject u --role develper": {`did you mean "developer"`},
		"token --subject u --ttl soon":      {"--ttl", "8h"},
		"audit export":                      {"there is no audit log"},
		"audit export --outcome deined":     {`did you mean "denied"`},
		"audit export --since yesterday":    {"--since", "2h"},
		"audit exprot":                      {"unknown command"},
	} {
		stdout, stderr, code := d.run(strings.Fields(args)...)
		equal(t, "the exit code and output of "+args, []any{code, stdout}, []any{1, ""})
		contains(t, stderr, want...)
	}
	contains(t, d.mustRun("version"), "gateway ", "go1.")
}
