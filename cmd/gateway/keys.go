package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/gateway/admin"
	"github.com/mcpgateway/mcp-gateway/registry"
)

func keysCommand(s *source) *cobra.Command {
	return group("keys", "Make, list and revoke API keys", createKeyCommand(s), listKeysCommand(s), &cobra.Command{
		Use:   "revoke ID",
		Short: "End a key for good, with its streams and running calls",
		Args:  cobra.ExactArgs(1),
		RunE: atDesk(s, needsNothing, func(cmd *cobra.Command, args []string, d *desk) error {
			id := args[0]
			if inKey, isKey := registry.KeyID(id); isKey {
				id = inKey
			}
			return d.record(audit.Call{Method: "keys/revoke", Name: id}, nil, func() error {
				key, err := d.RevokeKey(cmd.Context(), id)
				if errors.Is(err, registry.ErrNotFound) {
					return fmt.Errorf("there is no key %+.40q: gateway keys list shows their ids", id)
				} else if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "%s of %s is revoked, on every replica within 2 s\n", key.ID, key.Subject)
				}
				return err
			})
		}),
	})
}

func createKeyCommand(s *source) *cobra.Command {
	var who holder
	var note string
	ttl := span(admin.KeyTime)
	cmd := &cobra.Command{
		Use:     "create --subject NAME --role ROLE",
		Short:   "Print a new key, which cannot be shown again",
		Example: "  gateway keys create --subject ci-bot --role developer --ttl 30d --note \"nightly build\"",
		Args:    cobra.NoArgs,
		RunE: atDesk(s, needsCreating, func(cmd *cobra.Command, _ []string, d *desk) error {
			if err := who.check(d.Config, cmd.ErrOrStderr()); err != nil {
				return err
			}
			key, text := admin.NewKey(who.Identity, note, operator(), time.Duration(ttl))
			if err := d.record(audit.Call{Method: "keys/create", Name: key.ID}, admin.ShowKey(key).Key, func() error { return d.AddKey(cmd.Context(), key) }); err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "%s is valid until %s, and is shown only now:\n", key.ID, timestamp(key.Expires))
			_, err := fmt.Fprintln(cmd.OutOrStdout(), text)
			return err
		}),
	}
	who.addFlags(cmd.Flags())
	cmd.Flags().Var(&ttl, "ttl", "how long the key is valid, such as 8h or 365d")
	cmd.Flags().StringVar(&note, "note", "", "what it is for")
	return cmd
}

func listKeysCommand(s *source) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List every key, without the keys themselves",
		Args:  cobra.NoArgs,
		RunE: atDesk(s, needsNothing, func(cmd *cobra.Command, _ []string, d *desk) error {
			keys, err := d.Keys(cmd.Context())
			if err != nil {
				return err
			}
			var rows [][]string
			var shown []admin.Key
			for _, key := range keys {
				k := admin.ShowKey(key)
				shown = append(shown, k)
				rows = append(rows, []string{k.ID, k.State, k.Subject, strings.Join(k.Roles, ","), timestamp(k.Created), timestamp(k.Expires), k.Note})
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), shown)
			}
			return printTable(cmd.OutOrStdout(), "ID\tSTATE\tSUBJECT\tROLES\tCREATED\tEXPIRES\tNOTE", rows)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
