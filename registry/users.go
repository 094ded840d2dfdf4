package registry

import (
	"context"
	"encoding/json/v2"
	"maps"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// User is the claims that someone was last seen with. They have no signature, and so are no token.
type User struct {
	Issuer       string     `json:"issuer"`
	Subject      string     `json:"subject"`
	Email        string     `json:"email"`
	CredentialID string     `json:"credentialId"`
	Claims       wire.Value `json:"claims"`
	Seen         time.Time  `json:"seen"`
}

// Members returns the claims, taken apart.
func (u *User) Members() wire.Object {
	claims, _ := wire.ParseObject(u.Claims) // they were an object when they were stored
	return claims
}

// UserID returns what a [User] is kept under. Each of the gateway's own credentials has
// roles of its own, and so is kept apart.
func UserID(issuer, subject, credentialID string) string {
	if issuer != config.OwnIssuer {
		credentialID = ""
	}
	return idOf(issuer, subject, credentialID)
}

// Users returns everyone who was seen, the latest first.
func (s *Store) Users(ctx context.Context) ([]*User, error) {
	users, err := collect[*User](ctx, s.db, `SELECT body FROM registry_users`)
	slices.SortFunc(users, func(a, b *User) int { return b.Seen.Compare(a.Seen) })
	return users, s.explain(err)
}

func (s *Store) putUsers(ctx context.Context, users map[string]*User) error {
	var rows [][]any
	for _, id := range slices.Sorted(maps.Keys(users)) { // in one order, or two replicas could deadlock
		u := *users[id]
		u.Claims, _ = redact.JSON(u.Claims, 1<<20)
		body, err := json.Marshal(u, jsonOptions)
		if err != nil {
			return err
		}
		rows = append(rows, []any{id, body})
	}
	return s.explain(s.db.Transact(ctx, func(tx *database.Tx) error {
		return tx.Each(ctx, `INSERT INTO registry_users VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET body = excluded.body`, rows, nil)
	}))
}
