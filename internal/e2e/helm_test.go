package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/backing"
)

func TestTheChartPassesLint(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"--values=" + chart + "/values.yaml", productionValues, isolatedValues} {
		contains(t, mustTool(t, kubeCommand(t, os.DevNull, "helm", "lint", "--strict", chart, values)), "0 chart(s) failed")
	}
}

func TestTheChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	const stores = "redis.existingSecret=a,database.existingSecret=a,"
	for values, wanted := range map[string]string{
		"replicaCount=2":                                              "needs Redis and PostgreSQL",
		"replicaCount=2,redis.existingSecret=a":                       "needs Redis and PostgreSQL",
		"replicaCount=2,database.existingSecret=a":                    "needs Redis and PostgreSQL",
		"autoscaling.enabled=true":                                    "needs Redis and PostgreSQL",
		stores + "autoscaling.enabled=true,autoscaling.minReplicas=9": "above autoscaling.maxReplicas",
		stores + "replicaCount=2,config.mcpServers.a.cwd=${userDir}":  "persistence.usersClaim",
		"replicas=2":                                         "'replicas' not allowed",
		"persistence.sise=1Gi":                               "'sise' not allowed",
		"config.mcpServer.a.url=x":                           "'mcpServer' not allowed",
		"networkPolicy.egress[0].too=x":                      "'too' not allowed",
		"config.shutdown.timeout=20":                         "/config/shutdown/timeout",
		"image.digest=latest":                                "/image/digest",
		"config.secret=text":                                 "set secret.existingSecret",
		"config.databaseUrl=postgres://a:b@c":                "set database.existingSecret",
		"config.previousSecrets[0]=text":                     "previousSecrets[0] would put a secret into a ConfigMap",
		"config.mcpServers.a.headers.Authorization=Bearer x": "would put a secret into a ConfigMap",
		"config.mcpServers.a.args[0]=123456789012345678":     "in quotes",
		"config.mcpServers.a.env.DEBUG=false":                "env: put DEBUG: false in quotes",
		"config.mcpServers.a.database.url=mysql://a:b@c/d":   "database.url would put a secret into a ConfigMap",
		"config.audit.otlp.headers.Authorization=x":          "would put a secret into a ConfigMap",
		"config.approvals.webhook.headers.authorization=x":   "would put a secret into a ConfigMap",
		"ingress.enabled=true":                               "needs ingress.host",
		"prometheusRule.enabled=true":                        "needs serviceMonitor.enabled",
	} {
		_, err := tool(renderCommand(t, "--set", values))
		contains(t, fmt.Sprint(values, ": ", err), wanted)
	}
}

func TestTheChartsSchemaHasEveryKeyOfTheConfig(t *testing.T) {
	var keys []string
	for field := range reflect.TypeFor[config.Config]().Fields() {
		if key := field.Tag.Get("yaml"); key != "" {
			keys = append(keys, key)
		}
	}
	schema := decode[struct {
		Properties struct {
			Config struct{ Properties map[string]json.RawMessage }
		}
	}](t, must(os.ReadFile(chart+"/values.schema.json")))
	equal(t, "the keys under config", slices.Sorted(maps.Keys(schema.Properties.Config.Properties)), slices.Sorted(slices.Values(keys)))
}

func TestTheChartRollsPodsOnlyForWhatIsNotReloaded(t *testing.T) {
	t.Parallel()
	usual := render(t).workload("StatefulSet")
	for values, rolls := range map[string]bool{
		"config.mcpServers.a.command=a,config.roles.a.members[0]=user:a,config.log.level=debug,config.limits.processes=9,config.audit.retention=9d": false,

		"config.previousSecrets[0]=${OLD}": true, "config.revokedSecrets[0]=${OLD}": true, "config.log.format=text": true,
		"config.limits.sessionIdle=1h": true, "config.audit.stdout=true": true, "config.audit.otlp.url=a": true,
		"config.pprofListen=127.0.0.1:6060": true, "config.tls.cert=a": true, "redis.existingSecret=a": true,
	} {
		equal(t, "whether pods roll for "+values, !reflect.DeepEqual(render(t, "--set", values).workload("StatefulSet"), usual), rolls)
	}
}

