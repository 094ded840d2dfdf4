package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func verifyCommand(r *auditReader) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "verify",
		Short:   "Check that no record was changed, removed, inserted or reordered",
		Example: "  gateway audit verify --checkpoints gateway.log\n  kubectl logs mcp-gateway-0 | gateway audit verify --checkpoints -",
		Args:    cobra.NoArgs,
	}
	files := cmd.Flags().StringArray("checkpoints", nil, "a `file` with the gateway's log, or - for stdin, whose checkpoints show a tail that was cut; can be repeated")
	f := addFormat(cmd, asTable, "jsonl")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var checkpoints []audit.Checkpoint
		for _, path := range *files {
			found, err := readCheckpoints(cmd.InOrStdin(), path)
			if checkpoints = append(checkpoints, found...); err != nil {
				return err
			}
		}
		if len(*files) > 0 && checkpoints == nil {
			return errors.New(`there is no checkpoint in ` + strings.Join(*files, " or ") + `: they are the lines "audit checkpoint" on the stderr of gateway serve`)
		}
		return r.with(cmd, nil, func(log auditSource) error {
			v, err := log.verify(cmd.Context(), checkpoints)
			if r.progress.clear(); err == nil && f.chosen != asTable {
				err = printLine(cmd.OutOrStdout(), v)
			} else if err == nil && len(v.Faults) == 0 {
				printVerified(cmd.OutOrStdout(), v)
			}
			for _, fault := range v.Faults {
				if !fault.Time.IsZero() {
					fault.Message += " (about " + timestamp(fault.Time) + ")"
				}
				err = errors.Join(err, fault)
			}
			return err
		})
	}
	return cmd
}

func readCheckpoints(stdin io.Reader, path string) ([]audit.Checkpoint, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		stdin = file
	}
	return audit.ReadCheckpoints(transform.NewReader(stdin, unicode.BOMOverride(transform.Nop)))
}

func printVerified(out io.Writer, v audit.Verified) {
	fmt.Fprintf(out, "the chain is intact (records: %d, entries: %d, journals: %d)\n", v.Records, v.Entries, v.Journals)
	if v.Checkpoints > 0 {
		fmt.Fprintf(out, "it agrees with each checkpoint (%d); those of a replica that is not named here were not given\n", v.Checkpoints)
		for _, replica := range slices.Sorted(maps.Keys(v.Covered)) {
			fmt.Fprintf(out, "  %s, up to %s\n", wire.Visible(replica), timestamp(v.Covered[replica]))
		}
	} else {
		fmt.Fprintln(out, "only --checkpoints can show that the newest records were removed")
	}
	if v.Unsigned > 0 {
		fmt.Fprintf(out, "warning: checkpoints that no secret of this gateway's has signed were left out (%d)\n", v.Unsigned)
	}
	if v.Removed > 0 {
		fmt.Fprintf(out, "retention has removed the records before %s (entries: %d)\n", cmp.Or(timestamp(v.Horizon), "none"), v.Removed)
	}
	if len(v.Keys) > 1 {
		for _, id := range slices.Sorted(maps.Keys(v.Keys)) {
			fmt.Fprintf(out, "the key %s has signed up to %s\n", wire.Visible(id), timestamp(v.Keys[id]))
		}
	}
}
