package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Limit is an entry of rateLimits.
type Limit struct {
	*config.RateLimit
	Name string

	selector *selector
	members  map[config.Member]bool
}

// CacheRule is an entry of cache.
type CacheRule struct {
	config.CacheRule
	selector *selector
}

// Profile is an entry of profiles.
type Profile struct {
	*config.Profile
	Renamed map[string]*Target // the tool behind each name that it gives

	selectors, listed []*selector
}

func (p *Policy) addScopes(c *config.Config) {
	for _, name := range slices.Sorted(maps.Keys(c.RateLimits)) {
		source := c.RateLimits[name]
		l := &Limit{source, name, p.newSelector("rateLimits."+name, false, source.Selector), map[config.Member]bool{}}
		for _, member := range membersOf(c, source.Members) {
			l.members[member] = true
		}
		p.limits = append(p.limits, l)
	}
	for i, source := range c.Cache {
		p.cache = append(p.cache, &CacheRule{source, p.newSelector(fmt.Sprintf("cache[%d]", i), true, source.Selector)})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Profiles)) {
		source := c.Profiles[name]
		profile := &Profile{source, map[string]*Target{}, []*selector{p.newSelector("profiles."+name, true, source.Selector)}, nil}
		for i, listed := range source.Listed {
			profile.listed = append(profile.listed, p.newSelector(fmt.Sprintf("profiles.%s.listed[%d]", name, i), true, listed))
		}
		for i, also := range source.Also {
			profile.selectors = append(profile.selectors, p.newSelector(fmt.Sprintf("profiles.%s.also[%d]", name, i), true, also))
		}
		for server, tools := range source.Overrides {
			for tool, override := range tools {
				if override.Name != "" {
					profile.Renamed[override.Name] = &Target{Server: server, Name: tool}
				}
			}
		}
		p.profiles[name] = profile
	}
}

// Limits returns those that count a query.
func (p *Policy) Limits(q *Query) (limits []*Limit) {
	for _, l := range p.limits {
		c := q.Caller
		applies := len(l.Roles)+len(l.members) == 0 || l.members[config.Member{Issuer: c.Issuer, Name: c.Subject}] ||
			slices.ContainsFunc(l.Roles, func(role string) bool { return slices.Contains(c.Roles, role) }) ||
			slices.ContainsFunc(c.Groups, func(group string) bool { return l.members[config.Member{Issuer: c.Issuer, Group: true, Name: group}] })
		if applies && l.selector.selects(q) {
			limits = append(limits, l)
		}
	}
	return limits
}

// CacheRule returns the first that covers a query, or nil.
func (p *Policy) CacheRule(q *Query) *CacheRule {
	for _, rule := range p.cache {
		// A pattern must not swallow the calls of a tool that changes things.
		if (q.Kind != wire.Tool || q.Annotations.True("readOnlyHint") || slices.Contains(rule.Tools, q.Name)) && rule.selector.selects(q) {
			return rule
		}
	}
	return nil
}

// Profile returns the profile of this name, or nil.
func (p *Policy) Profile(name string) *Profile { return p.profiles[name] }

// Covers reports whether a query's target is part of the profile.
func (p *Profile) Covers(q *Query) bool {
	return slices.ContainsFunc(p.selectors, func(s *selector) bool { return s.selects(q) })
}

// Lists reports whether a profile that hides its tools lists this one all the same.
func (p *Profile) Lists(tool Target) bool {
	return slices.ContainsFunc(p.listed, func(s *selector) bool { return s.selects(&Query{Target: tool}) })
}

// Reaches reports whether the profile could have anything of a server.
func (p *Profile) Reaches(server string) bool {
	return slices.ContainsFunc(p.selectors, func(s *selector) bool { return s.servers.match(server) })
}
