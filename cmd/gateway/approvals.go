package main

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/gateway/admin"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

func approvalsCommand(s *source) *cobra.Command {
	client, asJSON := &adminClient{source: s}, false
	call := func(cmd *cobra.Command, method, path string, body []byte, into any) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), 30*time.Second)
		defer cancel()
		return client.call(ctx, method, path, body, into)
	}
	show := func(cmd *cobra.Command, a *registry.Approval) error {
		if asJSON {
			return printJSON(cmd.OutOrStdout(), a)
		}
		return printApproval(cmd.OutOrStdout(), a)
	}
	decide := func(verb, short string) *cobra.Command {
		var decision admin.Decision
		cmd := &cobra.Command{Use: verb + " ID", Short: short, Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
			var a registry.Approval
			body, err := json.Marshal(decision)
			if err == nil {
				err = call(cmd, http.MethodPost, "/approvals/"+url.PathEscape(args[0])+"/"+verb, body, &a)
			}
			if err != nil {
				return err
			}
			return show(cmd, &a)
		}}
		cmd.Flags().StringVar(&decision.Comment, "comment", "", "for the audit log, and with a denial for the caller")
		return cmd
	}
	cmd := group("approvals", "Decide the calls that wait for an approver, as the holder of $GATEWAY_TOKEN",
		decide("approve", "Let a call run, once"), decide("deny", "Refuse a call"),
		&cobra.Command{Use: "show ID", Short: "Show a call with all its arguments", Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
			var a registry.Approval
			if err := call(cmd, http.MethodGet, "/approvals/"+url.PathEscape(args[0]), nil, &a); err != nil {
				return err
			}
			return show(cmd, &a)
		}},
		&cobra.Command{Use: "list", Short: "List those that you may decide, and your own", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			var all admin.Approvals
			if err := call(cmd, http.MethodGet, "/approvals", nil, &all); err != nil {
				return err
			} else if asJSON {
				return printJSON(cmd.OutOrStdout(), all)
			}
			var rows [][]string
			for _, a := range all.Approvals {
				rows = append(rows, []string{a.ID, string(a.State), cmp.Or(a.Email, a.Subject), a.Server + "/" + a.Tool, timestamp(a.Expires), redact.Clip(string(a.Arguments), 60)})
			}
			return printTable(cmd.OutOrStdout(), "ID\tSTATE\tUSER\tTOOL\tEXPIRES\tARGUMENTS", rows)
		}})
	cmd.PersistentFlags().StringVar(&client.url, "url", "", "the gateway (default $GATEWAY_URL, or that of the config)")
	cmd.PersistentFlags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printApproval(out io.Writer, a *registry.Approval) error {
	state := string(a.State)
	if a.DecidedBy != "" {
		state += " by " + a.DecidedBy
	}
	for _, line := range []string{
		"approval:  " + a.ID + ", " + state, "user:      " + describeUser(a.Issuer, a.Subject, a.Email), "tool:      " + a.Server + "/" + a.Tool,
		"rule:      " + a.Rule, "expires:   " + timestamp(a.Expires),
	} {
		fmt.Fprintln(out, wire.Visible(line))
	}
	_, err := fmt.Fprintln(out, "arguments:", wire.Display(a.Arguments))
	return err
}
