package config

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth/condition"
)

const (
	// OwnIssuer is the issuer, and the audience, of the gateway's own tokens and keys.
	OwnIssuer = "mcp-gateway"
	// Anonymous is the issuer and the subject of a caller with no token.
	Anonymous = "anonymous"
	// CommandLine is the issuer of whoever runs a command that the audit log records.
	CommandLine = "command-line"
	// AdminRole is built in, and is allowed everything.
	AdminRole = "admin"

	// ownName is what members call OwnIssuer.
	ownName = "gateway"
)

// Auth says who is let in.
type Auth struct {
	Issuers        []Issuer `yaml:"issuers"`
	SignIn         *SignIn  `yaml:"signIn"` // nil if there is none
	LocalTokens    bool     `yaml:"localTokens"`
	AnonymousRoles []string `yaml:"anonymousRoles"`
}

// Provider is an identity provider, and how its claims are read.
type Provider struct {
	Issuer       string `yaml:"issuer"`
	Name         string `yaml:"name"` // what members call it
	TLS          TLS    `yaml:"tls"`
	SubjectClaim string `yaml:"subjectClaim"`
	EmailClaim   string `yaml:"emailClaim"`
	GroupsClaim  Words  `yaml:"groupsClaim"`
}

// Issuer is a provider whose access tokens are accepted.
type Issuer struct {
	Provider
	Audience       Words  `yaml:"audience"`
	JWKSURL        string `yaml:"jwksUrl"` // empty: discovered
	Scopes         Words  `yaml:"scopes"`  // that clients are told to ask for
	RequiredScopes Words  `yaml:"requiredScopes"`
}

// Providers returns those of the issuers, and then that of the sign-in if it is another.
func (a *Auth) Providers() (all []*Provider) {
	for i := range a.Issuers {
		all = append(all, &a.Issuers[i].Provider)
	}
	if a.SignIn != nil && !slices.ContainsFunc(all, func(p *Provider) bool { return p.Issuer == a.SignIn.Issuer }) {
		all = append(all, &a.SignIn.Provider)
	}
	return all
}

// IssuerNamed returns the issuer that has this name or URL, or the gateway's own.
func (a *Auth) IssuerNamed(name string) (string, error) {
	names := []string{ownName}
	for _, i := range a.Providers() {
		if names = append(names, i.Name); name == i.Name || name == i.Issuer {
			return i.Issuer, nil
		}
	}
	if name == ownName || name == OwnIssuer {
		return OwnIssuer, nil
	}
	return "", errors.New("there is no such issuer: " + Suggest(name, names))
}

// Member is a user or a group of one issuer.
type Member struct {
	Issuer string
	Group  bool
	Name   string
}

// Members returns whom an entry of a members list stands for. One that names no issuer is
// of the only one that there is, and of the gateway's own.
func (a *Auth) Members(entry string) ([]Member, error) {
	issuers, rest := []string{OwnIssuer}, entry
	isBare := func(text string) bool { return strings.HasPrefix(text, "user:") || strings.HasPrefix(text, "group:") }
	if isBare(entry) {
		if all := a.Providers(); len(all) > 1 {
			return nil, errors.New("must name its issuer, since there are several, as in " + all[0].Name + "/" + entry)
		} else if len(all) == 1 {
			issuers = append(issuers, all[0].Issuer)
		}
	}
	for i := 0; i < len(entry) && !isBare(rest); i++ {
		if entry[i] == '/' && isBare(entry[i+1:]) {
			issuer, err := a.IssuerNamed(entry[:i])
			if issuers, rest = []string{issuer}, entry[i+1:]; err != nil {
				return nil, errors.New("starts with the name of an issuer, and " + err.Error())
			}
		}
	}
	kind, name, _ := strings.Cut(rest, ":")
	if !isBare(rest) || name == "" || name != strings.TrimSpace(name) {
		return nil, errors.New(`must be "user:SUBJECT" or "group:NAME"`)
	}
	if strings.HasPrefix(name, "*") || strings.HasSuffix(name, "*") {
		return nil, errors.New("cannot be a pattern: name each user or group")
	}
	var members []Member
	for _, issuer := range issuers {
		members = append(members, Member{issuer, kind == "group", name})
	}
	return members, nil
}

// Role is a set of rules and the users that it applies to.
type Role struct {
	Members []string   `yaml:"members"`
	Allow   []Rule     `yaml:"allow"`
	Deny    []Selector `yaml:"deny"`
	Approve []Selector `yaml:"approve"` // the held calls of others that its members may approve

	Permissions []Permission `yaml:"permissions"`
}

