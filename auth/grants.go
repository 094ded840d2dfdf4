package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

const (
	codeTime = 2 * time.Minute
	// loginIdle is how long a client's login lasts after its last refresh.
	loginIdle = 30 * 24 * time.Hour
	// ConsoleTime is how long a browser stays signed in to the console.
	ConsoleTime = 12 * time.Hour
	// maxLogins is how many a user can have. The one that was used longest ago makes room.
	maxLogins = 100
	// Each refresh is work for the provider, so a login has refreshBurst at once, and then one for each refreshEvery.
	refreshBurst, refreshEvery = 20, 30 * time.Second
)

// Issued is what a login has given. With an error only Caller and Grant are set, and only if the login was found.
type Issued struct {
	Caller                *wire.Caller
	Grant                 Grant
	Code, Access, Refresh string
}

// SignIn returns the way to the provider, or nil if users do not sign in.
func (a *Authenticator) SignIn() *SignIn { return a.signIn }

func refusal(format string, args ...any) *wire.Error {
	return wire.Errorf(wire.CodeUnauthenticated, format, args...).Because(wire.OutcomeDenied, "")
}

// Open stores a new login. A client's gives a code, and the console's an access token.
func (a *Authenticator) Open(ctx context.Context, g Grant, v Vouched) (Issued, error) {
	now := time.Now().UTC()
	l := &Login{
		ID: loginPrefix + strings.ToLower(rand.Text()[:12]), Key: rand.Text(), Issuer: a.config.Auth.SignIn.Issuer, Grant: g,
		Created: now, Renewed: now, Expires: now.Add(codeTime), Vouched: v,
	}
	if g == (Grant{}) {
		l.Expires, l.Generation = now.Add(ConsoleTime), 1
		a.extend(l)
	}
	caller, err := a.admit(l)
	if err != nil {
		return Issued{Caller: caller}, err
	}
	l.Subject, l.Email = caller.Subject, caller.Email
	others, err := a.logins.Of(ctx, caller.User())
	if slices.SortFunc(others, func(a, b *Login) int { return a.Renewed.Compare(b.Renewed) }); len(others) >= maxLogins {
		if err = a.End(ctx, others[0]); err == nil {
			a.Ended(others[0], fmt.Sprintf("it was the one unused longest of the user's %d sign-ins", maxLogins))
		}
	}
	if err == nil {
		err = a.logins.Put(ctx, l)
	}
	if err == nil && l.Generation == 0 {
		return Issued{Caller: caller, Code: a.mint(codePrefix, l, 0)}, nil
	}
	return a.issue(l, err)
}

// admit returns a login's user, and fails if they may not have a token.
func (a *Authenticator) admit(l *Login) (*wire.Caller, error) {
	caller, err := a.callerOf(l, l.LastExpiry)
	if err != nil {
		return nil, refusal("%v", err)
	} else if caller.Subject != l.Subject && l.Subject != "" {
		return caller, refusal("the provider's claims now name another user: sign in again")
	}
	return caller, a.Admit(caller)
}

// extend notes that another access token is about to be issued.
func (a *Authenticator) extend(l *Login) {
	l.LastExpiry = time.Now().Add(a.config.Auth.SignIn.TokenTTL).UTC()
}

func (a *Authenticator) issue(l *Login, err error) (i Issued, _ error) {
	if l == nil {
		return i, err
	}
	caller, refused := a.admit(l)
	if i.Caller, i.Grant = caller, l.Grant; err == nil && refused != nil {
		err = refused
	} else if err == nil {
		i.Access, i.Refresh = a.mint(accessPrefix, l, l.LastExpiry.UnixMilli()), a.mint(refreshPrefix, l, l.Generation)
	}
	return i, err
}

// errStolen is the cause of a refusal that ends its login: a copy of what it has issued is in other hands.
var errStolen = errors.New("the sign-in is revoked")

// change is [registry.Vault.Change], which also ends a login that must not go on.
func (a *Authenticator) change(ctx context.Context, id string, change func(context.Context, *Login) (bool, error)) (*Login, error) {
	l, err := a.logins.Change(ctx, id, change)
	switch {
	case errors.Is(err, registry.ErrNotFound):
		return nil, refusal("%v", errLoginEnded)
	case errors.Is(err, errStolen), errors.Is(err, errLapsed):
		if failed := a.End(context.WithoutCancel(ctx), l); failed != nil {
			return l, failed
		} else if errors.Is(err, errLapsed) {
			return l, refusal("%v: sign in again", errLapsed).Because(wire.OutcomeDenied, err.Error())
		}
		return l, refusal("%v", err)
	}
	return l, err
}

