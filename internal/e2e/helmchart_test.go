package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
)

const (
	chart            = repository + "/deploy/helm"
	productionValues = "--values=" + chart + "/values-production.yaml"
	isolatedValues   = "--values=" + chart + "/values-isolated.yaml"
	// releaseName is also that of most of its objects.
	releaseName = "mcp-gateway"
)

// kubeObject has what the tests read of Kubernetes objects of every kind.
type kubeObject struct {
	Kind     string
	Metadata struct {
		Name, UID           string
		Labels, Annotations map[string]string
	}
	Data map[string]string
	Spec json.RawMessage
}

type podSpec struct {
	SecurityContext               struct{ RunAsUser int }
	TerminationGracePeriodSeconds int
	InitContainers, Containers    []containerSpec
	Volumes                       []struct {
		Name                  string
		ConfigMap             struct{ Name string }
		PersistentVolumeClaim struct{ ClaimName string }
	}
}

type containerSpec struct {
	Name, Image   string
	Command, Args []string
	Env           []struct {
		Name, Value string
		ValueFrom   struct{ SecretKeyRef *struct{ Name, Key string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	StartupProbe, LivenessProbe, ReadinessProbe struct {
		HTTPGet struct{ Path, Port, Scheme string }
	}
}

// workloadSpec is that of a StatefulSet or a Job.
type workloadSpec struct {
	Template struct {
		Metadata struct{ Labels, Annotations map[string]string }
		Spec     podSpec
	}
}

// kubeCommand returns a command of helm or kubectl that knows no cluster but that of kubeconfig.
func kubeCommand(t testing.TB, kubeconfig, name string, args ...string) *exec.Cmd {
	pkg := map[string]string{"helm": "kubernetes-helm", "kubectl": "kubernetes-client"}[name]
	cmd := exec.CommandContext(t.Context(), backing.Program(t, name, pkg), args...)
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + filepath.Join(binDir, "home")}
	return cmd
}

// release is the chart, rendered with no cluster.
type release struct {
	t       testing.TB
	notes   string
	objects []kubeObject
}

func renderCommand(t testing.TB, flags ...string) *exec.Cmd {
	return kubeCommand(t, os.DevNull, "helm", append([]string{"install", releaseName, chart, "--namespace=tools", "--dry-run=client", "--output=json"}, flags...)...)
}

func render(t testing.TB, flags ...string) *release {
	t.Helper()
	rendered := decode[struct {
		Manifest string
		Hooks    []struct{ Manifest string }
		Info     struct{ Notes string }
	}](t, []byte(mustTool(t, renderCommand(t, flags...))))
	for _, hook := range rendered.Hooks {
		rendered.Manifest += "\n---\n" + hook.Manifest
	}
	r := &release{t: t, notes: rendered.Info.Notes}
	for documents := yaml.NewDecoder(strings.NewReader(rendered.Manifest)); ; {
		var document any
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return r
		} else if err != nil {
			t.Fatal(err)
		}
		r.objects = append(r.objects, decode[kubeObject](t, must(json.Marshal(document))))
	}
}

func (r *release) all(kind string) []kubeObject {
	return slices.DeleteFunc(slices.Clone(r.objects), func(o kubeObject) bool { return o.Kind != kind })
}

// find returns the first object of a kind, with a name if one is given.
func (r *release) find(kind string, name ...string) kubeObject {
	r.t.Helper()
	for _, o := range r.all(kind) {
		if name == nil || o.Metadata.Name == name[0] {
			return o
		}
	}
	r.t.Fatalf("there is no %s %v", kind, name)
	return kubeObject{}
}

func (r *release) workload(kind string) workloadSpec {
	r.t.Helper()
	return decode[workloadSpec](r.t, r.find(kind).Spec)
}
