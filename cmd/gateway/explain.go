package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/admin"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// explanation is what gateway policy explain prints.
type explanation struct {
	Decision string    `json:"decision"`
	Reason   string    `json:"reason"`
	Listed   bool      `json:"listed"`
	Issuer   string    `json:"issuer"`
	Subject  string    `json:"subject"`
	Email    string    `json:"email"`
	Seen     time.Time `json:"seen,omitzero"`
	Groups   []string  `json:"groups"`
	Roles    []string  `json:"roles"`
	Server   string    `json:"server"`
	Name     string    `json:"name"`
	Rules    []string  `json:"rules"`
	Limits   []string  `json:"limits"`
	Remark   string    `json:"remark,omitzero"`
}

func explainCommand(s *source) *cobra.Command {
	var call Use
	var who auth.Identity
	var issuer, args string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "explain --user NAME --tool NAME [--args JSON]",
		Short: "Name the rule that decides a call, for a user as they were last seen",
		Example: `  gateway policy explain --user ci-bot --tool shop__refund --args '{"amount": 250}'
  gateway policy explain --role developer --server files --resource file:///srv/docs/a.md`,
		Args: cobra.NoArgs,
		RunE: atDesk(s, needsRules, func(cmd *cobra.Command, _ []string, d *desk) error {
			call.Args = config.JSON(args)
			e := new(explanation)
			caller, err := d.caller(cmd.Context(), who, issuer, e)
			if caller != nil {
				err = d.explain(cmd.Context(), caller, err, &call, e)
			}
			if err != nil {
				return err
			} else if asJSON {
				return printJSON(cmd.OutOrStdout(), e)
			}
			e.print(cmd.OutOrStdout())
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&who.Subject, "user", "", "a subject or an email address")
	flags.StringVar(&issuer, "issuer", "", "the user's issuer, by its name or URL, if there are several")
	flags.StringSliceVar(&who.Roles, "role", nil, "suppose a user with this `role`, in place of one who was seen")
	flags.StringArrayVar(&who.Groups, "group", nil, "suppose a user in this `group`, in place of one who was seen")
	flags.StringVar(&call.Tool, "tool", "", "the tool, as a client calls it")
	flags.StringVar(&call.Prompt, "prompt", "", "or a prompt")
	flags.StringVar(&call.Resource, "resource", "", "or a resource's URI")
	flags.StringVar(&call.Server, "server", "", "the server's key, with which the name is the server's own")
	flags.StringVar(&args, "args", "", "the arguments, as a JSON object (default none)")
	flags.StringVar(&call.Profile, "profile", "", "the profile that the call goes to")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// suppose returns a user of whom only this is known. With no issuer it is the first that is configured.
func suppose(c *config.Config, who auth.Identity, issuer string) (caller *wire.Caller, err error) {
	switch caller = who.Caller(); {
	case issuer != "":
		caller.Issuer, err = c.Auth.IssuerNamed(issuer)
	case len(c.Auth.Providers()) > 1 && (who.Groups != nil || who.Subject != "" && who.Roles == nil):
		err = errors.New("name the user's issuer, since there are several")
	case len(c.Auth.Providers()) > 0:
		caller.Issuer = c.Auth.Providers()[0].Issuer
	}
	if err = errors.Join(err, c.CheckRoles(who.Roles)); err != nil {
		return nil, err
	}
	return caller, nil
}

// caller returns whom the flags name. An error that comes with a caller is why their token would be refused.
func (d *desk) caller(ctx context.Context, who auth.Identity, issuer string, e *explanation) (_ *wire.Caller, err error) {
	switch {
	case who.Roles != nil || who.Groups != nil:
		return suppose(d.Config, who, issuer)
	case who.Subject == "":
		return nil, errors.New("name a user with --user, or suppose one with --role or --group")
	case who.Subject == config.Anonymous && len(d.Config.Auth.AnonymousRoles) > 0:
		return auth.Describe(d.Config, config.Anonymous, nil)
	case issuer != "":
		if issuer, err = d.Config.Auth.IssuerNamed(issuer); err != nil {
			return nil, err
		}
	}
	all, err := d.Users(ctx)
	if err == nil && admin.UsersNamed(all, who.Subject, issuer) == nil && wire.Sleep(ctx, registry.SavedWithin) { // a gateway may have seen them a moment ago
		all, err = d.Users(ctx)
	}
	users := admin.UsersNamed(all, who.Subject, issuer)
	switch {
	case err != nil:
		return nil, err
	case users == nil:
		return nil, fmt.Errorf("no user %+q has been seen: suppose one with --role or --group", who.Subject)
	case len(users) > 1:
		return nil, fmt.Errorf("there are several such users, as %s and %s: name one by their subject, and with --issuer",
			wire.Visible(describeUser(users[0].Issuer, users[0].Subject, users[0].Email)), wire.Visible(describeUser(users[1].Issuer, users[1].Subject, users[1].Email)))
	}
	u := users[0]
	caller, err := auth.Describe(d.Config, u.Issuer, u.Members())
	if e.Seen = u.Seen; caller == nil {
		caller = &wire.Caller{Issuer: u.Issuer, Subject: u.Subject, Email: u.Email}
	}
	caller.CredentialID = u.CredentialID
	return caller, err
}

// explain takes a call the way that the gateway does.
func (d *desk) explain(ctx context.Context, caller *wire.Caller, refusal error, call *Use, e *explanation) error {
	kind, name, err := call.check(d.Config)
	if err != nil {
		return err
	}
	shelves, err := d.Catalog(ctx, d.Config)
	state, stateErr := d.State(ctx)
	if err = errors.Join(err, stateErr); err != nil {
		return err
	}
	view := shelves.View(&wire.Request{Caller: caller, Profile: call.Profile}, state)
	listed, err := call.route(d.Config, view, kind, name)
	if err != nil {
		return err
	}
	route := view.With(listed, wire.Value(call.Args))
	refusal = cmp.Or(refusal, auth.Admit(state, caller), auth.CheckProfile(caller, call.Profile))
	switch {
	case refusal != nil:
		listed.Allowed, route.Decision = false, policy.Decision{Reason: auth.Reason(refusal)}
	case listed.Allowed && kind == wire.Tool && route.Item == nil:
		listed.Allowed, route.Decision = false, policy.Decision{Reason: "the server does not list this tool; by the rules alone: " + route.Reason}
	}
	e.Decision, e.Reason, e.Listed, e.Server, e.Name = verdictOf(route.Decision), route.Reason, listed.Allowed, route.Server.Key, route.Name
	if stored := view.Recorded(e.Server, kind, e.Name, route.Query.Args); refusal == nil && stored.Depends && !stored.Query.Undescribed {
		e.Decision, e.Reason, route.Query = "unknown", "a condition reads a claim that is masked as a secret where it is stored", stored.Query
	}
	e.Issuer, e.Subject, e.Email, e.Groups, e.Roles, e.Remark = caller.Issuer, caller.Subject, caller.Email, caller.Groups, view.Caller.Roles, caller.Remark
	e.Rules = view.Policy.Trace(&route.Query)
	for _, role := range view.Policy.Misnamed(view.Caller) {
		e.Rules = append(e.Rules, "roles."+role+" does not apply: its members have the user's email address, and not their subject")
	}
	for _, limit := range view.Policy.Limits(&route.Query) {
		e.Limits = append(e.Limits, "rateLimits."+limit.Name)
	}
	return nil
}

func (e *explanation) print(out io.Writer) {
	line := func(label string, texts ...string) {
		for _, text := range texts {
			fmt.Fprintf(out, "%-9s %s\n", label, wire.Visible(cmp.Or(text, "none")))
			label = ""
		}
	}
	line("decision:", e.Decision)
	line("reason:", e.Reason)
	line("call:", e.Server+"/"+e.Name+map[bool]string{true: ", which is in the user's list", false: ", which is not in the user's list"}[e.Listed])
	if !e.Seen.IsZero() {
		line("user:", describeUser(e.Issuer, e.Subject, e.Email)+", by the claims first seen at "+timestamp(e.Seen))
	}
	line("groups:", cmp.Or(e.Remark, strings.Join(e.Groups, ", ")))
	line("roles:", strings.Join(e.Roles, ", "))
	line("rules:", e.Rules...)
	line("limits:", e.Limits...)
}