func TestTheChartDerivesSettingsFromTheConfig(t *testing.T) {
	t.Parallel()
	defaults, r := config.Defaults(), render(t, "--set", "ingress.enabled=true,ingress.host=mcp.example.com")
	const bodySize = "nginx.ingress.kubernetes.io/proxy-body-size"
	equal(t, "the grace period", r.workload("StatefulSet").Template.Spec.TerminationGracePeriodSeconds, int(defaults.Shutdown.Timeout.Seconds())+15)
	equal(t, "the body size", r.find("Ingress").Metadata.Annotations[bodySize], fmt.Sprint(int(defaults.Limits.MessageSize)))
	contains(t, r.find("ConfigMap").Data["gateway.yaml"], "publicUrl: https://mcp.example.com\n")
	equal(t, "the budgets of one replica", len(r.all("PodDisruptionBudget")), 0)

	for size, bytes := range map[string]string{`"1.5 MB"`: "1500000", `"512KiB"`: "524288", `50000000`: "50000000"} {
		r = render(t, productionValues, "--set-json", `config.limits.messageSize=`+size, "--set", "config.shutdown.timeout=2m30s")
		equal(t, "the body size for "+size, r.find("Ingress").Metadata.Annotations[bodySize], bytes)
		contains(t, r.find("ConfigMap").Data["gateway.yaml"], "messageSize: "+strings.Trim(size, `"`)+"\n")
	}
	equal(t, "the longer grace period", r.workload("StatefulSet").Template.Spec.TerminationGracePeriodSeconds, 165)
	equal(t, "the budgets of many", len(r.all("PodDisruptionBudget")), 1)

	r = render(t, "--set", "config.tls.cert=a,config.tls.key=b")
	equal(t, "the probe's scheme with tls", r.workload("StatefulSet").Template.Spec.Containers[0].ReadinessProbe.HTTPGet.Scheme, "HTTPS")
	contains(t, r.find("Pod").Spec, "https://mcp-gateway:8080")
}

// selects reports whether labels has all that selector has.
func selects(selector, labels map[string]string) bool {
	both := maps.Clone(labels)
	maps.Copy(both, selector)
	return len(selector) > 0 && maps.Equal(both, labels)
}

func TestTheChartScrapesEachPodOnceAndExposesNoMetrics(t *testing.T) {
	t.Parallel()
	r := render(t, productionValues, "--set", "service.type=LoadBalancer,shipClaim=a")
	monitor := decode[struct {
		Selector struct{ MatchLabels map[string]string }
	}](t, r.find("ServiceMonitor").Spec)
	var scraped int
	for _, service := range r.all("Service") {
		spec := decode[struct {
			ClusterIP                string
			PublishNotReadyAddresses bool
			Selector                 map[string]string
			Ports                    []struct{ TargetPort string }
		}](t, service.Spec)
		equal(t, "whether it selects a replica, the test and the Job", []bool{
			selects(spec.Selector, r.workload("StatefulSet").Template.Metadata.Labels),
			selects(spec.Selector, r.find("Pod").Metadata.Labels), selects(spec.Selector, r.workload("Job").Template.Metadata.Labels),
		}, []bool{true, false, false})
		if selects(monitor.Selector.MatchLabels, service.Metadata.Labels) {
			scraped++
			equal(t, "the scraped Service", fmt.Sprint(spec.ClusterIP, spec.PublishNotReadyAddresses, spec.Ports), "Nonetrue [{metrics}]")
		} else {
			equal(t, "the exposed ports", fmt.Sprint(spec.Ports), "[{http}]")
		}
	}
	equal(t, "the Services that are scraped", scraped, 1)
}

func TestTheChartsRulesAndDashboardAreTheShippedOnes(t *testing.T) {
	t.Parallel()
	r, shipped := render(t, productionValues, "--set", "fullnameOverride=other"), string(must(os.ReadFile(chart+"/files/alerts.yaml")))
	rules := string(r.find("PrometheusRule").Spec)
	contains(t, mustTool(t, exec.Command(backing.Program(t, "promtool", "prometheus"), "check", "rules", tempFile(t, rules))), "SUCCESS")
	contains(t, rules, `job=\"other\",namespace=\"tools\"`, "{{")
	lacks(t, rules, `job=\"mcp-gateway\"`)
	equal(t, "the alerts", strings.Count(rules, `"alert":`), strings.Count(shipped, "- alert:"))
	contains(t, r.find("ServiceMonitor").Spec, `"replacement":"other","targetLabel":"job"`)
	equal(t, "the dashboard", r.find("ConfigMap", "other-dashboard").Data["mcp-gateway.json"], string(must(os.ReadFile(chart+"/files/dashboard.json"))))
}
