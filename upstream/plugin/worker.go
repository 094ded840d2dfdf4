package plugin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/experimental/sysfs"

	"github.com/mcpgateway/mcp-gateway/internal/sandbox"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// Job is the workers' side.
var Job = sandbox.Job{Name: "plugin", Work: work}

func work(conn *sandbox.Conn) error {
	var s setup
	if err := conn.Receive(&s); err != nil {
		return err
	}
	// Extism sends with this client. Its own check of hosts knows nothing of ports, redirects or private addresses.
	http.DefaultClient = builtin.NewClient(s.Reach, s.TLS.Config())
	compiled, unfit := s.compile()
	return sandbox.Serve(conn, func(t task) answer {
		if unfit != nil {
			return answer{Failure: "it is not a module that can be run: " + unfit.Error(), Outcome: wire.OutcomeError}
		}
		defer sandbox.Watch(sandbox.CPUTime() + 3*t.Time)() // the gateway ends it sooner, unless that has died
		a := s.call(compiled, t)
		a.Failure = wire.Clip(a.Failure, 2*longestFailure)
		return a
	})
}

func (s *setup) compile() (*extism.CompiledPlugin, error) {
	const pageSize = 64 << 10
	runtime := wazero.NewRuntimeConfig().WithDebugInfoEnabled(false)
	if s.Cache != "" {
		if cache, err := wazero.NewCompilationCacheWithDir(s.Cache); err == nil { // or else each worker compiles
			runtime = runtime.WithCompilationCache(cache)
		}
	}
	return extism.NewCompiledPlugin(context.Background(), extism.Manifest{
		Wasm: []extism.Wasm{extism.WasmData{Data: s.Module}}, Config: s.Config, AllowedHosts: []string{"*"},
		Memory: &extism.ManifestMemory{MaxPages: uint32(s.MaxMemory / pageSize), MaxHttpResponseBytes: int64(s.MaxMemory / 4), MaxVarBytes: 1 << 20},
	}, extism.PluginConfig{RuntimeConfig: runtime, EnableWasi: true, EnableHttpResponseHeaders: true}, nil)
}

func (s *setup) call(compiled *extism.CompiledPlugin, t task) answer {
	ctx, folders := context.Background(), wazero.NewFSConfig()
	for _, m := range t.Mounts {
		root, err := os.OpenRoot(m.Folder)
		if err != nil {
			return answer{Failure: fmt.Sprintf("the plugin's folder %s cannot be opened: %v", m.At, builtin.Cause(err)), Outcome: wire.OutcomeError}
		}
		defer root.Close()
		var mounted sys.FS = folder{root: root}
		if !m.Writable {
			mounted = &readOnly{sysfs.ReadFS{FS: mounted}}
		}
		folders = folders.(sysfs.FSConfig).WithSysFSMount(mounted, m.At)
	}
	var stderr sandbox.Head
	module := wazero.NewModuleConfig().WithFSConfig(folders).WithStderr(&stderr).WithRandSource(rand.Reader).WithSysWalltime().WithSysNanotime().WithSysNanosleep()
	instance, err := compiled.Instance(ctx, extism.PluginInstanceConfig{ModuleConfig: module})
	if err != nil {
		return answer{Failure: "the plugin cannot start: " + err.Error(), Outcome: wire.OutcomeError}
	}
	defer instance.Close(ctx)
	for _, function := range []string{listTools, callTool} {
		if !instance.FunctionExists(function) {
			return answer{Failure: "the module does not export " + function, Outcome: wire.OutcomeError}
		}
	}
	code, output, err := instance.CallWithContext(ctx, t.Function, t.Input)
	refusal, refused := errors.AsType[*wire.Error](err)
	switch {
	case err == nil && code == 0 && len(output) <= int(t.MaxOutput):
		return answer{Output: output}
	case err == nil && code == 0:
		return answer{Failure: fmt.Sprintf("the plugin's output is larger than %v (limits.messageSize)", t.MaxOutput), Outcome: wire.OutcomeLimited}
	case refused:
		return answer{Failure: refusal.Message, Outcome: refusal.Outcome}
	case stderr.LacksMemory():
		return answer{Failure: errMemory(s.MaxMemory).Message, Outcome: wire.OutcomeLimited}
	case err == nil:
		return answer{Failure: fmt.Sprintf("the plugin has failed, with the code %d", code)}
	case instance.GetError() != "":
		return answer{Failure: instance.GetError()}
	}
	trap, _, _ := strings.Cut(err.Error(), "\n")
	if failure, ok := errors.AsType[*url.Error](err); ok { // whose URL may hold what the plugin was configured with
		trap = builtin.Explain(failure).Error()
	}
	if strings.Contains(stderr.FirstLine(), "before runtime initialization") {
		trap = "a module in Go must be built with -buildmode=c-shared"
	}
	return answer{Failure: strings.TrimSpace("the plugin has crashed: " + trap + "\n" + stderr.FirstLine()), Outcome: wire.OutcomeError}
}