// Redeem takes a code, once, if check finds no fault with what has come with it.
func (a *Authenticator) Redeem(ctx context.Context, code string, check func(Grant) error) (Issued, error) {
	id, s, ok := a.open(codePrefix, code)
	if !ok {
		return Issued{}, refusal("the code is not one of this gateway's")
	}
	return a.issue(a.change(ctx, id, func(_ context.Context, l *Login) (bool, error) {
		if !l.has(s) {
			return false, registry.ErrNotFound
		} else if err := check(l.Grant); err != nil {
			return false, err
		} else if l.Generation > 0 {
			return false, fmt.Errorf("the code was used before, so %w", errStolen)
		}
		l.Generation, l.Expires = 1, time.Now().Add(loginIdle).UTC()
		a.extend(l)
		return true, nil
	}))
}

// Refresh takes a refresh token for its successor, if check finds no fault and the provider still vouches
// for the user. For a short while the one before is taken too, since clients race and answers get lost.
func (a *Authenticator) Refresh(ctx context.Context, token string, check func(Grant) error) (Issued, error) {
	id, s, ok := a.open(refreshPrefix, token)
	if !ok {
		return Issued{}, refusal("the refresh token is not one of this gateway's")
	}
	arrived := time.Now() // and not when the lock was free
	return a.issue(a.change(ctx, id, func(ctx context.Context, l *Login) (bool, error) {
		if !l.has(s) {
			return false, registry.ErrNotFound
		} else if err := check(l.Grant); err != nil {
			return false, err
		}
		switch {
		case s.N == l.Generation-1 && arrived.Sub(l.Renewed) <= a.config.Auth.SignIn.RefreshGrace:
			a.extend(l)
			return true, nil
		case s.N < l.Generation: // a later one comes of a restored database
			return false, fmt.Errorf("the refresh token was used before, and its grace is over, so %w", errStolen)
		}
		every := min(refreshEvery, a.config.Auth.SignIn.TokenTTL/4)
		if l.Spent = later(l.Spent, time.Now()).Add(every); time.Until(l.Spent) > refreshBurst*every {
			return false, wire.Limited("the sign-in is refreshed too often: use each token until it expires")
		}
		err := a.renew(ctx, l)
		if err == nil {
			l.Generation, l.Expires = s.N+1, l.Renewed.Add(loginIdle)
		}
		return true, err
	}))
}

// Renew is Refresh for the console, which keeps a login's id where no browser can read it.
func (a *Authenticator) Renew(ctx context.Context, id string) (Issued, error) {
	return a.issue(a.change(ctx, id, func(ctx context.Context, l *Login) (bool, error) {
		if a.signIn != nil && time.Until(l.LastExpiry) > a.config.Auth.SignIn.TokenTTL/2 {
			return false, nil // another request has done it
		}
		return true, a.renew(ctx, l)
	}))
}

func (a *Authenticator) renew(ctx context.Context, l *Login) error {
	// A provider that cannot be found may be a slip in the config, for which no client should drop its tokens.
	if a.signIn != nil {
		if _, err := a.signIn.client(ctx); err != nil {
			return err
		}
	}
	// Its tokens go to no other provider than the one that has issued them.
	if _, err := a.admit(l); err != nil {
		return err
	} else if err := a.signIn.recheck(ctx, &l.Vouched); err != nil {
		return err
	}
	caller, err := a.admit(l)
	if err == nil {
		l.Renewed, l.Email = time.Now().UTC(), caller.Email
		a.extend(l)
	}
	return err
}

// Revoke ends the login of an access or a refresh token, if check finds no fault. Any other text is no error.
func (a *Authenticator) Revoke(ctx context.Context, token string, check func(Grant) error) (Issued, error) {
	_, kind := loginID(token)
	id, s, ok := a.open(kind, token)
	if !ok {
		return Issued{}, nil
	}
	l, err := a.logins.Get(ctx, id)
	if errors.Is(err, registry.ErrNotFound) || err == nil && !l.has(s) {
		return Issued{}, nil
	} else if err != nil {
		return Issued{}, err
	}
	caller, _ := a.admit(l) // one who is blocked may sign out
	if err = check(l.Grant); err == nil {
		err = a.End(ctx, l)
	}
	return Issued{Caller: caller, Grant: l.Grant}, err
}

// End revokes a login, with all its tokens, on every replica.
func (a *Authenticator) End(ctx context.Context, l *Login) error {
	until := time.Now()
	if s := a.config.Auth.SignIn; s != nil { // a refresh may be under way
		until = until.Add(s.TokenTTL)
	}
	err := a.logins.Revoke(ctx, l.ID, later(until, l.LastExpiry).Add(time.Minute))
	if err == nil {
		a.registry.Refresh()
	}
	return err
}

// Logins returns the stored ones.
func (a *Authenticator) Logins() *registry.Vault[Login] { return a.logins }

func later(a, b time.Time) time.Time {
	return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare).UTC()
}
