package transport

import (
	"encoding/json/v2"
	"net/http"
	"net/url"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/gateway/admin/console"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/oauth"
)

// routeOAuth adds what servers, and their authorization servers, need of the gateway. It answers for any
// name of a server, so that strangers learn none.
func (s *Server) routeOAuth(router chi.Router) {
	const server = oauth.ServersPath + "{slug:[a-z0-9-]+}"
	broker := s.gateway.Broker()
	router.Get(oauth.KeysPath, func(w http.ResponseWriter, _ *http.Request) { publish(w, broker.Keys()) })
	router.Get(server+oauth.DocumentName, func(w http.ResponseWriter, r *http.Request) { publish(w, broker.Document(chi.URLParam(r, "slug"))) })
	// The browser comes from another site, and so without the console's cookie. The console finishes it, as whoever is signed in there.
	router.Get(server+oauth.CallbackName, func(w http.ResponseWriter, r *http.Request) {
		page := url.Values{"finish": {chi.URLParam(r, "slug")}, "response": {r.URL.RawQuery}}
		w.Header().Set("Location", s.site.Load().BaseURL+console.Path+"#/connect?"+page.Encode())
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.WriteHeader(http.StatusSeeOther)
	})
}

func publish[T any](w http.ResponseWriter, document T) {
	w.Header().Set("Content-Type", wire.TypeJSON)
	w.Header().Set("Cache-Control", "no-cache")
	_ = json.MarshalWrite(w, document) // the client has gone
}
