// Package policy decides what a caller's roles allow, and which limits, profiles and
// cache rules cover a call. Lists and calls ask the same function, so that what is
// hidden cannot be used.
package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Decision is an answer and the rule behind it.
type Decision struct {
	Allowed bool
	Denied  bool // by a deny rule, and not only for want of an allow rule
	// Depends says that what the query does not have could still deny it, or hold it for approval.
	Depends  bool
	Approval config.Approval
	Reason   string
}

// The words of a [Decision.Reason]. Audit records keep them, and a replay reads them.
const (
	AllowedBy    = "allowed by "
	DeniedBy     = "denied by "
	NoRule       = "no rule allows it"
	WithApproval = " with approval: "
)

// Policy is the compiled rules of a config. It never changes.
type Policy struct {
	serial    int64
	roles     map[string]*role
	members   map[config.Member][]string
	limits    []*Limit
	cache     []*CacheRule
	profiles  map[string]*Profile
	selectors []*selector // of all those
	patterns  map[string]patterns
}

type role struct {
	allow, deny []rule
	approve     []*selector
	personal    bool
	permissions []config.Permission
}

type rule struct {
	*selector
	approval config.Approval
	reason   string
}

var serials atomic.Int64

// New compiles a checked config, and adds the built-in roles.
func New(c *config.Config) *Policy {
	p := &Policy{
		serial: serials.Add(1), roles: map[string]*role{}, members: map[config.Member][]string{}, profiles: map[string]*Profile{},
		patterns: map[string]patterns{},
	}
	everything := p.newSelector("the built-in role admin", true, config.Selector{Servers: []string{"*"}})
	p.selectors = nil // it is not the config's
	for _, name := range slices.Sorted(maps.Keys(c.Roles)) {
		p.roles[name] = p.newRole("roles."+name, c.Roles[name])
		for _, member := range membersOf(c, c.Roles[name].Members) {
			p.members[member] = append(p.members[member], name)
		}
	}
	for name, permissions := range config.BuiltInRoles {
		p.roles[name] = &role{permissions: permissions}
	}
	admin := p.roles[config.AdminRole]
	admin.allow, admin.approve = []rule{{selector: everything, reason: AllowedBy + everything.place}}, []*selector{everything}
	p.addScopes(c)
	return p
}

func membersOf(c *config.Config, entries []string) (all []config.Member) {
	for _, entry := range entries {
		members, _ := c.Auth.Members(entry) // the config is checked
		all = append(all, members...)
	}
	return all
}

func (p *Policy) newRole(key string, source config.Role) *role {
	r := &role{permissions: source.Permissions}
	for i, allow := range source.Allow {
		s := p.newSelector(fmt.Sprintf("%s.allow[%d]", key, i), true, allow.Selector)
		r.allow = append(r.allow, rule{s, allow.Approval, AllowedBy + s.place})
		if allow.Approval != config.NoApproval {
			r.allow[i].reason += WithApproval + string(allow.Approval)
		}
	}
	for i, deny := range source.Deny {
		s := p.newSelector(fmt.Sprintf("%s.deny[%d]", key, i), false, deny)
		r.deny = append(r.deny, rule{selector: s, reason: DeniedBy + s.place})
	}
	for i, approve := range source.Approve {
		r.approve = append(r.approve, p.newSelector(fmt.Sprintf("%s.approve[%d]", key, i), true, approve))
	}
	r.personal = slices.ContainsFunc(slices.Concat(r.allow, r.deny), func(r rule) bool { return r.Condition != nil && r.Condition.Personal })
	return r
}

// Assign returns the caller with the roles that this policy gives them.
func (p *Policy) Assign(caller *wire.Caller) *wire.Caller {
	if caller.Policy == p.serial {
		return caller
	}
	c := *caller
	roles := slices.Concat(c.Carried, p.members[config.Member{Issuer: c.Issuer, Name: c.Subject}])
	for _, group := range c.Groups {
		roles = append(roles, p.members[config.Member{Issuer: c.Issuer, Group: true, Name: group}]...)
	}
	slices.Sort(roles)
	c.Roles, c.Policy = slices.Compact(roles), p.serial
	return &c
}

// Misnamed returns the roles that have the caller's email address as a member, where their subject would have to be.
func (p *Policy) Misnamed(c *wire.Caller) []string {
	return slices.DeleteFunc(slices.Clone(p.members[config.Member{Issuer: c.Issuer, Name: c.Email}]), func(role string) bool { return slices.Contains(c.Roles, role) })
}

