package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// pod makes the container of a pod, as a kubelet would. secrets has the operator's own, by NAME/KEY.
func (r *release) pod(spec podSpec, secrets map[string]string, moves ...string) *container {
	r.t.Helper()
	c, main := newContainer(r.t, spec.SecurityContext.RunAsUser, moves...), spec.Containers[0]
	for _, mount := range main.VolumeMounts {
		c.mount(mount.MountPath, !mount.ReadOnly)
	}
	r.mountConfig(c, spec)
	for _, variable := range main.Env {
		if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
			if variable.Value = secrets[ref.Name+"/"+ref.Key]; variable.Value == "" {
				variable.Value = string(must(base64.StdEncoding.DecodeString(r.find("Secret", ref.Name).Data[ref.Key])))
			}
		}
		c.env = append(c.env, variable.Name+"="+variable.Value)
	}
	return c
}

func (r *release) mountConfig(c *container, spec podSpec) {
	for _, mount := range spec.Containers[0].VolumeMounts {
		for _, volume := range spec.Volumes {
			if volume.Name == mount.Name && volume.ConfigMap.Name != "" {
				for name, text := range r.find("ConfigMap", volume.ConfigMap.Name).Data {
					c.put(filepath.Join(mount.MountPath, name), text)
				}
			}
		}
	}
}

func (p podSpec) commandLine() []string {
	return slices.Concat(p.Containers[0].Command, p.Containers[0].Args)
}

// startReplica returns once a pod of the StatefulSet has passed its probes.
func (r *release) startReplica(secrets map[string]string, moves ...string) *container {
	r.t.Helper()
	spec := r.workload("StatefulSet").Template.Spec
	c, main := r.pod(spec, secrets, moves...).start(spec.commandLine()...), spec.Containers[0]
	ports := map[string]string{}
	for _, port := range main.Ports {
		ports[port.Name] = c.urlOf(port.ContainerPort)
	}
	for _, probe := range []struct{ Path, Port, Scheme string }{
		main.StartupProbe.HTTPGet, main.LivenessProbe.HTTPGet, main.ReadinessProbe.HTTPGet, {"/metrics", "metrics", "HTTP"},
	} {
		equal(r.t, "the scheme", probe.Scheme, "HTTP")
		equal(r.t, "the status of "+probe.Path, (&daemon{url: ports[probe.Port]}).probe(probe.Path), http.StatusOK)
	}
	return c
}

// followNotes runs the commands that the notes have for a replica, and returns the last one's output.
func (r *release) followNotes(c *container) (credential string) {
	r.t.Helper()
	for _, found := range regexp.MustCompile(`exec \S+-0 -- (.*)`).FindAllStringSubmatch(r.notes, -1) {
		credential = c.exec(strings.Fields(found[1])...)
	}
	return credential
}

