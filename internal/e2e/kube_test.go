package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
)

// namespace is one that enforces the restricted level of pod security.
type namespace struct {
	t                testing.TB
	kubeconfig, name string
}

func newNamespace(t testing.TB, kubeconfig, name string) *namespace {
	t.Helper()
	n := &namespace{t, kubeconfig, name}
	mustTool(t, n.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: `+name+`, labels: {pod-security.kubernetes.io/enforce: restricted}}}`))
	return n
}

func (n *namespace) command(name string, args ...string) *exec.Cmd {
	return kubeCommand(n.t, n.kubeconfig, name, append(args, "--namespace", n.name)...)
}

func (n *namespace) run(name string, args ...string) string {
	n.t.Helper()
	return mustTool(n.t, n.command(name, args...))
}

func (n *namespace) apply(manifest string) *exec.Cmd {
	cmd := n.command("kubectl", "apply", "--filename=-")
	cmd.Stdin = strings.NewReader("---\n" + manifest)
	return cmd
}

func (n *namespace) upgrade(flags ...string) *exec.Cmd {
	return n.command("helm", append([]string{"upgrade", releaseName, chart}, flags...)...)
}

func (n *namespace) refuses(cmd *exec.Cmd, wanted string) {
	n.t.Helper()
	_, err := tool(cmd)
	contains(n.t, fmt.Sprint(err), wanted)
}

// get returns an object such as pod/NAME, which is empty if there is none.
func (n *namespace) get(name string) kubeObject {
	n.t.Helper()
	if out := n.run("kubectl", "get", name, "--ignore-not-found", "--output=json"); out != "" {
		return decode[kubeObject](n.t, []byte(out))
	}
	return kubeObject{}
}

func replicaPod(ordinal int) string { return fmt.Sprint("pod/", releaseName, "-", ordinal) }

// awaitReplica returns the uid of a pod, once it has been admitted with an image of this tag.
func (n *namespace) awaitReplica(ordinal int, tag string) string {
	n.t.Helper()
	var pod kubeObject
	eventually(n.t, replicaPod(ordinal)+" with the tag "+tag, func() bool {
		pod = n.get(replicaPod(ordinal))
		return pod.Spec != nil && strings.HasSuffix(decode[podSpec](n.t, pod.Spec).Containers[0].Image, ":"+tag)
	})
	return pod.Metadata.UID
}

// report says what a kubelet would about a pod.
func (n *namespace) report(pod, status string) {
	n.t.Helper()
	n.run("kubectl", "patch", pod, "--subresource=status", "--patch", `{"status":`+status+`}`)
}

// rollOut has each pod turn ready once it has the tag, in the order of an update.
func (n *namespace) rollOut(replicas int, tag string) {
	n.t.Helper()
	for ordinal := replicas - 1; ordinal >= 0; ordinal-- {
		n.awaitReplica(ordinal, tag)
		n.report(replicaPod(ordinal), `{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}`)
	}
}

func (n *namespace) helmTest() {
	n.t.Helper()
	const pod = "pod/" + releaseName + "-test"
	cmd, done := n.command("helm", "test", releaseName), make(chan error, 1)
	go func() {
		_, err := tool(cmd)
		done <- err
	}()
	eventually(n.t, "the test's pod", func() bool { return n.get(pod).Spec != nil })
	n.report(pod, `{"phase":"Succeeded"}`)
	equal(n.t, "the error of helm test", <-done, nil)
}

// operatorKinds stands for the Prometheus Operator's definitions, and takes any fields.
func operatorKinds() (manifest string) {
	for _, kind := range []string{"ServiceMonitor", "PrometheusRule"} {
		manifest += fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]ss}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, kind, strings.ToLower(kind))
	}
	return manifest
}

func TestTheChartOnARealAPIServer(t *testing.T) {
	t.Parallel()
	backing.Program(t, "helm", "kubernetes-helm")
	kubeconfig := backing.StartKubernetes(t)
	for name, test := range map[string]func(*testing.T, *namespace){"defaults": testDefaultRelease, "production": testProductionRelease} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newNamespace(t, kubeconfig, name))
		})
	}
}

func testDefaultRelease(t *testing.T, n *namespace) {
	const generated, claim = "secret/" + releaseName + "-secret", "persistentvolumeclaim/data-" + releaseName + "-0"
	n.run("helm", "install", releaseName, chart)
	n.refuses(n.apply(`{apiVersion: v1, kind: Pod, metadata: {name: plain}, spec: {serviceAccountName: mcp-gateway, containers: [{name: a, image: a}]}}`),
		`violates PodSecurity "restricted`)
	n.rollOut(1, "0.1.0")
	n.helmTest()
	secret, volume := n.get(generated).Data["secret"], n.get(claim).Metadata.UID
	if len(secret) < 64 || volume == "" {
		t.Fatalf("the secret is %q, and the claim %q", secret, volume)
	}
	unchanged := func(after string) {
		t.Helper()
		equal(t, "the secret and the claim after "+after, []string{n.get(generated).Data["secret"], n.get(claim).Metadata.UID}, []string{secret, volume})
	}

	mustTool(t, n.upgrade("--set", "image.tag=next"))
	n.awaitReplica(0, "next") // and it never gets ready
	unchanged("an upgrade")
	n.run("helm", "rollback", releaseName)
	n.rollOut(1, "0.1.0")
	unchanged("a rollback")

	n.refuses(n.apply(n.run("helm", "template", releaseName, chart, "--show-only=templates/secret.yaml")), "field is immutable")
	n.run("helm", "uninstall", releaseName)
	eventually(t, "the pod to go", func() bool { return n.get(replicaPod(0)).Spec == nil })
	n.run("helm", "install", releaseName, chart)
	n.rollOut(1, "0.1.0")
	unchanged("a new install")

	mustTool(t, n.upgrade("--set", "replicaCount=2,redis.existingSecret=stores,database.existingSecret=stores,image.tag=many"))
	n.rollOut(2, "many")
	unchanged("going to many replicas")

	n.refuses(n.upgrade("--set", "persistence.size=20Gi"), "Forbidden")
	n.run("kubectl", "delete", "statefulset", releaseName, "--cascade=orphan")
	mustTool(t, n.upgrade("--set", "persistence.size=20Gi"))
	n.rollOut(1, "0.1.0")
	unchanged("a new size")

	n.run("kubectl", "create", "secret", "generic", "own", "--from-literal=secret="+fleetSecret)
	n.refuses(n.upgrade("--set", "secret.existingSecret=own"), "the audit log is signed with the secret in")
	mustTool(t, n.upgrade("--set", "persistence.size=20Gi,secret.existingSecret=own,config.previousSecrets[0]=${OLD}"))
	unchanged("a rotation")
	n.run("kubectl", "delete", generated)
	n.refuses(n.upgrade("--reset-values"), "a new secret cannot verify the old audit log")
}

