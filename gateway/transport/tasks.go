package transport

import (
	"context"
	"slices"
	"strconv"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

const tasksPerPage = 50

// listTasks lists the tasks that this session started, newest first. A server's own
// list may hold those of other users, so each is fetched along the path instead.
func (in *inbound) listTasks(ctx context.Context, s *session.Session, peer wire.Peer) (wire.Result, error) {
	g := in.server.gateway
	ids, first := s.Tasks()
	if cursor := in.req.Params.Text("cursor"); cursor != "" {
		end, err := strconv.Atoi(cursor)
		if err != nil || end < 0 || end > first+len(ids) {
			return wire.Result{}, g.Record(&in.req, wire.Errorf(wire.CodeInvalidParams, "unknown cursor"))
		}
		ids = ids[:max(end-first, 0)]
	}
	start := max(len(ids)-tasksPerPage, 0)
	var tasks []wire.Value
	for _, id := range slices.Backward(ids[start:]) {
		get := in.req
		get.Method, get.Params = wire.GetTask, wire.Object{wire.Text("taskId", id)}
		// One that has expired, or whose server is down, is left out.
		if result, err := g.Handle(ctx, &get, peer); err == nil {
			tasks = append(tasks, result.Fields.Without("_meta").Value())
		} else if ctx.Err() != nil {
			return wire.Result{}, g.Record(&in.req, err)
		}
	}
	page := wire.Object{wire.Field("tasks", wire.Array(tasks))}
	if start > 0 {
		page = append(page, wire.Text("nextCursor", strconv.Itoa(first+start)))
	}
	return wire.NewResult(page...), g.Record(&in.req, nil)
}
