package registry

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
)

// BlockKind is what a block is about.
type BlockKind string

// The kinds of blocks.
const (
	ServerBlock BlockKind = "server"
	ToolBlock   BlockKind = "tool"
	UserBlock   BlockKind = "user"
	TokenBlock  BlockKind = "token"
)

// Blocked is what one block stops.
type Blocked struct {
	Kind   BlockKind `json:"kind"`
	Server string    `json:"server,omitzero"`
	// Name is a tool's own name, a user's subject or email address, or a credential's id.
	Name   string `json:"name,omitzero"`
	Issuer string `json:"issuer,omitzero"` // of a user; empty for any
}

// plain returns what is equal for two spellings of one email address.
func (b Blocked) plain() Blocked {
	if b.Kind == UserBlock && strings.Contains(b.Name, "@") {
		b.Name = strings.ToLower(b.Name)
	}
	return b
}

func (b Blocked) id() string { return idOf(string(b.Kind), b.Server, b.plain().Name, b.Issuer) }

func (b Blocked) String() string {
	switch {
	case b.Kind == ToolBlock:
		return "tool " + b.Server + "/" + b.Name
	case b.Issuer != "":
		return "user " + b.Name + " of " + b.Issuer
	}
	return string(b.Kind) + " " + b.Server + b.Name
}

// Block stops something, whatever roles allow.
type Block struct {
	Blocked
	// Namespace is that of Server when it was blocked. The block holds for a server with either.
	Namespace string    `json:"namespace,omitzero"`
	Reason    string    `json:"reason"`
	Created   time.Time `json:"created"`
	CreatedBy string    `json:"createdBy"`
	Until     time.Time `json:"until,omitzero"` // zero: until it is lifted
}

// Why says what the audit log has as the reason for a refusal.
func (b *Block) Why() string { return b.CreatedBy + " has blocked the " + b.String() + ": " + b.Reason }

func (b *Block) over() bool { return !b.Until.IsZero() && !time.Now().Before(b.Until) }

// Block stores a block, in place of any earlier one on the same thing.
func (s *Store) Block(ctx context.Context, b *Block) error {
	return s.change(ctx, func(tx *database.Tx) error { return put(ctx, tx, blockKind, b.id(), b) })
}

// Unblock lifts a block.
func (s *Store) Unblock(ctx context.Context, what Blocked) error {
	return s.change(ctx, func(tx *database.Tx) error {
		if _, err := entry[Block](ctx, tx, blockKind, what.id()); err != nil {
			return err
		}
		return remove(ctx, tx, blockKind, what.id())
	})
}

// Blocks returns those that hold, oldest first.
func (s *Store) Blocks(ctx context.Context) ([]*Block, error) {
	blocks, err := entries[*Block](ctx, s.db, blockKind)
	slices.SortStableFunc(blocks, func(a, b *Block) int { return a.Created.Compare(b.Created) })
	return slices.DeleteFunc(blocks, (*Block).over), s.explain(err)
}
