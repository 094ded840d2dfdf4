package registry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/database"
)

// KeyPrefix starts a key, before its id, an underscore and 260 random bits. Its digit is the format's version.
const KeyPrefix = "mgk1_"

// keyIDPrefix starts a key's id as people and audit records have it.
const keyIDPrefix = "key-"

// Key is an API key, without the key itself.
type Key struct {
	ID        string    `json:"id"`
	Hash      string    `json:"hash,omitzero"` // SHA-256 of the key, in hex
	Subject   string    `json:"subject"`
	Email     string    `json:"email,omitzero"`
	Roles     []string  `json:"roles"`
	Groups    []string  `json:"groups,omitempty"`
	Note      string    `json:"note,omitzero"`
	Created   time.Time `json:"created"`
	CreatedBy string    `json:"createdBy"`
	Expires   time.Time `json:"expires"`
	Revoked   time.Time `json:"revoked,omitzero"`
}

// Mint gives the key its id and its hash, and returns the text that its holder sends.
func (k *Key) Mint() string {
	id := newID()
	text := KeyPrefix + id + "_" + rand.Text() + rand.Text()
	k.ID, k.Hash = keyIDPrefix+id, hashOf(text)
	return text
}

func hashOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Is reports whether text is this key.
func (k *Key) Is(text string) bool {
	return subtle.ConstantTimeCompare([]byte(hashOf(text)), []byte(k.Hash)) == 1
}

// KeyID returns the id in the text of a key, and whether it has the form of one.
func KeyID(text string) (string, bool) {
	rest, isKey := strings.CutPrefix(text, KeyPrefix)
	id, _, _ := strings.Cut(rest, "_")
	return keyIDPrefix + id, isKey
}

// IsKeyID tells the id of a key from that of one of the gateway's tokens.
func IsKeyID(id string) bool { return strings.HasPrefix(id, keyIDPrefix) }

// AddKey stores a key that was minted.
func (s *Store) AddKey(ctx context.Context, k *Key) error {
	return s.change(ctx, func(tx *database.Tx) error { return put(ctx, tx, keyKind, k.ID, k) })
}

// Keys returns every key, oldest first.
func (s *Store) Keys(ctx context.Context) ([]*Key, error) {
	keys, err := entries[*Key](ctx, s.db, keyKind)
	slices.SortStableFunc(keys, func(a, b *Key) int { return a.Created.Compare(b.Created) })
	return keys, s.explain(err)
}

// RevokeKey ends a key for good, and returns it.
func (s *Store) RevokeKey(ctx context.Context, id string) (k *Key, err error) {
	err = s.change(ctx, func(tx *database.Tx) (err error) {
		if k, err = entry[*Key](ctx, tx, keyKind, id); err != nil || !k.Revoked.IsZero() {
			return err
		}
		k.Revoked = time.Now().UTC()
		return put(ctx, tx, keyKind, id, k)
	})
	return k, err
}