// Permission is a use of the admin API and the console.
type Permission string

// The permissions.
const (
	ReadRecords  Permission = "readRecords"
	ReadPayloads Permission = "readPayloads"
	Administer   Permission = "administer"
	ReadMetrics  Permission = "readMetrics"
)

func (Permission) choices() []string {
	return []string{"readRecords", "readPayloads", "administer", "readMetrics"}
}

// BuiltInRoles has the permissions of the roles that need no definition. Only [AdminRole] can use servers.
var BuiltInRoles = map[string][]Permission{
	AdminRole:  {ReadRecords, ReadPayloads, Administer, ReadMetrics},
	"auditor":  {ReadRecords, ReadPayloads},
	"operator": {ReadRecords, Administer, ReadMetrics},
}

// RoleNames returns every role, the built-in ones included, sorted.
func (c *Config) RoleNames() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(c.Roles)), maps.Keys(BuiltInRoles))
	slices.Sort(names)
	return slices.Compact(names)
}

// Selector selects tools, prompts and resources by patterns, in which * stands for any text.
type Selector struct {
	Servers   []string `yaml:"servers"`
	Tools     []string `yaml:"tools"`
	Prompts   []string `yaml:"prompts"`
	Resources []string `yaml:"resources"`
	Except    []string `yaml:"except"`
	ReadOnly  bool     `yaml:"readOnly"`
	When      string   `yaml:"when"`

	Condition *condition.Condition `json:"-"` // compiled from When; nil if there is none
}

// Rule allows what it selects.
type Rule struct {
	Selector
	Approval Approval `yaml:"approval"`
}

// Approval says who must agree before a tool is called.
type Approval string

// The values of Approval.
const (
	NoApproval Approval = ""
	ByUser     Approval = "user"
	ByApprover Approval = "approver"
)

func (Approval) choices() []string { return []string{"user", "approver"} }

// Approvals is about the calls that wait for an approver.
type Approvals struct {
	Wait    time.Duration `yaml:"wait"`
	Expiry  time.Duration `yaml:"expiry"`
	Webhook Webhook       `yaml:"webhook"`
}

// Webhook is where the gateway posts something.
type Webhook struct {
	URL     string            `yaml:"url"` // empty if there is none
	Headers map[string]string `yaml:"headers"`
	TLS     TLS               `yaml:"tls"`
}

// RateLimit bounds the use of what it selects.
type RateLimit struct {
	Selector
	// With neither Roles nor Members it applies to all.
	Roles       []string `yaml:"roles"`
	Members     []string `yaml:"members"`
	Per         Words    `yaml:"per"`
	Rate        Rate     `yaml:"rate"`
	Daily       int      `yaml:"daily"`
	Concurrency int      `yaml:"concurrency"`
}

// CacheRule has the results of what it selects kept.
type CacheRule struct {
	Selector
	TTL    time.Duration `yaml:"ttl"`
	Public bool          `yaml:"public"`
}

// Profile is a part of the catalog with an endpoint of its own.
type Profile struct {
	Selector
	Also         []Selector                     `yaml:"also"`
	Instructions string                         `yaml:"instructions"`
	Overrides    map[string]map[string]Override `yaml:"overrides"` // by server key, then by the tool's own name
	Expose       Expose                         `yaml:"expose"`
	Listed       []Selector                     `yaml:"listed"` // the tools that are listed all the same
}

// Override is how a profile shows one tool.
type Override struct {
	Name        string `yaml:"name"`
	Description string `yaml:"description"`
}

// Expose is how a profile offers its tools.
type Expose string

// The values of Expose.
const (
	ExposeAll    Expose = "all"
	ExposeSearch Expose = "search"
	ExposeOmni   Expose = "omni"
)

func (Expose) choices() []string { return []string{"all", "search", "omni"} }

// The tools that a profile can have of its own.
const (
	DiscoverTool = "discover_tools"
	DescribeTool = "get_tool_schema"
	ExecuteTool  = "execute_tool"
	OmniTool     = "omni_tool"
)

var ownTools = map[Expose][]string{ExposeSearch: {DiscoverTool, DescribeTool, ExecuteTool}, ExposeOmni: {OmniTool}}

// Tools returns those through which the others are reached.
func (e Expose) Tools() []string { return ownTools[e] }

// Hides reports whether tools are found in place of being listed.
func (e Expose) Hides() bool { return e.Tools() != nil }
