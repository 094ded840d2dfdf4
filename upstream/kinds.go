package upstream

import (
	"github.com/mcpgateway/mcp-gateway/internal/sandbox"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
	"github.com/mcpgateway/mcp-gateway/upstream/code"
	"github.com/mcpgateway/mcp-gateway/upstream/database"
	"github.com/mcpgateway/mcp-gateway/upstream/files"
	"github.com/mcpgateway/mcp-gateway/upstream/knowledge"
	"github.com/mcpgateway/mcp-gateway/upstream/memory"
	"github.com/mcpgateway/mcp-gateway/upstream/openapi"
	"github.com/mcpgateway/mcp-gateway/upstream/plugin"
	"github.com/mcpgateway/mcp-gateway/upstream/web"
)

// newBuiltin opens and reads nothing.
func newBuiltin(env *builtin.Env) builtin.Server {
	switch {
	case env.OpenAPI != nil:
		return openapi.New(env)
	case env.Database != nil:
		return database.New(env)
	case env.Knowledge != nil:
		return knowledge.New(env)
	case env.Files != nil:
		return files.New(env)
	case env.Web != nil:
		return web.New(env)
	case env.Memory != nil:
		return memory.New(env)
	case env.Code != nil:
		return code.New(env)
	}
	return plugin.New(env)
}

// Jobs are what the built-ins have done in other processes.
var Jobs = []sandbox.Job{code.Job, plugin.Job, database.SQLiteJob, builtin.PageJob}
