package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
)

func tokenCommand(s *source) *cobra.Command {
	var who auth.Identity
	ttl := span(time.Hour)
	cmd := &cobra.Command{
		Use:     "token --subject NAME --role ROLE",
		Short:   "Print a token for a user",
		Example: "  gateway token --subject ci-bot --role developer --ttl 30d",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if strings.TrimSpace(who.Subject) == "" || !utf8.ValidString(who.Subject) || strings.ContainsFunc(who.Subject, unicode.IsControl) {
				return errors.New("--subject must name the user, in printable text")
			}
			s.SkipServers, s.SkipStores = true, true
			c, secret, err := s.loadWithSecret()
			if err != nil {
				return err
			}
			if !c.Auth.LocalTokens {
				return errors.New("auth.localTokens is false, so the gateway would refuse the token")
			}
			for _, role := range who.Roles {
				if !slices.Contains(c.RoleNames(), role) {
					return fmt.Errorf("there is no role %q: %s", role, config.Suggest(role, c.RoleNames()))
				}
			}
			token, err := auth.Issue(secret, who, time.Duration(ttl))
			if err != nil {
				return err
			}
			if caller, err := auth.New(c, secret).Identify("Bearer "+token, false); err == nil && len(caller.Roles) == 0 {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning: the token has no role, so its holder can use nothing; give one with --role")
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&who.Subject, "subject", "", "the user, as the audit log will name them")
	flags.StringSliceVar(&who.Roles, "role", nil, "a `role` that the token carries; can be repeated")
	flags.StringArrayVar(&who.Groups, "group", nil, "a `group` of the user, for the members of roles; can be repeated")
	flags.StringVar(&who.Email, "email", "", "the user's `address`, for the audit log")
	flags.Var(&ttl, "ttl", "how long the token is valid, such as 15m, 8h or 30d")
	return cmd
}
