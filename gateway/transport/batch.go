package transport

import (
	"net/http"
	"slices"
	"sync"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

const (
	// batchVersion is the one revision that has JSON-RPC batches.
	batchVersion = "2025-03-26"
	maxBatch     = 100
)

// postBatch takes each entry of a batch along the path by itself, side by side.
func (in *inbound) postBatch(body []byte) *refusal {
	notOffered := refuse(http.StatusBadRequest, wire.CodeInvalidRequest, "a batch is possible only in a session of revision %s", batchVersion)
	if in.header(wire.HeaderSession) == "" || wire.IsModern(in.header(wire.HeaderVersion)) {
		return notOffered
	}
	s, refused := in.session()
	if refused != nil {
		return refused
	} else if in.req.Client.Version != batchVersion {
		return notOffered
	}
	entries, err := wire.ParseArrayUpTo(body, maxBatch)
	switch {
	case err != nil && wire.AsError(err).Outcome == wire.OutcomeLimited:
		return badRequest(wire.Limited("a batch can have %d messages", maxBatch))
	case err != nil:
		return refuse(http.StatusBadRequest, wire.CodeParse, "the batch is not valid JSON")
	case len(entries) == 0:
		return refuse(http.StatusBadRequest, wire.CodeInvalidRequest, "the batch is empty")
	}

	parsed, messages, responses := make([]inbound, len(entries)), make([]*wire.Message, len(entries)), make([]*wire.Message, len(entries))
	var requests []session.Owed
	for i, text := range entries {
		parsed[i] = *in
		switch m, err := parsed[i].parse(text); {
		case err != nil:
			responses[i] = wire.Response(parsed[i].responseID(), wire.Result{}, in.server.gateway.Record(&parsed[i].req, err))
			requests = append(requests, session.Owed{ID: responses[i].ID})
		case m.ID != nil && !m.IsResponse():
			requests = append(requests, session.Owed{ID: m.ID, Method: m.Method})
			fallthrough
		default:
			messages[i] = m
		}
	}
	peer := in.newLegacyPeer(s, requests...)
	var running sync.WaitGroup
	for i, m := range messages {
		switch {
		case m == nil:
		case m.ID == nil || m.IsResponse():
			parsed[i].take(s, m)
		default:
			running.Go(func() { responses[i] = parsed[i].request(s, m, peer) })
		}
	}
	running.Wait()
	peer.finishBatch(slices.DeleteFunc(responses, func(m *wire.Message) bool { return m == nil }))
	return nil
}
