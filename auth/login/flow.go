package login

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
)

const (
	flowTime = 30 * time.Minute
	// maxFlowBytes bounds a browser's cookies for sign-ins, since proxies bound its headers.
	maxFlowBytes = 5 << 10
)

// flow is a sign-in that is under way. It lives sealed in a cookie, which ties it to the
// browser that has begun it. It is a stored format.
type flow struct {
	Attempt authserver.Attempt `json:"a"` // at the provider
	Grant   auth.Grant         `json:"g"`
	State   string             `json:"s,omitzero"` // the client's, or the page of the console
	// Trusted says that a browser may be sent to the redirect URI without the user's consent.
	Trusted  bool  `json:"t,omitzero"`
	Agreed   bool  `json:"y,omitzero"`
	Insisted bool  `json:"i,omitzero"`
	Expires  int64 `json:"e"` // in Unix seconds
}

func (c *call) newFlow(g auth.Grant, state string) *flow {
	return &flow{Attempt: authserver.NewAttempt(c.config.BaseURL+CallbackPath, ""), Grant: g, State: state, Expires: time.Now().Add(flowTime).Unix()}
}

// cookiePrefix, with https, is one under which no other host of the domain can set a cookie.
func (c *call) cookiePrefix() (_ string, secure bool) {
	const name = "mcp_gateway_sign_in_"
	if strings.HasPrefix(c.config.BaseURL, "https:") {
		return "__Host-" + name, true
	}
	return name, false
}

func (c *call) setCookie(name, value string, maxAge time.Duration) {
	_, secure := c.cookiePrefix()
	http.SetCookie(c.w, &http.Cookie{Name: name, Value: value, Path: "/", MaxAge: int(maxAge.Seconds()), Secure: secure, HttpOnly: true, SameSite: http.SameSiteLaxMode})
}

// keep has the browser hold a flow, in place of the oldest that it has left unfinished if they take too much room.
func (c *call) keep(f *flow) error {
	prefix, _ := c.cookiePrefix()
	name := prefix + f.Attempt.State
	sealed, err := c.flows.SealAsOf(c.Gateway.Registry().Behind(), *f, []byte(f.Attempt.State))
	size := len(name) + len(sealed)
	if err != nil || size > 4000 {
		return invalid("state is too long, or is not text")
	}
	for _, other := range slices.Backward(c.r.Cookies()) {
		if strings.HasPrefix(other.Name, prefix) && other.Name != name {
			if size += len(other.Name) + len(other.Value); size > maxFlowBytes {
				c.drop(strings.TrimPrefix(other.Name, prefix))
			}
		}
	}
	c.setCookie(name, sealed, flowTime)
	return nil
}

func (c *call) drop(id string) {
	prefix, _ := c.cookiePrefix()
	c.setCookie(prefix+id, "", -time.Second)
}

// resume returns the browser's flow with this id.
func (c *call) resume(id string) (*flow, error) {
	prefix, _ := c.cookiePrefix()
	if cookie, err := c.r.Cookie(prefix + id); err == nil {
		if f, err := c.flows.Open(cookie.Value, []byte(id)); err == nil && time.Now().Unix() < f.Expires {
			c.req.Client.Name, c.req.Profile = cmp.Or(f.Grant.Name, "console"), f.Grant.Profile
			return &f, nil
		}
	}
	return nil, invalid("this sign-in is over, has taken too long, or was begun in another browser")
}
