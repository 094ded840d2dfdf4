package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func TestRotatingTheSecretWhileReplicasServe(t *testing.T) {
	t.Parallel()
	const next = "the secret that all replicas have after it"
	f := startFleet(t, "mcpServers: {a: {%s}}", upstream(t, "http "+legacy, puppet.Options{}))
	c := f.connect(legacy, "ann")
	c.call("a__run", puppet.Script{Set: "kept"}).ok()
	rewrite := func(d *daemon, old, other string) {
		d.write("gateway.yaml", strings.Replace(string(must(os.ReadFile(filepath.Join(d.dir, "gateway.yaml")))), old, other, 1))
	}
	for _, replica := range f.replicas {
		replica.stop()
		rewrite(replica, "secret: "+fleetSecret, "secret: "+next+"\npreviousSecrets: ["+fleetSecret+"]")
		replica.launch().started()
		fresh := c.at(replica).as(c.token)
		fresh.session = ""
		fresh.open()
		for _, at := range f.replicas {
			equal(t, "the state of the old session", c.at(at).call("a__run", "{}").report().State, "kept")
			fresh.at(at).call("a__run", "{}").ok()
		}
	}
	f.awaitRecords(19, "--method", "tools/call")
	_, stderr, code := f.run("audit", "verify")
	contains(t, stderr, "an earlier secret belongs in previousSecrets")
	equal(t, "verify with the old secret alone", code, 1)
	contains(t, f.replicas[0].mustRun("audit", "verify"), "the chain is intact", "has signed up to")

	for _, replica := range f.replicas {
		replica.stop()
	}
	one := f.replicas[0]
	rewrite(one, "previousSecrets", "revokedSecrets")
	one.launch().started()
	c.at(one).call("a__run", "{}").fails(401, -31401, "not signed with this gateway's secret")
	one.connect(legacy, "bob").call("a__run", "{}").ok()
	contains(t, one.mustRun("audit", "verify"), "the chain is intact")
}
