package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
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
				if only, err = serverNamed(d.config, args[0]); err != nil {
					return err
				}
				args = args[1:]
			}
			for _, server := range d.config.SortedServers() {
				if !server.Pin || only != "" && only != server.Key {
					continue
				}
				pending, err := d.Pending(cmd.Context(), server.Key)
				if err != nil {
					return err
				} else if pending = named(pending, args); len(pending) == 0 {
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

// named returns the changes to these tools, or with no names all.
func named(changes []registry.Change, names []string) []registry.Change {
	return slices.DeleteFunc(changes, func(c registry.Change) bool { return len(names) > 0 && !slices.Contains(names, c.Name()) })
}

func acceptCommand(s *source) *cobra.Command {
	var digest string
	cmd := &cobra.Command{
		Use:   "accept SERVER [TOOL...]",
		Short: "Accept the withheld tools of a server, or those named by its own names for them",
		Args:  cobra.MinimumNArgs(1),
		RunE: atDesk(s, needsNothing, func(cmd *cobra.Command, args []string, d *desk) error {
			server, err := serverNamed(d.config, args[0])
			if err != nil {
				return err
			}
			pending, err := d.Pending(cmd.Context(), server)
			if err != nil {
				return err
			}
			pending = named(pending, args[1:])
			for _, name := range args[1:] {
				if !slices.ContainsFunc(pending, func(c registry.Change) bool { return c.Name() == name }) {
					return fmt.Errorf("server %s has no withheld tool %+q: gateway pins list shows them", server, name)
				}
			}
			if len(pending) == 0 {
				return fmt.Errorf("server %s has no withheld tool", server)
			}
			type accepted struct {
				Tool   string `json:"tool"`
				Digest string `json:"digest"`
			}
			var details []accepted
			for _, c := range pending {
				details = append(details, accepted{c.Name(), c.After.Digest})
			}
			digest = cmp.Or(digest, registry.DigestOf(pending))
			err = d.record(audit.Call{Method: "pins/accept", Server: server}, map[string][]accepted{"accepted": details}, func() error {
				return d.Accept(cmd.Context(), server, func(now []registry.Change) ([]registry.Change, error) {
					if now = named(now, args[1:]); registry.DigestOf(now) != digest || registry.DigestOf(pending) != digest {
						return nil, wire.Errorf(wire.CodeConflict, "these are not the definitions that the digest stands for, so none is accepted: look at gateway pins list again")
					}
					return now, nil
				})
			})
			for i := 0; i < len(pending) && err == nil; i++ {
				fmt.Fprintf(cmd.OutOrStdout(), "%s/%s is accepted\n", server, wire.Visible(pending[i].Name()))
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&digest, "digest", "", "accept only if the tools are still as pins list has shown them")
	return cmd
}