var noRole role

func (p *Policy) role(name string) *role { return cmp.Or(p.roles[name], &noRole) }

// Personal reports whether two callers with these roles can be allowed different things.
func (p *Policy) Personal(roles []string) bool {
	return slices.ContainsFunc(roles, func(name string) bool { return p.role(name).personal })
}

var strictness = map[config.Approval]int{config.ByUser: 1, config.ByApprover: 2}

// Decide says whether the caller's roles allow a query. Nothing is allowed unless a rule says
// so. A deny rule of any role wins, and so does the strictest approval that any rule asks for.
func (p *Policy) Decide(q *Query) Decision {
	name, depends := q.readings(), false
	var sure, maybe, holding, missed *rule
	var fault error
	for _, roleName := range q.Caller.Roles {
		role := p.role(roleName)
		for _, r := range role.deny {
			switch v, err := r.judge(q, name); v {
			case met:
				return Decision{Denied: true, Reason: r.reason}
			case failed:
				return Decision{Denied: true, Reason: r.reason + ", whose condition failed: " + err.Error()}
			case unknown:
				depends = true
			}
		}
		for i := range role.allow {
			r := &role.allow[i]
			holds := r.approval != config.NoApproval
			if !holds && (sure != nil || maybe != nil && !q.Recorded) { // a call decides again, with its arguments
				continue
			}
			v, err := r.judge(q, name)
			switch {
			case v == met:
				sure = cmp.Or(sure, r)
			case v == unknown:
				maybe, depends = cmp.Or(maybe, r), depends || holds
			case v != other && missed == nil:
				missed, fault = r, err
			}
			if holds && (v == met || v == failed) && (holding == nil || strictness[r.approval] > strictness[holding.approval]) {
				holding = r
			}
		}
	}
	switch {
	case sure != nil || maybe != nil:
		deciding := cmp.Or(holding, sure, maybe)
		return Decision{Allowed: true, Depends: depends || sure == nil, Approval: deciding.approval, Reason: deciding.reason}
	case fault != nil:
		return Decision{Reason: NoRule + ": the condition of " + missed.place + " failed: " + fault.Error()}
	case missed != nil:
		return Decision{Reason: NoRule + ": the condition of " + missed.place + " is false"}
	case q.Caller.Remark != "":
		return Decision{Reason: NoRule + ", and " + q.Caller.Remark}
	}
	return Decision{Reason: NoRule}
}

// Trace says, for people, what each rule of the caller's that is about the target makes of a query.
func (p *Policy) Trace(q *Query) (lines []string) {
	words := map[verdict]string{met: "applies", unmet: "does not apply", failed: "has a condition that fails", unknown: "depends on what is not given"}
	for _, name := range q.Caller.Roles {
		for _, r := range slices.Concat(p.role(name).deny, p.role(name).allow) {
			if v, _ := r.judge(q, q.readings()); v != other && r.When != "" {
				lines = append(lines, r.place+" "+words[v]+" (when: "+r.When+")")
			} else if v != other {
				lines = append(lines, r.place+" "+words[v])
			}
		}
	}
	return lines
}

// Approves reports whether the query's caller may approve such a call of someone else's.
func (p *Policy) Approves(q *Query) bool {
	return slices.ContainsFunc(q.Caller.Roles, func(name string) bool {
		return slices.ContainsFunc(p.role(name).approve, func(s *selector) bool { return s.selects(q) })
	})
}

// ApprovesAny reports whether any of the roles has that permission.
func (p *Policy) ApprovesAny(roles []string) bool {
	return slices.ContainsFunc(roles, func(name string) bool { return p.role(name).approve != nil })
}

// Permissions returns those that any of the roles has, sorted.
func (p *Policy) Permissions(roles []string) (all []config.Permission) {
	for _, name := range roles {
		all = append(all, p.role(name).permissions...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Reaches reports whether the caller's roles could allow anything of a server whose items are not known.
func (p *Policy) Reaches(caller *wire.Caller, server string) bool {
	allowed := false
	for _, name := range caller.Roles {
		role := p.role(name)
		if slices.ContainsFunc(role.deny, func(r rule) bool { return r.deniesAll(server) }) {
			return false
		}
		allowed = allowed || slices.ContainsFunc(role.allow, func(r rule) bool { return r.servers.match(server) })
	}
	return allowed
}
