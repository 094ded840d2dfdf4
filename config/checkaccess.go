package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpgateway/mcp-gateway/auth/condition"
)

// faulter notes a problem with a key.
type faulter func(key, format string, args ...any)

// validScope is scope-token of RFC 6749, which needs no escapes in a challenge.
var validScope = regexp.MustCompile(`^[!#-\[\]-~]+$`)

func (l *loader) checkAccess(fault faulter) {
	c := l.config
	l.conditions = map[string]*condition.Condition{}
	if _, given := l.places["auth.localTokens"]; !given {
		c.Auth.LocalTokens = len(c.Auth.Providers()) == 0
	}
	for i := range c.Auth.Issuers {
		l.checkIssuer(i, fault)
	}
	if c.Auth.SignIn != nil {
		l.checkSignIn(fault)
	}
	if !l.SkipRules {
		c.checkRoleNames("auth.anonymousRoles", c.Auth.AnonymousRoles, fault)
	}
	for name, role := range c.Roles {
		l.checkRole(name, role, fault)
	}
	for name, limit := range c.RateLimits {
		l.checkRateLimit("rateLimits."+name, limit, fault)
	}
	for i := range c.Cache {
		rule, key := &c.Cache[i], fmt.Sprintf("cache[%d]", i)
		if l.checkSelector(&rule.Selector, key, fault); rule.Prompts != nil || rule.Tools == nil && rule.Resources == nil {
			fault(key, "must name the tools or resources to cache, and no prompts")
		} else if rule.TTL == 0 {
			fault(key+".ttl", "must say how long a result is kept, such as 5m")
		}
	}
	for name, profile := range c.Profiles {
		l.checkProfile(name, profile, fault)
	}
	l.checkWebhook(&c.Approvals.Webhook, "approvals.webhook", fault)
}

func (l *loader) checkWebhook(hook *Webhook, key string, fault faulter) {
	if hook.URL != "" || l.places[key].key != "" {
		at := func(inner, format string, args ...any) { fault(key+"."+inner, format, args...) }
		(&Server{URL: hook.URL, Headers: hook.Headers, TLS: hook.TLS}).checkRemote(at, false)
		l.readTLS(&hook.TLS, l.dir, at)
	}
}

func (l *loader) checkIssuer(index int, problem faulter) {
	i := &l.config.Auth.Issuers[index]
	fault := func(key, format string, args ...any) {
		problem(fmt.Sprintf("auth.issuers[%d].%s", index, key), format, args...)
	}
	l.checkProvider(&i.Provider, l.config.Auth.Providers()[:index], i.JWKSURL == "", fault)
	if withoutQuery, _, _ := strings.Cut(i.JWKSURL, "?"); i.JWKSURL != "" && webURL(withoutQuery) == nil {
		fault("jwksUrl", "must be a URL that starts with https:// or http://")
	}
	if len(i.Audience) == 0 || slices.Contains(i.Audience, "") {
		fault("audience", "must be what tokens for this gateway have in aud, or a token for any other service would do")
	}
	checkScopes("scopes", i.Scopes, fault)
	if checkScopes("requiredScopes", i.RequiredScopes, fault); i.Scopes == nil {
		i.Scopes = i.RequiredScopes
	}
}

func (l *loader) checkProvider(p *Provider, earlier []*Provider, discovered bool, fault faulter) {
	switch {
	case p.Issuer == "" || discovered && webURL(p.Issuer) == nil || strings.ContainsFunc(p.Issuer, unicode.IsSpace):
		fault("issuer", "must be the provider's URL, exactly as its tokens have it in iss")
	case strings.Contains(p.Issuer, "/.well-known/"):
		fault("issuer", "must be the provider's URL without /.well-known/…, exactly as its tokens have it in iss")
	case slices.Contains([]string{OwnIssuer, Anonymous, CommandLine}, p.Issuer):
		fault("issuer", "%+q is one of the gateway's own", p.Issuer)
	}
	_, place, _ := strings.Cut(p.Issuer, "://")
	p.Name, p.SubjectClaim = cmp.Or(p.Name, strings.TrimSuffix(place, "/"), p.Issuer), cmp.Or(p.SubjectClaim, "sub")
	if p.EmailClaim = cmp.Or(p.EmailClaim, "email"); p.GroupsClaim == nil {
		p.GroupsClaim = Words{"groups"}
	}
	if slices.ContainsFunc(earlier, func(other *Provider) bool { return other.Issuer == p.Issuer }) {
		fault("issuer", "is listed twice: audience can be a list")
	} else if p.Name == ownName || slices.ContainsFunc(earlier, func(other *Provider) bool { return other.Name == p.Name }) {
		fault("name", "%+q is taken", p.Name)
	}
	l.readTLS(&p.TLS, l.dir, fault)
}

func (c *Config) checkRoleNames(key string, roles []string, fault faulter) {
	if err := c.CheckRoles(roles); err != nil {
		fault(key, "%v", err)
	}
}

// CheckRoles fails for the first role that the config does not have.
func (c *Config) CheckRoles(roles []string) error {
	for _, role := range roles {
		if _, defined := c.Roles[role]; !defined && BuiltInRoles[role] == nil {
			return fmt.Errorf("there is no role %+q: %s", role, Suggest(role, c.RoleNames()))
		}
	}
	return nil
}

func (c *Config) checkMembers(key string, members []string, fault faulter) {
	for i, member := range members {
		if _, err := c.Auth.Members(member); err != nil {
			fault(fmt.Sprintf("%s.members[%d]", key, i), "%+q %v", member, err)
		}
	}
}

