package admin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/auth/login"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/gateway/admin/console"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// A browser that signs in gets a cookie in place of its credential, which no script can then
// read. The cookie is good for this API alone, and the credential is checked at each request.
const (
	cookieName = "mcp_gateway_console"
	// maxBrowsers is how many can be signed in with one credential.
	maxBrowsers = 16
)

// signIns is the browsers that use one credential. It is a stored format.
type signIns struct {
	Credential string
	Browsers   []browser
	// Login is the id of a sign-in with the provider, whose Credential is renewed at Renew.
	Login string    `cbor:",omitzero"`
	Renew time.Time `cbor:",omitzero"`
}

func (s *signIns) take(issued auth.Issued) {
	left := time.Until(issued.Caller.Expires)
	s.Credential, s.Login, s.Renew = "Bearer "+issued.Access, issued.Caller.CredentialID, time.Now().Add(left-left/4)
}

type browser struct {
	Digest  string // of its cookie
	Expires time.Time
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// cookieOf returns the name of the request's record and the digest of its cookie, if it has one.
func cookieOf(r *http.Request) (name, own string) {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return "", ""
	}
	name, _, _ = strings.Cut(cookie.Value, ".")
	return name, digest(cookie.Value)
}

// credential returns the request's Authorization header, or else the one that its cookie stands for.
func (a *api) credential(c *call) (string, error) {
	r := c.r
	name, own := cookieOf(r)
	if header := r.Header.Get("Authorization"); header != "" || name == "" {
		return header, nil
	}
	row, err := a.signIns.Get(name)
	s := row.Value
	if !slices.ContainsFunc(s.Browsers, func(b browser) bool { return b.Digest == own && time.Now().Before(b.Expires) }) {
		return "", err
	} else if s.Login == "" || time.Now().Before(s.Renew) {
		return s.Credential, nil
	}
	_, authenticator := a.Gateway.Access()
	issued, err := authenticator.Renew(r.Context(), s.Login)
	if step := (wire.Request{Method: "oauth/refresh", Caller: issued.Caller, Address: c.req.Address, Began: time.Now()}); issued.Caller != nil {
		step.Client.Name = "console"
		err = a.Gateway.RecordOwn(&step, gateway.Action{Routine: true}, err)
	}
	if err != nil {
		return s.Credential, nil //nolint:nilerr // checking it says what is wrong, or it is good for a little longer
	}
	return "Bearer " + issued.Access, a.changeSignIns(name, func(s *signIns) { s.take(issued) })
}

// stillSignedIn fails once the token or the cookie of a request that goes on has ended.
func (a *api) stillSignedIn(c *call) error {
	credential, err := a.credential(c)
	switch expires := c.req.Caller.Expires; {
	case err != nil || c.req.Caller.Issuer == config.Anonymous:
		return err
	case credential == "":
		return wire.Errorf(wire.CodeUnauthenticated, "you are signed out")
	case !expires.IsZero() && time.Now().After(expires): // unless it was renewed, and gives what it gave
		if now, err := a.Gateway.Identify(credential, false); err != nil || !slices.Equal(now.Roles, c.req.Caller.Roles) {
			return wire.Errorf(wire.CodeUnauthenticated, "the token has expired")
		}
	}
	return nil
}

func (a *api) changeSignIns(name string, edit func(*signIns)) error {
	for row := (cluster.Row[signIns]{}); ; {
		next := new(row.Value)
		next.Browsers = slices.Clone(next.Browsers)
		if edit(next); len(next.Browsers) == 0 {
			next = nil
		}
		var swapped bool
		var err error
		if row, swapped, err = a.signIns.Swap(name, row, next); swapped || err != nil {
			return err
		}
	}
}

func (a *api) setCookie(w http.ResponseWriter, r *http.Request, value string, maxAge time.Duration) {
	cookie := &http.Cookie{Name: cookieName, Value: value, Path: Path, MaxAge: int(maxAge.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode}
	if base, err := url.Parse(a.Front.BaseURL(r)); err == nil {
		// An operator may also come past the proxy, by a forwarded port.
		if origin := r.Header.Get("Origin"); origin == "" || strings.EqualFold(origin, base.Scheme+"://"+base.Host) {
			cookie.Path, cookie.Secure = base.Path+Path, base.Scheme == "https"
		} else {
			cookie.Secure = strings.HasPrefix(origin, "https:")
		}
	}
	http.SetCookie(w, cookie)
}

// admitBrowser gives a browser its cookie. One credential has one record, which fill completes.
func (a *api) admitBrowser(w http.ResponseWriter, r *http.Request, who *wire.Caller, fill func(*signIns)) error {
	name := digest(string(wire.Strings([]string{who.Issuer, who.Subject, who.CredentialID})))[:32]
	value := name + "." + rand.Text()
	err := a.changeSignIns(name, func(s *signIns) {
		fill(s)
		s.Browsers = append(s.Browsers[max(len(s.Browsers)+1-maxBrowsers, 0):], browser{digest(value), time.Now().Add(auth.ConsoleTime)})
	})
	if err == nil {
		a.setCookie(w, r, value, auth.ConsoleTime)
	}
	return err
}

func (a *api) signIn(c *call) error {
	credential := strings.Join(strings.Fields(c.r.Header.Get("Authorization")), " ")
	if c.req.Client.Name = "console"; credential == "" {
		return invalid("signing in takes a token or a key in the Authorization header")
	}
	return answer(c, gateway.Action{}, func(context.Context) (Me, error) {
		return a.describe(c), a.admitBrowser(c.w, c.r, c.req.Caller, func(s *signIns) { s.Credential = credential })
	})
}

func (a *api) enterConsole(w http.ResponseWriter, r *http.Request, issued auth.Issued, page string) error {
	r.Header.Del("Origin") // it has come to the gateway's own URL
	err := a.admitBrowser(w, r, issued.Caller, func(s *signIns) { s.take(issued) })
	if err == nil {
		w.Header().Set("Location", a.Front.BaseURL(r)+console.Path+"#"+page)
		w.WriteHeader(http.StatusSeeOther)
	}
	return err
}

func (a *api) signOut(c *call) error {
	return answer(c, gateway.Action{Routine: true}, func(ctx context.Context) (none struct{}, _ error) {
		name, own := cookieOf(c.r)
		a.setCookie(c.w, c.r, "", -time.Second)
		signedIn := false
		err := a.changeSignIns(name, func(s *signIns) {
			signedIn = s.Login == c.req.Caller.CredentialID && s.Login != ""
			s.Browsers = slices.DeleteFunc(s.Browsers, func(b browser) bool { return b.Digest == own })
		})
		if _, authenticator := a.Gateway.Access(); err == nil && signedIn {
			_ = authenticator.Logins().Delete(ctx, c.req.Caller.CredentialID) // or else it expires: nothing leads to it any more
		}
		return none, err
	})
}

// signInURL returns where a browser signs in with the provider, or "" if none does.
func signInURL(c *config.Config) string {
	if c.Auth.SignIn == nil {
		return ""
	}
	return c.BaseURL + login.ConsolePath
}