func TestTheChartsDefaultPodServesACall(t *testing.T) {
	t.Parallel()
	r := render(t)
	c := r.startReplica(nil)
	me := c.daemon.stranger(legacy, r.followNotes(c)).open()
	equal(t, "the tools", me.list("tools"), nil)

	test := decode[podSpec](t, r.find("Pod").Spec)
	equal(t, "helm test", r.pod(test, nil, "http://"+releaseName+":8080", c.daemon.url).exec(test.commandLine()...), "ready")
	equal(t, "the command", test.Containers[0].Command, readTarget(t, "minimal").entrypoint)
	equal(t, "the user", test.SecurityContext.RunAsUser, readTarget(t, "minimal").uid)

	upgraded := render(t, "--set", "config.mcpServers.a.command=npx")
	upgraded.mountConfig(c, upgraded.workload("StatefulSet").Template.Spec)
	eventually(t, "the upgrade's server", func() bool { return len(me.list("tools")) > 0 })
	c.hides(string(must(base64.StdEncoding.DecodeString(r.find("Secret").Data["secret"]))), me.call("a__run", "{}").report().PID)

	c.terminate()
	contains(t, c.exec("gateway", "audit", "export", "--method", "tools/call"), `"outcome":"ok"`)
	c.exec("gateway", "audit", "verify")
	for line := range strings.Lines(c.daemon.output.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
}

func TestTheChartsProductionPodsActAsOne(t *testing.T) {
	t.Parallel()
	r, postgres, provider := render(t, productionValues, "--set", "shipClaim=data-mcp-gateway-1"), backing.StartPostgres(t), startIssuer(t, "/")
	_, wiki := remote(t, puppet.Options{})
	moves := []string{"https://login.example.com/", provider.url, "url: https://wiki.example.com/mcp", wiki}
	secrets := map[string]string{
		"mcp-gateway-credentials/secret": fleetSecret, "mcp-gateway-credentials/wikiToken": "for-the-wiki",
		"mcp-gateway-credentials/redisUrl": backing.StartRedis(t).URL, "mcp-gateway-credentials/databaseUrl": postgres.URL,
	}
	one, two := r.startReplica(secrets, moves...), r.startReplica(secrets, moves...)

	user := one.daemon.stranger(legacy, provider.token(nil)).open()
	equal(t, "the server's credential", user.call("wiki__run", puppet.Script{Set: "kept"}).report().Header.Get("Authorization"), "Bearer for-the-wiki")
	equal(t, "the state at the other replica", user.at(two.daemon).call("wiki__run", "{}").report().State, "kept")
	equal(t, "the tools of the notes' credential", one.daemon.stranger(modern, r.followNotes(one)).list("tools"), []string{"wiki__run"})

	// A replica that goes while the database is down leaves records on its claim.
	postgres.Stop()
	user.at(two.daemon).call("wiki__run", puppet.Script{Say: "left behind"}).ok()
	two.daemon.stop()
	postgres.Start()
	lacks(t, one.exec("gateway", "audit", "export"), "left behind")
	job := r.workload("Job").Template.Spec
	r.pod(job, secrets, append(moves, "/var/lib/mcp-gateway", two.moved("/var/lib/mcp-gateway"))...).exec(job.commandLine()...)
	contains(t, one.exec("gateway", "audit", "export"), "left behind")
	one.exec("gateway", "audit", "verify")
}

// TestAServerInAReleaseOfItsOwnKeepsUsersApart follows the recipe in the docs.
func TestAServerInAReleaseOfItsOwnKeepsUsersApart(t *testing.T) {
	t.Parallel()
	manual := string(must(os.ReadFile(repository + "/docs/kubernetes.md")))
	_, recipe, _ := strings.Cut(manual, "## A less trusted server")
	find := func(pattern string) string { return regexp.MustCompile(pattern).FindStringSubmatch(recipe)[1] }
	isolated := render(t, isolatedValues)
	bridge := isolated.startReplica(nil)
	key := bridge.exec(strings.Fields(find(`exec notes-0 -- ([^)]*)`))...)

	r := render(t, "--values", tempFile(t, find("(?s)```yaml\n(.*?)```")))
	main := r.startReplica(map[string]string{"notes-key/key": key}, "http://notes:8080", bridge.daemon.url)

	for _, version := range generations {
		connect := func(name string) *client {
			return main.daemon.stranger(version, main.exec("gateway", "token", "--subject", name+version, "--role", "admin")).open()
		}
		ann, bob := connect("ann"), connect("bob")
		first := ann.call("notes__run", puppet.Script{Set: "private"}).report()
		other, again := bob.call("notes__run", "{}").report(), connect("ann").call("notes__run", "{}").report()
		equal(t, "the other user's state, and her own", []string{other.State, again.State}, []string{"", "private"})
		equal(t, "whether they share a process", other.PID == first.PID, false)
		equal(t, "the server's init", processField(processField(first.PID, "PPid"), "PPid"), bridge.daemon.cmd.Process.Pid)
		lacks(t, fmt.Sprint(first.Env), key)
	}
	lacks(t, bridge.exec("gateway", "audit", "export"), "private", "ann"+legacy)
	equal(t, "the status with no key", bridge.daemon.stranger(modern, "").call("run", "{}").status, http.StatusUnauthorized)

	policy := decode[struct {
		PolicyTypes []string
		Egress      []json.RawMessage
		Ingress     []struct {
			From []struct {
				PodSelector struct{ MatchLabels map[string]string }
			}
		}
	}](t, isolated.find("NetworkPolicy").Spec)
	equal(t, "the policy's types, and its rules of each", fmt.Sprint(policy.PolicyTypes, len(policy.Ingress), len(policy.Egress)), "[Ingress Egress] 1 0")
	equal(t, "whether the main gateway is let in", selects(policy.Ingress[0].From[0].PodSelector.MatchLabels, r.workload("StatefulSet").Template.Metadata.Labels), true)
}
