package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// KeyTime is how long a key is valid unless that is chosen.
const KeyTime = 90 * 24 * time.Hour

// Key is an API key as it is shown.
type Key struct {
	registry.Key
	State string `json:"state"` // active, expired or revoked
}

// ShowKey leaves out the key's hash.
func ShowKey(k *registry.Key) Key {
	shown := Key{*k, "active"}
	if shown.Hash = ""; !k.Revoked.IsZero() {
		shown.State = "revoked"
	} else if time.Now().After(k.Expires) {
		shown.State = "expired"
	}
	return shown
}

// CheckHolder fails unless a token or a key can be made for someone. It may have a warning.
func CheckHolder(c *config.Config, who auth.Identity) (warning string, _ error) {
	if strings.TrimSpace(who.Subject) == "" || !utf8.ValidString(who.Subject) || strings.ContainsFunc(who.Subject, unicode.IsControl) {
		return "", invalid("the subject must name the user, in printable text")
	} else if err := c.CheckRoles(who.Roles); err != nil {
		return "", invalid("%v", err)
	} else if len(policy.New(c).Assign(who.Caller()).Roles) == 0 {
		warning = "it has no role, so its holder can use nothing"
	}
	return warning, nil
}

// NewKey returns a key that is not stored yet, and its text.
func NewKey(who auth.Identity, note, by string, ttl time.Duration) (*registry.Key, string) {
	now := time.Now().UTC()
	key := &registry.Key{
		Subject: who.Subject, Email: who.Email, Roles: who.Roles, Groups: who.Groups, Note: note,
		Created: now, CreatedBy: by, Expires: now.Add(ttl).Truncate(time.Second),
	}
	return key, key.Mint()
}

// The bodies of requests and responses about keys.
type (
	// Keys is all that there are, oldest first.
	Keys struct {
		Keys []Key `json:"keys"`
	}
	// KeyOrder asks for a key.
	KeyOrder struct {
		Subject string      `json:"subject"`
		Email   string      `json:"email"`
		Roles   []string    `json:"roles"`
		Groups  []string    `json:"groups"`
		Note    string      `json:"note"`
		TTL     config.Span `json:"ttl"`
	}
	// MadeKey is the one answer that has a key's text.
	MadeKey struct {
		Key
		Text    string `json:"key"`
		Warning string `json:"warning,omitzero"`
	}
)

// change runs a change of the registry, and has this replica go by it before it answers.
func change[T any](c *call, a gateway.Action, do func(context.Context) (T, error)) error {
	a.Needs = administer
	return answer(c, a, func(ctx context.Context) (T, error) {
		ctx, cancel := context.WithTimeout(ctx, 3*registry.Timeout)
		defer cancel()
		result, err := do(ctx)
		if err == nil {
			c.gateway.Registry().Refresh()
		}
		return result, err
	})
}

func (a *api) keys(c *call) error {
	return answer(c, gateway.Action{Needs: administer, Routine: true}, func(ctx context.Context) (all Keys, _ error) {
		keys, err := a.Gateway.Registry().Keys(ctx)
		for _, k := range keys {
			all.Keys = append(all.Keys, ShowKey(k))
		}
		return all, err
	})
}

func (a *api) createKey(c *call) error {
	// A key can carry any role and any name, so whoever makes one can do anything.
	if !slices.Contains(a.Gateway.View(c.req).Caller.Roles, config.AdminRole) {
		return wire.Errorf(wire.CodeForbidden, "only the role admin makes keys, since a key can carry any role").Because(wire.OutcomeDenied, "")
	}
	order, err := read[KeyOrder](c, administer)
	if err != nil {
		return err
	}
	who := auth.Identity{Subject: order.Subject, Email: order.Email, Roles: order.Roles, Groups: order.Groups}
	warning, err := CheckHolder(a.Gateway.Config(), who)
	if err != nil {
		return err
	}
	key, text := NewKey(who, order.Note, c.name(), cmp.Or(time.Duration(order.TTL), KeyTime))
	return change(c, gateway.Action{Name: key.ID, Details: details(ShowKey(key).Key)}, func(ctx context.Context) (MadeKey, error) {
		return MadeKey{ShowKey(key), text, warning}, a.Gateway.Registry().AddKey(ctx, key)
	})
}

func (a *api) revokeKey(c *call) error {
	id := chi.URLParam(c.r, "id")
	return change(c, gateway.Action{Name: id}, func(ctx context.Context) (Key, error) {
		key, err := a.Gateway.Registry().RevokeKey(ctx, id)
		if errors.Is(err, registry.ErrNotFound) {
			err = notFound("there is no key with this id")
		}
		if err != nil {
			return Key{}, err
		}
		return ShowKey(key), nil
	})
}
