package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/gateway/admin"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

func pinsCommand(s *source) *cobra.Command {
	return group("pins", "Review and accept the new and changed tools of pinned servers", acceptCommand(s), &cobra.Command{
		Use:   "list [SERVER [TOOL...]]",
		Short: "Show each tool that is withheld, with its diff",
		RunE: atDesk(s, needsNothing, func(cmd *cobra.Command, args []string, d *desk) (err error) {
			out, found, only := cmd.OutOrStdout(), false, ""
			if len(args) > 0 {
				if only, err = admin.ServerNamed(d.Config, args[0]); err != nil {
					return err
				}
				args = args[1:]
			}
			for _, server := range d.Config.SortedServers() {
				if !server.Pin || only != "" && only != server.Key {
					continue
				}
				pending, err := d.Pending(cmd.Context(), server.Key)
				if err != nil {
					return err
				} else if pending = admin.Named(pending, args); len(pending) == 0 {
					continue
				}
				for _, c := range pending {
					fmt.Fprintf(out, "%s/%s is %s since %s\n%s\n", server.Key, wire.Visible(c.Name()), c.Kind(), timestamp(c.After.Seen), c.Diff())
				}
				command := "gateway pins accept " + shellWord(server.Key)
				for _, name := range args {
					command += " " + shellWord(name)
				}
				fmt.Fprintf(out, "To accept exactly these %d: %s --digest %s\n\n", len(pending), command, registry.DigestOf(pending))
				found = true
			}
			if !found {
				fmt.Fprintln(out, "no tool is withheld")
			}
			return nil
		}),
	})
}

func acceptCommand(s *source) *cobra.Command {
	var digest string
	cmd := &cobra.Command{
		Use:   "accept SERVER [TOOL...]",
		Short: "Accept the withheld tools of a server, or those named by its own names for them",
		Args:  cobra.MinimumNArgs(1),
		RunE: atDesk(s, needsNothing, func(cmd *cobra.Command, args []string, d *desk) error {
			server, err := admin.ServerNamed(d.Config, args[0])
			if err != nil {
				return err
			}
			all, accept, err := d.Accepting(cmd.Context(), admin.Acceptance{Server: server, Tools: args[1:], Digest: digest})
			if err != nil {
				return fmt.Errorf("%w: gateway pins list shows them", err)
			}
			err = d.record(audit.Call{Method: "pins/accept", Server: server}, all, func() error { return accept(cmd.Context()) })
			for i := 0; i < len(all.Accepted) && err == nil; i++ {
				fmt.Fprintf(cmd.OutOrStdout(), "%s/%s is accepted\n", server, wire.Visible(all.Accepted[i].Tool))
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&digest, "digest", "", "accept only if the tools are still as pins list has shown them")
	return cmd
}
