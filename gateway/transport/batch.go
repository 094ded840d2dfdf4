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

var errNoBatches = wire.Errorf(wire.CodeInvalidRequest, "a batch is possible only in a session of revision %s", batchVersion)

// batch is the entries of one, each of which takes the path by itself.
type batch struct {
	entries  []inbound
	messages []*wire.Message
	faults   []error // of those that cannot be read
	requests []session.Owed
}

func (in *inbound) parseBatch(body []byte) (*batch, *refusal) {
	if in.req.Client.Version != batchVersion {
		return nil, badRequest(errNoBatches)
	}
	texts, err := wire.ParseArrayUpTo(body, maxBatch)
	switch {
	case err != nil && wire.AsError(err).Outcome == wire.OutcomeLimited:
		return nil, badRequest(wire.Limited("a batch can have %d messages", maxBatch))
	case err != nil:
		return nil, refuse(http.StatusBadRequest, wire.CodeParse, "the batch is not valid JSON")
	case len(texts) == 0:
		return nil, refuse(http.StatusBadRequest, wire.CodeInvalidRequest, "the batch is empty")
	}
	b := &batch{entries: slices.Repeat([]inbound{*in}, len(texts)), messages: make([]*wire.Message, len(texts)), faults: make([]error, len(texts))}
	for i, text := range texts {
		if b.messages[i], b.faults[i] = b.entries[i].parse(text); b.faults[i] != nil {
			b.requests = append(b.requests, session.Owed{ID: b.entries[i].responseID()})
		} else if b.messages[i].IsRequest() {
			b.requests = append(b.requests, idOnly(b.messages[i]))
		}
	}
	return b, nil
}

// refuseRequests has each of them answered with err, unless that is nil.
func (b *batch) refuseRequests(err error) {
	for i, m := range b.messages {
		if b.faults[i] == nil && m.IsRequest() {
			b.faults[i] = err
		}
	}
}

// run runs the requests side by side, and returns their responses.
func (b *batch) run(s *session.Session, peer wire.Peer) []*wire.Message {
	responses := make([]*wire.Message, len(b.entries))
	var running sync.WaitGroup
	for i, m := range b.messages {
		switch entry := &b.entries[i]; {
		case b.faults[i] != nil:
			responses[i] = entry.refused(b.faults[i])
		case m.IsRequest():
			running.Go(func() { responses[i] = entry.request(s, m, peer) })
		default:
			entry.take(s, m)
		}
	}
	running.Wait()
	return slices.DeleteFunc(responses, func(m *wire.Message) bool { return m == nil })
}

func arrayOf(responses []*wire.Message) wire.Value {
	values := make([]wire.Value, len(responses))
	for i, m := range responses {
		values[i] = m.Line()
	}
	return wire.Array(values)
}

func (in *inbound) postBatch(body []byte) *refusal {
	if in.header(wire.HeaderSession) == "" || wire.IsModern(in.header(wire.HeaderVersion)) {
		return badRequest(errNoBatches)
	}
	s, refused := in.session()
	if refused != nil {
		return refused
	}
	b, refused := in.parseBatch(body)
	if refused != nil {
		return refused
	}
	peer := in.newLegacyPeer(s, b.requests...)
	peer.finishBatch(b.run(s, peer))
	return nil
}
