package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

const (
	legacy, modern = puppet.Legacy, puppet.Modern
	module         = "github.com/mcpgateway/mcp-gateway"
	sdk            = "github.com/modelcontextprotocol/go-sdk"
)

var (
	generations = []string{legacy, modern}
	buildFlags  []string
	binDir      string
)

// binDirVariable lets tests that a test runs use its binaries, which need not be linked again then.
const binDirVariable = "E2E_BINARIES"

// roles are the other programs that the test binary can be, by their first argument.
var roles = map[string]func(args []string){
	"puppet": func(args []string) {
		var options puppet.Options
		if err := json.Unmarshal([]byte(args[0]), &options); err != nil {
			panic(err)
		}
		puppet.New(options).ServeStdio()
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		roles[os.Args[1]](os.Args[2:])
		os.Exit(0)
	}
	// Most of these tests wait more than they work.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	var err error
	if binDir = os.Getenv(binDirVariable); binDir != "" {
		os.Exit(m.Run())
	} else if binDir, err = os.MkdirTemp("", "gateway-e2e-"); err != nil {
		panic(err)
	}
	code := m.Run()
	_ = os.RemoveAll(binDir)
	os.Exit(code)
}

func builder(pkg string, flags *[]string) func(testing.TB) string { return builderIn("", pkg, flags) }

func builderIn(folder, pkg string, flags *[]string) func(testing.TB) string {
	once := sync.OnceValues(func() (string, error) {
		path := filepath.Join(binDir, folder, filepath.Base(pkg))
		args := append(append([]string{"build", "-pgo=off", "-o", path}, *flags...), pkg)
		if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
		}
		return path, nil
	})
	return func(t testing.TB) string {
		t.Helper()
		path, err := once()
		if err != nil {
			t.Fatal(err)
		}
		return path
	}
}

var (
	gatewayBinary   = builder(module+"/cmd/gateway", &buildFlags)
	referenceServer = builder(sdk+"/conformance/everything-server", new([]string))
	referenceClient = builder(sdk+"/conformance/everything-client", new([]string))
)

// patience bounds each wait for something that is expected to happen.
const patience = 40 * time.Second

func eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func decode[T any](t testing.TB, text []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%v in %.500s", err, text)
	}
	return value
}

// each runs a parallel subtest for each value.
func each(t *testing.T, values []string, test func(t *testing.T, value string)) {
	t.Helper()
	t.Parallel()
	for _, value := range values {
		t.Run(value, func(t *testing.T) {
			t.Parallel()
			test(t, value)
		})
	}
}