func testProductionRelease(t *testing.T, n *namespace) {
	mustTool(t, n.apply(operatorKinds()))
	eventually(t, "the definitions", func() bool { // it fails at once for one that has no conditions yet
		_, err := tool(n.command("kubectl", "wait", "--for=condition=Established", "customresourcedefinitions", "--all"))
		return err == nil
	})
	n.run("kubectl", "create", "secret", "generic", "mcp-gateway-credentials", "--from-literal=secret="+fleetSecret)
	secret := n.get("secret/mcp-gateway-credentials").Data
	n.run("helm", "install", releaseName, chart, productionValues)
	scale := func(replicas string) { n.run("kubectl", "scale", "statefulset", releaseName, "--replicas="+replicas) } // as the autoscaler would
	scale("3")
	n.rollOut(3, "0.1.0")
	n.helmTest()
	untouched := n.awaitReplica(1, "0.1.0")

	mustTool(t, n.upgrade(productionValues, "--set", "image.tag=broken"))
	n.awaitReplica(2, "broken") // and it never gets ready
	n.run("helm", "rollback", releaseName)
	n.rollOut(3, "0.1.0")
	equal(t, "a pod that the broken upgrade has not reached", n.awaitReplica(1, "0.1.0"), untouched)

	mustTool(t, n.upgrade(productionValues, "--set", "image.tag=next,persistence.usersClaim=users", "--set-json", `sidecars=[{"name":"proxy","image":"proxy"}]`,
		"--set-json", `extraVolumes=[{"name":"ca","secret":{"secretName":"ca"}}]`, "--set-json", `extraVolumeMounts=[{"name":"ca","mountPath":"/ca"}]`))
	n.rollOut(3, "next")
	contains(t, strings.Join(strings.Fields(string(n.get(replicaPod(0)).Spec)), ""), `"name":"proxy"`, `"mountPath":"/ca"`, `"claimName":"users"`)
	lacks(t, n.get(replicaPod(0)).Spec, "serviceAccountToken")
	equal(t, "the secret", n.get("secret/mcp-gateway-credentials").Data, secret)

	const claim = "data-" + releaseName + "-2"
	scale("2")
	eventually(t, "the pod to go", func() bool { return n.get(replicaPod(2)).Spec == nil })
	equal(t, "the claim that is left", n.get("persistentvolumeclaim/"+claim).Metadata.Name, claim)
	job := n.command("helm", "template", releaseName, chart, "--values=-", "--set", "shipClaim="+claim, "--show-only=templates/ship.yaml")
	job.Stdin = strings.NewReader(n.run("helm", "get", "values", releaseName, "--output=yaml"))
	mustTool(t, n.apply(mustTool(t, job)))
	eventually(t, "the Job's pod", func() bool {
		return strings.Contains(n.run("kubectl", "get", "pods", "--selector=job-name="+releaseName+"-ship", "--output=json"), claim)
	})

	mustTool(t, n.upgrade(productionValues, "--set", "autoscaling.enabled=false,replicaCount=4"))
	n.awaitReplica(3, "0.1.0")
	mustTool(t, n.upgrade(productionValues))
	equal(t, "the replicas until the autoscaler acts", n.run("kubectl", "get", "statefulset", releaseName, "--output=jsonpath={.spec.replicas}"), "1")
}
