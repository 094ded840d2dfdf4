package login

import (
	_ "embed"
	"html/template"
	"net/http"
	"strings"
	"sync"

	"github.com/zitadel/oidc/v3/pkg/oidc"
)

//go:embed page.html
var pageSource string

var pageTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(pageSource)) })

// page is one of two.
type page struct {
	Consent *consent
	Problem string
}

type consent struct {
	Flow, Name, Publisher, Place, Redirect, Profile, Provider string
	Configured, OnDevice                                      bool
}

// pagePolicy has no form-action, which browsers would apply to the provider's redirects too.
const pagePolicy = "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'"

func (c *call) show(status int, p page) {
	h := c.w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", pagePolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("Referrer-Policy", "same-origin")
	c.w.WriteHeader(status)
	_ = pageTemplate().Execute(c.w, p) // the browser has gone
}

// showError tells the client if that is safe, and otherwise the user.
func (c *call) showError(e *oidc.Error, status int) {
	if c.back != nil {
		if e.State = c.back.State; answer(c, c.back, e) == nil {
			return
		}
	}
	if status == http.StatusUnauthorized { // which a browser would take for a challenge
		status = http.StatusBadRequest
	}
	c.show(status, page{Problem: strings.ToUpper(e.Description[:1]) + e.Description[1:]})
}
