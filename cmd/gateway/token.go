package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/admin"
)

// holder is whom a token or a key is for.
type holder struct{ auth.Identity }

func (h *holder) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&h.Subject, "subject", "", "the user, as the audit log will name them")
	flags.StringSliceVar(&h.Roles, "role", nil, "a `role` that it carries; can be repeated")
	flags.StringArrayVar(&h.Groups, "group", nil, "a `group` of the user, for the members of roles; can be repeated")
	flags.StringVar(&h.Email, "email", "", "the user's `address`, for the audit log")
}

func (h *holder) check(c *config.Config, warnings io.Writer) error {
	if h.Subject == "" {
		return errors.New("--subject must name the user")
	}
	warning, err := admin.CheckHolder(c, h.Identity)
	if warning != "" {
		fmt.Fprintf(warnings, "warning: %s; give one with --role\n", warning)
	}
	return err
}

func tokenCommand(s *source) *cobra.Command {
	var who holder
	ttl := span(time.Hour)
	cmd := &cobra.Command{
		Use:     "token --subject NAME --role ROLE",
		Short:   "Print a token for a user",
		Example: "  gateway token --subject ci-bot --role developer --ttl 30d",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s.SkipServers, s.SkipStores = true, true
			c, err := s.load()
			if err != nil {
				return err
			}
			secrets, err := ensureSecrets(c)
			if err != nil {
				return err
			} else if !c.Auth.LocalTokens {
				return errors.New("auth.localTokens is false, as it is by default once there is an issuer, so the gateway would refuse the token: set it, or use gateway keys create")
			} else if err := who.check(c, cmd.ErrOrStderr()); err != nil {
				return err
			}
			token, err := auth.Issue(secrets.Current, who.Identity, time.Duration(ttl))
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
			}
			return err
		},
	}
	who.addFlags(cmd.Flags())
	cmd.Flags().Var(&ttl, "ttl", "how long the token is valid, such as 15m, 8h or 30d")
	return cmd
}
