package connect

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
)

// Account is a [Credential] from the user's sign-in at one gateway. It is kept in a file that all their
// processes share. Those take turns, since a refresh token is good once.
type Account struct {
	address  Address
	clientID string // empty: it registers itself
	path     string
	web      *http.Client
	current  atomic.Pointer[login]
	refusal  atomic.Pointer[failedSignIn]
}

// login is the content of that file, and a stored format.
type login struct {
	Version  int               `json:"v"`
	Resource string            `json:"resource"`
	Client   authserver.Client `json:"client"`
	Tokens   authserver.Tokens `json:"tokens"`
}

const loginVersion = 1

// failedSignIn keeps the requests that have waited for a sign-in from each opening the browser again.
type failedSignIn struct {
	err error
	at  time.Time
}

// NewAccount returns the one for a gateway, in a folder that is made when it is needed.
func NewAccount(address Address, dir, clientID string) *Account {
	name := sha256.Sum256([]byte(address.resource().String() + " " + clientID))
	return &Account{address: address, clientID: clientID, path: filepath.Join(dir, fmt.Sprintf("%x.json", name[:12])), web: outbound.Client(nil, authserver.Timeout)}
}

type unattendedKey struct{}

// unattended returns a context under which no browser is opened, since the user has asked for nothing.
func unattended(ctx context.Context) context.Context {
	return context.WithValue(ctx, unattendedKey{}, true)
}

// errNotNow wraps why a token cannot be renewed for the moment.
var errNotNow = errors.New("the token cannot be renewed now")

// Token implements [Credential]. It is empty until the gateway has asked for one.
func (a *Account) Token(ctx context.Context, refused *string) (string, error) {
	serves := func(l *login) bool { return l.Tokens.Fresh() && (refused == nil || l.Tokens.Access != *refused) }
	if l := a.current.Load(); l != nil && (serves(l) || refused == nil && l.Tokens.Access == "") {
		return l.Tokens.Access, nil
	} else if _, err := os.Stat(a.path); refused == nil && err != nil && l == nil {
		a.current.CompareAndSwap(nil, &login{})
		return "", nil
	}
	l, err := a.change(ctx, func(l *login) (*login, error) {
		stillGood := refused == nil && l.Tokens.Valid()
		if serves(l) || stillGood && l.Tokens.Refresh == "" {
			return l, nil
		} else if l.Tokens.Refresh != "" {
			// The old one is spent once it is sent, so the answer is waited for.
			tokens, err := l.Client.Renew(context.WithoutCancel(ctx), a.web, l.Tokens.Refresh, l.Resource)
			switch {
			case err == nil:
				return &login{loginVersion, l.Resource, l.Client, tokens}, nil
			case authserver.Lapsed(err) || authserver.Refused(err, "invalid_client", "unauthorized_client"):
			case stillGood:
				return l, nil
			default:
				return nil, fmt.Errorf("%w: %w", errNotNow, err)
			}
		}
		if ctx.Value(unattendedKey{}) != nil || refused == nil {
			return &login{Version: loginVersion}, nil
		} else if last := a.refusal.Load(); last != nil && time.Since(last.at) < 5*time.Second {
			return nil, last.err
		}
		l, err := a.signIn(ctx)
		if err != nil {
			a.refusal.Store(&failedSignIn{err, time.Now()})
		}
		return l, err
	})
	if err != nil {
		return "", err
	}
	return l.Tokens.Access, nil
}

// SignIn has the user sign in anew.
func (a *Account) SignIn(ctx context.Context) error {
	_, err := a.change(ctx, func(before *login) (*login, error) {
		l, err := a.signIn(ctx)
		if err == nil {
			_ = a.revoke(ctx, before) // or else it expires
		}
		return l, err
	})
	return err
}

// SignOut forgets the sign-in, and has it revoked.
func (a *Account) SignOut(ctx context.Context) (revoking error) {
	_, err := a.change(ctx, func(before *login) (*login, error) {
		if revoking = a.revoke(ctx, before); revoking != nil {
			revoking = fmt.Errorf("the sign-in is forgotten here, but could not be revoked: %w", revoking)
		}
		return &login{}, nil
	})
	return cmp.Or(err, revoking)
}

func (a *Account) revoke(ctx context.Context, l *login) error {
	if l.Client.Server == nil {
		return nil
	}
	return l.Client.Revoke(ctx, a.web, cmp.Or(l.Tokens.Refresh, l.Tokens.Access))
}

// change stores what edit makes of the login, while no other process can. One with no token is none.
func (a *Account) change(ctx context.Context, edit func(*login) (*login, error)) (*login, error) {
	if err := os.MkdirAll(filepath.Dir(a.path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(a.path + ".lock")
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return nil, err
	}
	defer lock.Close()
	before := new(login)
	switch text, err := os.ReadFile(a.path); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case json.Unmarshal(text, before) != nil && before.Version <= loginVersion, before.Version <= loginVersion && before.Client.Server == nil:
		before = new(login) // signing in again makes up for it
	case before.Version > loginVersion:
		return nil, fmt.Errorf("%s was written by a newer gateway: run that, or delete the file", a.path)
	}
	l, err := edit(before)
	if err != nil {
		return nil, err
	}
	a.current.Store(l)
	if l == before {
		return l, nil
	} else if l.Tokens.Access == "" {
		return l, os.RemoveAll(a.path)
	}
	text, _ := json.Marshal(l) // it has no type that cannot be
	if err := os.WriteFile(a.path+".new", text, 0o600); err != nil {
		return nil, err
	}
	return l, os.Rename(a.path+".new", a.path)
}