func (l *loader) checkRole(name string, r Role, fault faulter) {
	key := "roles." + name
	if BuiltInRoles[name] != nil && (r.Allow != nil || r.Deny != nil || r.Approve != nil || r.Permissions != nil) {
		fault(key, "is built in: it takes only members")
	} else if slices.Contains(r.Permissions, ReadPayloads) && !slices.Contains(r.Permissions, ReadRecords) {
		fault(key+".permissions", "has %s, which needs %s too", ReadPayloads, ReadRecords)
	}
	l.config.checkMembers(key, r.Members, fault)
	for i := range r.Allow {
		rule, key := &r.Allow[i], fmt.Sprintf("%s.allow[%d]", key, i)
		if l.checkSelector(&rule.Selector, key, fault); rule.Approval != NoApproval {
			rule.onlyTools(key, fault)
		}
	}
	for i := range r.Deny {
		l.checkSelector(&r.Deny[i], fmt.Sprintf("%s.deny[%d]", key, i), fault)
	}
	for i := range r.Approve {
		key := fmt.Sprintf("%s.approve[%d]", key, i)
		l.checkSelector(&r.Approve[i], key, fault)
		r.Approve[i].onlyTools(key, fault)
	}
}

func (l *loader) checkSelector(s *Selector, key string, fault faulter) {
	if len(s.Servers) == 0 {
		fault(key+".servers", `must name at least one server, or "*" for all`)
	}
	if (s.Tools != nil || s.Prompts != nil || s.Resources != nil) && len(s.Tools)+len(s.Prompts)+len(s.Resources) == 0 {
		fault(key, "has only empty lists, and so covers nothing: remove them to cover all that its servers have")
	}
	// A pattern that cannot match would make a deny rule fail open.
	for _, pattern := range slices.Concat(s.Servers, s.Tools, s.Prompts, s.Resources, s.Except) {
		if pattern == "" || pattern != strings.TrimSpace(pattern) {
			fault(key, "the pattern %+q is empty, or has a space at one end", pattern)
		}
	}
	if s.Condition = l.conditions[s.When]; s.When != "" && s.Condition == nil {
		var err error
		if s.Condition, err = condition.Compile(s.When); err != nil {
			fault(key+".when", "%v", err)
		} else {
			l.conditions[s.When] = s.Condition
		}
	}
}

func (s *Selector) onlyTools(key string, fault faulter) {
	if s.Prompts != nil || s.Resources != nil {
		fault(key, "is about approval, which is for tools alone: give prompts and resources a rule of their own")
	} else if s.Tools == nil {
		s.Tools = []string{"*"}
	}
}

func (l *loader) checkRateLimit(key string, limit *RateLimit, fault faulter) {
	if limit.Servers == nil {
		limit.Servers = []string{"*"}
	}
	if limit.Per == nil {
		limit.Per = Words{"user"}
	}
	l.checkSelector(&limit.Selector, key, fault)
	l.config.checkRoleNames(key+".roles", limit.Roles, fault)
	l.config.checkMembers(key, limit.Members, fault)
	choices := []string{"user", "role", "server", "tool", "all"}
	switch i := slices.IndexFunc(limit.Per, func(word string) bool { return !slices.Contains(choices, word) }); {
	case limit.Rate.Count == 0 && limit.Daily == 0 && limit.Concurrency == 0:
		fault(key, "needs rate, daily or concurrency")
	case (limit.Roles != nil || limit.Members != nil) && len(limit.Roles)+len(limit.Members) == 0:
		fault(key, "has empty roles and members: remove them to limit everyone")
	case i >= 0:
		fault(key+".per", "unknown word %+q: %s", limit.Per[i], Suggest(limit.Per[i], choices))
	case len(limit.Per) == 0 || len(limit.Per) > 1 && slices.Contains(limit.Per, "all"):
		fault(key+".per", "must be all, or some of user, role, server and tool")
	case slices.Contains(limit.Per, "role") && len(limit.Roles) == 0:
		fault(key+".per", "counts for each role, so the limit needs roles")
	}
}

// ValidName matches the names of profiles, and those that they give to tools.
var ValidName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)

func (l *loader) checkProfile(name string, p *Profile, fault faulter) {
	key := "profiles." + name
	if !ValidName.MatchString(name) {
		fault(key, "is part of a URL, so its name can hold only letters, digits, _ and -")
	}
	if p.Listed != nil && !p.Expose.Hides() {
		fault(key+".listed", "is for a profile with expose: search or omni: this one lists all its tools")
	}
	for i, s := range slices.Concat([]Selector{p.Selector}, p.Also, p.Listed) {
		key := key
		if n := i - 1 - len(p.Also); n >= 0 {
			if key += fmt.Sprintf(".listed[%d]", n); s.Prompts != nil || s.Resources != nil {
				fault(key, "is for tools: prompts and resources are always listed")
			}
		} else if i > 0 {
			key += fmt.Sprintf(".also[%d]", i-1)
		}
		if l.checkSelector(&s, key, fault); s.When != "" {
			fault(key+".when", "is for roles: a profile is the same for everyone")
		}
	}
	taken := map[string]bool{}
	for _, server := range slices.Sorted(maps.Keys(p.Overrides)) {
		for tool, o := range p.Overrides[server] {
			switch key := key + ".overrides." + server + "." + tool; {
			case o == Override{}:
				fault(key, "needs a name or a description")
			case o.Name != "" && (!ValidName.MatchString(o.Name) || len(o.Name) > l.config.MaxNameLength):
				fault(key+".name", "must be up to %d letters, digits, _ and -", l.config.MaxNameLength)
			case slices.Contains(p.Expose.Tools(), o.Name):
				fault(key+".name", "%+q is the name of one of the profile's own tools", o.Name)
			case o.Name != "" && taken[o.Name]:
				fault(key+".name", "%+q is given to two tools", o.Name)
			}
			taken[o.Name] = true
		}
	}
}
