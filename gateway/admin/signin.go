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

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// A browser that signs in gets a cookie in place of its credential, which no script can then
// read. The cookie is good for this API alone, and the credential is checked at each request.
const (
	cookieName = "mcp_gateway_console"
	signInTime = 12 * time.Hour
	// maxBrowsers is how many can be signed in with one credential.
	maxBrowsers = 16
)

// signIns is the browsers that use one credential. It is a stored format.
type signIns struct {
	Credential string
	Browsers   []browser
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
func (a *api) credential(r *http.Request) (string, error) {
	name, own := cookieOf(r)
	if header := r.Header.Get("Authorization"); header != "" || name == "" {
		return header, nil
	}
	row, err := a.signIns.Get(name)
	if slices.ContainsFunc(row.Value.Browsers, func(b browser) bool { return b.Digest == own && time.Now().Before(b.Expires) }) {
		return row.Value.Credential, nil
	}
	return "", err
}

// stillSignedIn fails once the token or the cookie of a request that goes on has ended.
func (a *api) stillSignedIn(c *call) error {
	if expires := c.req.Caller.Expires; !expires.IsZero() && time.Now().After(expires) {
		return wire.Errorf(wire.CodeUnauthenticated, "the token has expired")
	}
	credential, err := a.credential(c.r)
	if err == nil && credential == "" && c.req.Caller.Issuer != config.Anonymous {
		return wire.Errorf(wire.CodeUnauthenticated, "you are signed out")
	}
	return err
}

func (a *api) changeSignIns(name string, edit func(*signIns)) error {
	for row := (cluster.Row[signIns]{}); ; {
		next := &signIns{row.Value.Credential, slices.Clone(row.Value.Browsers)}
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

func (a *api) setCookie(c *call, value string, maxAge time.Duration) {
	cookie := &http.Cookie{Name: cookieName, Value: value, Path: Path, MaxAge: int(maxAge.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode}
	if base, err := url.Parse(a.Front.BaseURL(c.r)); err == nil {
		// An operator may also come past the proxy, by a forwarded port.
		if origin := c.r.Header.Get("Origin"); origin == "" || strings.EqualFold(origin, base.Scheme+"://"+base.Host) {
			cookie.Path, cookie.Secure = base.Path+Path, base.Scheme == "https"
		} else {
			cookie.Secure = strings.HasPrefix(origin, "https:")
		}
	}
	http.SetCookie(c.w, cookie)
}

func (a *api) signIn(c *call) error {
	credential := c.r.Header.Get("Authorization")
	if c.req.Client.Name = "console"; credential == "" {
		return invalid("signing in takes a token or a key in the Authorization header")
	}
	return answer(c, gateway.Action{}, func(context.Context) (Me, error) {
		// One credential has one record, however its header is spelt.
		who := c.req.Caller
		credential, name := strings.Join(strings.Fields(credential), " "), digest(string(wire.Strings([]string{who.Issuer, who.Subject, who.CredentialID})))[:32]
		value := name + "." + rand.Text()
		err := a.changeSignIns(name, func(s *signIns) {
			s.Credential, s.Browsers = credential, append(s.Browsers[max(len(s.Browsers)+1-maxBrowsers, 0):], browser{digest(value), time.Now().Add(signInTime)})
		})
		if err == nil {
			a.setCookie(c, value, signInTime)
		}
		return a.describe(c), err
	})
}

func (a *api) signOut(c *call) error {
	return answer(c, gateway.Action{Routine: true}, func(context.Context) (struct{}, error) {
		name, own := cookieOf(c.r)
		a.setCookie(c, "", -time.Second)
		return struct{}{}, a.changeSignIns(name, func(s *signIns) {
			s.Browsers = slices.DeleteFunc(s.Browsers, func(b browser) bool { return b.Digest == own })
		})
	})
}
