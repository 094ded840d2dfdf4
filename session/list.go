package session

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Summary is a session as an administrator sees it.
type Summary struct {
	ID       string    `json:"id"` // the digest that audit records have
	Issuer   string    `json:"issuer"`
	Subject  string    `json:"subject"`
	Client   string    `json:"client"`
	Protocol string    `json:"protocol"`
	LastUsed time.Time `json:"lastUsed"`
	Active   bool      `json:"active"` // it has a request or a stream open
}

// Search selects sessions. With its zero value, all are.
type Search struct {
	ID       string
	Subjects []string
}

// Listed is how many sessions one list has.
const Listed = 500

// List returns the most recently used of the sessions that a running replica has served, and whether there are more.
func (s *Store) List(search Search) (_ []Summary, more bool) {
	others, _ := s.peers.list.Each(search) // what a silent replica knows is left out
	merged := map[string]Summary{}
	for _, one := range slices.Concat(append(others, s.listHere(search))...) {
		known := merged[one.ID]
		if one.Active = one.Active || known.Active; known.LastUsed.After(one.LastUsed) {
			one.LastUsed = known.LastUsed
		}
		merged[one.ID] = one
	}
	all := newestFirst(slices.Collect(maps.Values(merged)))
	return all[:min(len(all), Listed)], len(all) > Listed
}

func newestFirst(all []Summary) []Summary {
	slices.SortFunc(all, func(a, b Summary) int { return cmp.Or(b.LastUsed.Compare(a.LastUsed), strings.Compare(a.ID, b.ID)) })
	return all
}

func (s *Store) listHere(search Search) (all []Summary) {
	for _, session := range s.all() {
		o, row := session.Owner, session.cached.Load()
		if row != nil && cmp.Or(search.ID, o.Session) == o.Session && (search.Subjects == nil || slices.Contains(search.Subjects, o.Subject)) {
			idle := session.idle()
			all = append(all, Summary{o.Session, o.Issuer, o.Subject, row.Value.Client.Name, row.Value.Client.Version, time.Now().Add(-idle).UTC().Truncate(time.Second), idle == 0})
		}
	}
	return newestFirst(all)[:min(len(all), Listed+1)]
}

// End is [Store.Delete] for a session of a list.
func (s *Store) End(one Summary) error {
	return s.Delete(&Session{Owner: wire.Owner{Issuer: one.Issuer, Subject: one.Subject, Session: one.ID}})
}
