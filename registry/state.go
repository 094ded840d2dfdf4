package registry

import (
	"context"
	"slices"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// contents is all that requests are checked against.
type contents struct {
	Version int64     `json:"version"`
	Keys    []*Key    `json:"keys"`
	Blocks  []*Block  `json:"blocks"`
	Pins    []pins    `json:"pins"`
	Revoked []revoked `json:"revoked"`
}

func (s *Store) version(ctx context.Context) (version int64, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT version FROM registry_version`).Scan(&version)
	return version, s.explain(err)
}

// contents reads the version first, so that what follows is no older.
func (s *Store) contents(ctx context.Context) (c *contents, err error) {
	c = new(contents)
	if c.Version, err = s.version(ctx); err != nil {
		return nil, err
	} else if c.Keys, err = s.Keys(ctx); err != nil {
		return nil, err
	} else if c.Blocks, err = s.Blocks(ctx); err != nil {
		return nil, err
	} else if c.Revoked, err = entries[revoked](ctx, s.db, revokedKind); err != nil {
		return nil, s.explain(err)
	}
	c.Pins, err = entries[pins](ctx, s.db, pinsKind)
	return c, s.explain(err)
}

// State is the keys, blocks and pins at one moment. It never changes. The zero State has none.
type State struct {
	keys     map[string]*Key
	blocks   map[Blocked]*Block
	accepted map[[2]string]bool // by server and digest
	revoked  map[string]bool
}

// State reads the state as it is now.
func (s *Store) State(ctx context.Context) (*State, error) {
	c, err := s.contents(ctx)
	if err != nil {
		return nil, err
	}
	return c.state(), nil
}

func (c *contents) state() *State {
	s := &State{map[string]*Key{}, map[Blocked]*Block{}, map[[2]string]bool{}, map[string]bool{}}
	for _, r := range c.Revoked {
		s.revoked[r.ID] = true
	}
	for _, k := range c.Keys {
		s.keys[k.ID] = k
	}
	for _, b := range slices.DeleteFunc(slices.Clone(c.Blocks), (*Block).over) {
		if s.blocks[b.plain()] = b; b.Namespace != "" {
			s.blocks[Blocked{Kind: b.Kind, Server: inNamespace + b.Namespace, Name: b.Name}] = b
		}
	}
	for _, p := range c.Pins {
		for _, digest := range p.Accepted {
			s.accepted[[2]string{p.Server, digest}] = true
		}
	}
	return s
}

// Key returns the key with this id, or nil.
func (s *State) Key(id string) *Key { return s.keys[id] }

// Revoked reports whether a credential was ended by [Vault.Revoke].
func (s *State) Revoked(id string) bool { return s.revoked[id] }

func (s *State) first(candidates ...Blocked) *Block {
	for i := 0; i < len(candidates) && len(s.blocks) > 0; i++ {
		if b := s.blocks[candidates[i].plain()]; b != nil {
			return b
		}
	}
	return nil
}

// CallerBlock returns the block on a user or on their credential, or nil.
func (s *State) CallerBlock(c *wire.Caller) *Block {
	return s.first(
		Blocked{Kind: UserBlock, Name: c.Subject}, Blocked{Kind: UserBlock, Name: c.Subject, Issuer: c.Issuer},
		Blocked{Kind: UserBlock, Name: c.Email}, Blocked{Kind: UserBlock, Name: c.Email, Issuer: c.Issuer},
		Blocked{Kind: TokenBlock, Name: c.CredentialID},
	)
}

// ItemBlock returns the block on a server or on one of its items, or nil.
func (s *State) ItemBlock(server, namespace string, kind wire.Kind, name string) *Block {
	if len(s.blocks) == 0 {
		return nil
	}
	for _, server := range []string{server, inNamespace + namespace} {
		if b := s.first(Blocked{Kind: ServerBlock, Server: server}, Blocked{Kind: ToolBlock, Server: server, Name: name}); b != nil && (b.Kind == ServerBlock || kind == wire.Tool) {
			return b
		}
	}
	return nil
}

// inNamespace marks a namespace where a server's key would stand. No key has a star.
const inNamespace = "*"

// Accepted reports whether a tool with this digest is accepted of a server.
func (s *State) Accepted(server, digest string) bool { return s.accepted[[2]string{server, digest}] }

// Stops reports whether the block is on a caller or on their credential.
func (b *Block) Stops(c *wire.Caller) bool {
	return (&contents{Blocks: []*Block{b}}).state().CallerBlock(c) != nil
}
