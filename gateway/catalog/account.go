package catalog

import (
	"cmp"
	"slices"

	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// emptyShelf returns that of a server which has not listed. One whose users connect an account of their own
// gets a tool of the gateway's for that, which is shown to those for whom it lists nothing.
func (n *Names) emptyShelf(s *config.Server) *Shelf {
	shelf := &Shelf{Server: s}
	if s.Auth.Personal() && s.Auth.Connects() {
		shelf.connect, _ = n.newItem(s, wire.Tool, wire.Object{
			wire.Text("name", "connect"), wire.Text("title", "Connect "+s.Key),
			wire.Text("description", "The user has not connected their account at "+s.Key+", so its tools are not listed. Call this when they want "+
				"to use "+s.Key+": it gives them a link with which to connect, and then its tools appear."),
			wire.Field("inputSchema", wire.Value(`{"type":"object","properties":{}}`)), wire.Field("annotations", wire.Value(`{"readOnlyHint":true}`)),
		}.Value())
		shelf.connect.Connects = true
	}
	return shelf
}

// Accounts returns the servers that the caller reaches with a credential of their own, and of which they may be allowed something.
func (v *View) Accounts() (servers []*config.Server) {
	for _, s := range v.common.personal {
		if v.reaches(s) {
			servers = append(servers, s)
		}
	}
	return servers
}

// AccountFor returns the one of those that a tool's or a prompt's name would lead to, or nil.
func (v *View) AccountFor(kind wire.Kind, shown string) *config.Server {
	s := v.Guess(kind, shown).Server
	if v.profile != nil && kind == wire.Tool && v.profile.Renamed[shown] != nil {
		if shelf := v.common.byKey[v.profile.Renamed[shown].Server]; shelf != nil {
			s = shelf.Server
		}
	}
	if s = cmp.Or(s, v.common.names.servers[""]); s != nil && s.Auth.Personal() && v.reaches(s) {
		return s
	}
	return nil
}

func (v *View) reaches(s *config.Server) bool {
	return v.Policy.Reaches(v.Caller, s.Key) && (v.req.Profile == "" || v.profile != nil && v.profile.Reaches(s.Key)) &&
		(v.state == nil || v.state.ItemBlock(s.Key, *s.Namespace, wire.Prompt, "") == nil)
}

// decideConnect decides the tool that connects an account. No rule can be expected to name it.
func (v *View) decideConnect(r *Route) policy.Decision {
	if !v.reaches(r.Server) || v.req.AllowedTools != nil && !v.askedFor(r.Item.Shown) && !v.askedFor(r.Name) {
		return policy.Decision{Reason: policy.NoRule}
	}
	return policy.Decision{Allowed: true, Reason: policy.AllowedBy + "a rule for its server: it only gives a connect link"}
}

// maxAlike is how many different listings of one server are compared with the next.
const maxAlike = 16

// privateShelf returns what a listing has beyond base, or nil. Most users of a server are shown the same, and share one shelf.
func (n *Names) privateShelf(base *Shelf, listing *wire.Listing) *Shelf {
	if !base.Server.Auth.Personal() {
		return n.newShelf(base.Server, listing, base).beyond(base)
	}
	base.alike.Lock()
	defer base.alike.Unlock()
	known, earlier := base.alike.shelves, (*Shelf)(nil)
	if i := slices.IndexFunc(known, func(s *Shelf) bool { return s.listing.Equal(listing) }); i >= 0 {
		return known[i]
	} else if len(known) > 0 {
		earlier = known[len(known)-1]
	}
	shelf := n.newShelf(base.Server, listing, earlier).beyond(base)
	if shelf != nil {
		base.alike.shelves = slices.Concat(known[max(len(known)+1-maxAlike, 0):], []*Shelf{shelf})
	}
	return shelf
}
