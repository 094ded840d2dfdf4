package login

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

var (
	s256        = regexp.MustCompile(`^[\w-]{43}$`)
	consolePage = regexp.MustCompile(`^[!-~]*$`)
)

// maxPage bounds the address of a page of the console, which waits in a cookie.
const maxPage = 2000

// authorize asks for the user's consent, each time and before the provider is asked: that knows
// only the gateway, and would let any client pass for one that the user has agreed to.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization/security-considerations#confused-deputy-problem
func (c *call) authorize() error {
	asked, err := op.ParseAuthorizeRequest(c.r, c.decoder)
	if err != nil {
		return err
	}
	find := c.registered
	if isDocument(asked.ClientID) {
		c.req.Client.Name, find = label(asked.ClientID), c.published
	}
	who, err := find(asked.ClientID)
	if err != nil {
		return err
	}
	if c.req.Client.Name = label(who.Name); asked.RedirectURI == "" && len(who.Redirects) == 1 {
		asked.RedirectURI = who.Redirects[0]
	}
	place, err := config.RedirectPlace(asked.RedirectURI)
	if err != nil || op.ValidateAuthReqRedirectURI(who, asked.RedirectURI, oidc.ResponseTypeCode) != nil {
		return invalid("the redirect URI %+.200q is not registered for this client", asked.RedirectURI)
	} else if err := c.mayRedirect(asked.RedirectURI); err != nil && !who.configured {
		return err
	}

	f := c.newFlow(auth.Grant{Client: digest(asked.ClientID), Name: label(who.Name), Redirect: asked.RedirectURI, Challenge: asked.CodeChallenge}, asked.State)
	onDevice := place == "localhost" || strings.HasSuffix(place, ":")
	// Anyone can register a web address, and the gateway must not lead people there unasked.
	if f.Trusted = who.configured || place == "localhost"; f.Trusted {
		c.back = f
	}
	switch {
	case op.ValidateAuthReqResponseType(who, asked.ResponseType) != nil || asked.ResponseMode != "" && asked.ResponseMode != oidc.ResponseModeQuery:
		return &oidc.Error{ErrorType: "unsupported_response_type", Description: "response_type must be code, in the query"}
	case asked.CodeChallengeMethod != oidc.CodeChallengeMethodS256 || !s256.MatchString(asked.CodeChallenge):
		return invalid("PKCE is required: send code_challenge, with code_challenge_method S256")
	case slices.Contains(asked.Prompt, oidc.PromptNone):
		return oidc.ErrInteractionRequired().WithDescription("the user is asked for consent each time")
	}
	if f.Grant.Profile, err = c.profileOf(asked.Resource); err != nil {
		return err
	} else if err := c.keep(f); err != nil {
		return err
	}
	c.show(http.StatusOK, page{Consent: &consent{
		Flow: f.Attempt.State, Name: f.Grant.Name, Configured: who.configured, Publisher: who.publisher,
		Place: place, OnDevice: onDevice, Redirect: asked.RedirectURI, Profile: f.Grant.Profile, Provider: c.config.Auth.SignIn.Name,
	}})
	return nil
}

func (c *call) consent() error {
	guard := http.NewCrossOriginProtection()
	if guard.AddTrustedOrigin(outbound.Origin(c.config.BaseURL)) != nil || guard.Check(c.r) != nil {
		return invalid("consent is taken only from the gateway's own page")
	}
	f, err := c.resume(c.r.PostFormValue("flow"))
	if err != nil {
		return err
	} else if f.Agreed = c.r.PostFormValue("choice") == "allow"; f.Agreed {
		return c.toProvider(f)
	}
	if c.drop(f.Attempt.State); f.Trusted {
		c.back = f
	}
	return oidc.ErrAccessDenied().WithDescription("the user has not allowed the client")
}

// console needs no consent, since what it gives stays in the browser that has asked.
func (c *call) console() error {
	to := c.r.URL.Query().Get("to")
	if len(to) > maxPage || !consolePage.MatchString(to) {
		to = ""
	}
	f := c.newFlow(auth.Grant{}, to)
	c.req.Client.Name, f.Agreed = "console", true
	return c.toProvider(f)
}

func (c *call) toProvider(f *flow) error {
	address, err := c.auth.SignIn().URL(c.r.Context(), f.Attempt, f.Insisted)
	if err == nil {
		err = c.keep(f)
	}
	if err == nil {
		c.redirect(address)
	}
	return err
}

func (c *call) redirect(address string) {
	c.w.Header().Set("Location", address)
	c.w.Header().Set("Referrer-Policy", "no-referrer")
	c.w.WriteHeader(http.StatusSeeOther)
}

// callback takes the provider's answer.
func (c *call) callback() error {
	response := c.r.URL.Query()
	f, err := c.resume(response.Get("state"))
	if err != nil {
		return err
	} else if c.drop(f.Attempt.State); !f.Agreed {
		return invalid("the user has not allowed the client")
	}
	vouched, short, err := c.auth.SignIn().Finish(c.r.Context(), f.Attempt, response)
	if errors.Is(err, auth.ErrDenied) && f.Grant.Client != "" {
		c.back = f // which the user has agreed to
		return oidc.ErrAccessDenied().WithDescription("the user has not signed in").WithParent(errors.New(auth.Reason(err)))
	}
	if err != nil {
		return err
	} else if short && !f.Insisted && f.Grant.Client != "" {
		f.Attempt, f.Insisted = authserver.NewAttempt(f.Attempt.Redirect, ""), true
		return c.toProvider(f)
	}
	issued, err := c.auth.Open(c.r.Context(), f.Grant, vouched)
	if c.note(issued); err != nil {
		return err
	}
	var action gateway.Action
	if details := (wire.Object{wire.Text("redirectUri", f.Grant.Redirect)}); f.Grant.Client != "" {
		if vouched.Tokens.Refresh == "" {
			details = append(wire.Object{wire.Text("warning", "the provider has issued no refresh token")}, details...)
		}
		action.Details = details.Value()
	}
	if err := c.Gateway.RecordOwn(c.req, action, nil); err != nil {
		return err
	} else if f.Grant.Client == "" {
		return c.EnterConsole(c.w, c.r, issued, f.State)
	}
	return answer(c, f, op.CodeResponseType{Code: issued.Code, State: f.State})
}

// answer sends the browser back to the client, with the gateway's name as the issuer (RFC 9207).
func answer[T any](c *call, f *flow, response T) error {
	address, err := op.AuthResponseURLWithIssuer(f.Grant.Redirect, oidc.ResponseTypeCode, oidc.ResponseModeQuery, response, oidc.NewEncoder(), c.config.BaseURL)
	if err == nil {
		c.redirect(address)
	}
	return err
}
