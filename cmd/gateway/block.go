package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/admin"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

const blockHelp = `A server is its key under mcpServers. A tool is its name as clients see it, or SERVER/NAME.
A user is a subject or an email address. A token is the token or key itself, its
credentialId in the audit log, or - to read it from stdin.`

func blockOrder(cmd *cobra.Command, args []string, issuer string) (admin.BlockOrder, error) {
	order := admin.BlockOrder{Kind: registry.BlockKind(args[0]), What: args[1], Issuer: issuer}
	if order.Kind != registry.TokenBlock || order.What != "-" {
		return order, nil
	}
	text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), 1<<20))
	order.What = string(text)
	return order, err
}

func blockCommand(s *source) *cobra.Command {
	var issuer, reason string
	var length span
	cmd := &cobra.Command{
		Use:     "block server|tool|user|token WHAT --reason TEXT",
		Short:   "Stop a server, a tool, a user or a token at once, whatever roles allow",
		Long:    "Stop something on every replica within 2 s, and end its streams and running calls.\n\n" + blockHelp,
		Example: "  gateway block tool shop__refund --reason \"refunds twice\" --for 2h\n  gateway block list",
		Args:    cobra.ExactArgs(2),
		RunE: atDesk(s, needsNothing, func(cmd *cobra.Command, args []string, d *desk) error {
			if strings.TrimSpace(reason) == "" {
				return errors.New("--reason must say why, for the audit log")
			}
			order, err := blockOrder(cmd, args, issuer)
			if err != nil {
				return err
			}
			order.Reason, order.For = reason, config.Span(length)
			made, err := d.NewBlock(cmd.Context(), order, operator())
			if err != nil {
				return err
			}
			b, what, doubt, until := &made.Block, made.Blocked, made.Warning, cmp.Or(timestamp(made.Until), "gateway unblock")
			return d.record(audit.Call{Method: "blocks/add", Server: what.Server, Name: what.Name}, b, func() error {
				err := d.Block(cmd.Context(), b)
				if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "the %s is blocked until %s, on every replica within 2 s\n", wire.Visible(what.String()), until)
				}
				if err == nil && doubt != "" {
					fmt.Fprintln(cmd.ErrOrStderr(), "warning:", doubt)
				}
				return err
			})
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "why, for the audit log; users are not shown it")
	cmd.Flags().Var(&length, "for", "how long, such as 2h or 7d (default: until it is lifted)")
	cmd.Flags().StringVar(&issuer, "issuer", "", "block the user of this issuer alone, by its name or URL")
	cmd.AddCommand(listBlocksCommand(s))
	return cmd
}

func unblockCommand(s *source) *cobra.Command {
	var issuer, reason string
	cmd := &cobra.Command{
		Use:   "unblock server|tool|user|token WHAT",
		Short: "Lift a block",
		Long:  "Lift a block.\n\n" + blockHelp,
		Args:  cobra.ExactArgs(2),
		RunE: atDesk(s, needsNothing, func(cmd *cobra.Command, args []string, d *desk) error {
			blocks, err := d.Blocks(cmd.Context())
			if err != nil {
				return err
			}
			// What is blocked may have left the config since.
			order, err := blockOrder(cmd, args, issuer)
			if err != nil {
				return err
			}
			what, _, err := d.Named(cmd.Context(), order)
			if i := slices.IndexFunc(blocks, func(b *registry.Block) bool {
				return b.String() == strings.TrimSuffix(args[0]+" "+args[1]+" of "+issuer, " of ")
			}); i >= 0 {
				what = blocks[i].Blocked
			} else if err != nil {
				return err
			}
			return d.record(audit.Call{Method: "blocks/remove", Server: what.Server, Name: what.Name}, admin.Lift{Blocked: what, Reason: reason}, func() error {
				err := d.Unblock(cmd.Context(), what)
				if errors.Is(err, registry.ErrNotFound) {
					return fmt.Errorf("there is no block on the %s: gateway block list shows them", wire.Visible(what.String()))
				} else if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "the block on the %s is lifted\n", wire.Visible(what.String()))
				}
				return err
			})
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "why, for the audit log")
	cmd.Flags().StringVar(&issuer, "issuer", "", "the issuer that the block names")
	return cmd
}

func listBlocksCommand(s *source) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the blocks that hold",
		Args:  cobra.NoArgs,
		RunE: atDesk(s, needsNothing, func(cmd *cobra.Command, _ []string, d *desk) error {
			blocks, err := d.Blocks(cmd.Context())
			if err != nil {
				return err
			} else if asJSON {
				return printJSON(cmd.OutOrStdout(), blocks)
			}
			var rows [][]string
			for _, b := range blocks {
				rows = append(rows, []string{b.String(), timestamp(b.Created), timestamp(b.Until), b.CreatedBy, b.Reason})
			}
			return printTable(cmd.OutOrStdout(), "BLOCKED\tSINCE\tUNTIL\tBY\tREASON", rows)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
