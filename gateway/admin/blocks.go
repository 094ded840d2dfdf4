package admin

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// The bodies of requests and responses about blocks.
type (
	// Blocks is those that hold, oldest first.
	Blocks struct {
		Blocks []*registry.Block `json:"blocks"`
	}
	// BlockOrder asks for a block, in the words of a person.
	BlockOrder struct {
		Kind   registry.BlockKind `json:"kind"`
		What   string             `json:"what"`
		Issuer string             `json:"issuer"`
		Reason string             `json:"reason"`
		For    config.Span        `json:"for"`
	}
	// MadeBlock says why a block may not be what was meant.
	MadeBlock struct {
		registry.Block
		Warning string `json:"warning,omitzero"`
	}
	// Lift ends a block.
	Lift struct {
		registry.Blocked
		Reason string `json:"reason,omitzero"`
	}
)

// NewBlock returns the block that is asked for, which is not stored yet.
func (d *Desk) NewBlock(ctx context.Context, order BlockOrder, by string) (b MadeBlock, err error) {
	if strings.TrimSpace(order.Reason) == "" {
		return b, invalid("the reason must say why, for the audit log")
	}
	b.Reason, b.Created, b.CreatedBy = order.Reason, time.Now().UTC(), by
	if b.Blocked, b.Warning, err = d.Named(ctx, order); d.Config.Servers[b.Server] != nil {
		b.Namespace = *d.Config.Servers[b.Server].Namespace
	}
	if order.For > 0 {
		b.Until = b.Created.Add(time.Duration(order.For))
	}
	return b, err
}

func (a *api) desk() *Desk { return &Desk{a.Gateway.Registry().Store, a.Gateway.Config()} }

func (a *api) blocks(c *call) error {
	return answer(c, gateway.Action{Needs: administer, Routine: true}, func(ctx context.Context) (all Blocks, err error) {
		all.Blocks, err = a.desk().Blocks(ctx)
		return all, err
	})
}

func (a *api) block(c *call) error {
	order, err := read[BlockOrder](c, administer)
	if err != nil {
		return err
	}
	b, err := a.desk().NewBlock(c.r.Context(), order, c.name())
	if err != nil {
		return err
	} else if b.Kind == registry.UserBlock && b.Stops(c.req.Caller) {
		return wire.Errorf(wire.CodeConflict, "that is you, and you could not lift the block: block your token, or use gateway block")
	}
	return change(c, gateway.Action{Server: b.Server, Name: b.Name, Details: details(b.Block)}, func(ctx context.Context) (MadeBlock, error) {
		return b, a.desk().Block(ctx, &b.Block)
	})
}

func (a *api) unblock(c *call) error {
	lift, err := read[Lift](c, administer)
	if err != nil {
		return err
	}
	return change(c, gateway.Action{Server: lift.Server, Name: lift.Name, Details: details(lift)}, func(ctx context.Context) (registry.Blocked, error) {
		err := a.desk().Unblock(ctx, lift.Blocked)
		if errors.Is(err, registry.ErrNotFound) {
			err = notFound("there is no such block: it may have ended")
		}
		return lift.Blocked, err
	})
}
