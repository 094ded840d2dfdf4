package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// expectation is one test of a policy.
type expectation struct {
	Name   string       `yaml:"name"`
	User   string       `yaml:"user"`
	Issuer string       `yaml:"issuer"`
	Roles  config.Words `yaml:"roles"`
	Groups config.Words `yaml:"groups"`
	Claims config.JSON  `yaml:"claims"`
	Use
	Annotations config.JSON `yaml:"annotations"`
	Expect      string      `yaml:"expect"`
	Rule        string      `yaml:"rule"`
}

func policyTestCommand(s *source) *cobra.Command {
	return &cobra.Command{
		Use:   "test FILE...",
		Short: "Check files of expected decisions against the config, with no server, secret or database",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			s.SkipServers, s.Outline, s.SkipStores, s.SkipSecret, s.DataDir = true, true, true, true, "."
			c, err := s.load()
			if err != nil {
				return err
			} else if s.path == "" {
				return errors.New("there is no gateway.yaml here: name a config file with -c")
			}
			rules, passed, failed := policy.New(c), 0, 0
			for _, path := range paths {
				var file struct {
					Tests []expectation `yaml:"tests"`
				}
				lineOf, err := config.Decode(path, &file)
				if err != nil {
					return err
				} else if len(file.Tests) == 0 {
					return fmt.Errorf("%s has no tests", path)
				}
				for i, test := range file.Tests {
					if err := test.run(c, rules); err != nil {
						failed++
						fmt.Fprintln(cmd.OutOrStdout(), wire.Visible(fmt.Sprintf("FAIL %s:%d: %s: %v", path, lineOf(fmt.Sprintf("tests[%d]", i)), cmp.Or(test.Name, test.Tool+test.Prompt+test.Resource), err)))
					} else {
						passed++
					}
				}
			}
			if failed > 0 {
				return fmt.Errorf("%d of %d tests failed", failed, failed+passed)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "all %d tests passed\n", passed)
			return nil
		},
	}
}

func (e *expectation) run(c *config.Config, rules *policy.Policy) error {
	kind, name, err := e.check(c)
	if err != nil {
		return err
	} else if words := []string{allow, deny, confirm, approve}; !slices.Contains(words, e.Expect) {
		return fmt.Errorf("expect is %+q: %s", e.Expect, config.Suggest(e.Expect, words))
	}
	caller, err := e.caller(c)
	if err != nil {
		return err
	}
	// The catalog is what the test says of the one tool.
	shelves, req := catalog.New(c, rules, nil), &wire.Request{Caller: caller, Profile: e.Profile}
	route, err := e.route(c, shelves.View(req, nil), kind, name)
	if err != nil {
		return err
	}
	if kind == wire.Tool {
		tool := wire.Object{wire.Text("name", route.Name), wire.Field("inputSchema", wire.Value(`{"type":"object"}`)), wire.Field("annotations", wire.Value(cmp.Or(e.Annotations, "{}")))}
		shelves.Listed(route.Server.Key, wire.Owner{}, &wire.Listing{Items: [len(wire.Kinds)][]wire.Value{wire.Tool: {tool.Value()}}})
		if i := slices.IndexFunc(shelves.Shelves(), func(s *catalog.Shelf) bool { return s.Withheld != nil }); i >= 0 {
			return errors.New(shelves.Shelves()[i].Withheld[0])
		}
	}
	view := shelves.View(req, nil)
	if route = view.With(view.Direct(route.Server.Key, kind, route.Name), wire.Value(e.Args)); kind == wire.Tool && route.Item == nil {
		route.Decision = policy.Decision{Reason: catalog.LeftOutByServer}
	}
	if got := verdictOf(route.Decision); got != e.Expect {
		return fmt.Errorf("expected %s, got %s: %s (roles: %s)", e.Expect, got, route.Reason, cmp.Or(strings.Join(view.Caller.Roles, ", "), "none"))
	} else if !strings.Contains(route.Reason, e.Rule) {
		return fmt.Errorf("expected the rule %s, got: %s", e.Rule, route.Reason)
	}
	return nil
}

// caller reads the test's claims as those of its issuer's tokens are read, and adds what it says beside them.
func (e *expectation) caller(c *config.Config) (*wire.Caller, error) {
	if e.User == "" && e.Roles == nil && e.Groups == nil && e.Claims == "" {
		return nil, errors.New("say who calls, with user, roles, groups or claims")
	}
	caller, err := suppose(c, auth.Identity{Subject: e.User, Roles: e.Roles, Groups: e.Groups}, e.Issuer)
	if err != nil || e.Claims == "" {
		return caller, err
	}
	claims, err := wire.ParseObject(wire.Value(e.Claims))
	from := &config.Provider{SubjectClaim: "sub", GroupsClaim: config.Words{"groups"}} // as the gateway's own tokens have them
	if all := c.Auth.Providers(); len(all) > 1 && e.Issuer == "" {
		return nil, errors.New("name the issuer of the claims, since there are several")
	} else if i := slices.IndexFunc(all, func(p *config.Provider) bool { return p.Issuer == caller.Issuer }); i >= 0 {
		from = all[i]
	}
	read := auth.ReadClaims(from, claims)
	caller.Subject, caller.Groups = cmp.Or(e.User, read.Subject), slices.Concat(read.Groups, e.Groups)
	if e.User != "" && !claims.Has("sub") {
		claims = claims.With("sub", wire.Quote(e.User))
	}
	caller.Claims = claims
	return caller, err
}
