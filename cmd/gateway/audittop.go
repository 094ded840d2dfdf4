package main

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
)

func topCommand(r *auditReader) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "top",
		Short:   "Count calls by user and by tool, with the tools that nobody has called",
		Example: "  gateway audit top --since 30d\n  gateway audit top --email dev@example.com --by tool",
		Args:    cobra.NoArgs,
	}
	query, f := addFilter(cmd, "method"), addFormat(cmd, asTable, "jsonl", "csv")
	by := &format{choices: []string{"user", "tool"}}
	cmd.Flags().Var(by, "by", "only by user, or only by tool")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return r.with(cmd, query, func(log auditSource) error {
			usage, err := log.usage(cmd.Context(), query)
			if r.progress.clear(); err != nil {
				return err
			}
			switch by.chosen {
			case "user":
				usage.Tools = nil
			case "tool":
				usage.Users = nil
			}
			return map[string]func(io.Writer, audit.Usage) error{asTable: printUsage, "jsonl": printUsageLines, "csv": printUsageRows}[f.chosen](cmd.OutOrStdout(), usage)
		})
	}
	return cmd
}

func useCells(u audit.Use, others int) []string {
	return []string{strconv.FormatInt(u.Calls, 10), strconv.FormatInt(u.Failed, 10), strconv.FormatInt(u.Refused, 10), strconv.Itoa(others), timestamp(u.Last)}
}

func printUsage(out io.Writer, usage audit.Usage) (err error) {
	var users, tools [][]string
	for _, u := range usage.Users {
		users = append(users, append([]string{u.Subject, u.Email}, useCells(u.Use, u.Tools)...))
	}
	for _, t := range usage.Tools {
		row := append([]string{t.Server, cmp.Or(t.Name, "(tool search, and names that no server has)")}, useCells(t.Use, t.Users)...)
		row[len(row)-1] = cmp.Or(row[len(row)-1], "unused")
		tools = append(tools, row)
	}
	if users != nil {
		err = printTable(out, "USER\tEMAIL\tCALLS\tFAILED\tREFUSED\tTOOLS\tLAST", users)
	}
	if users != nil && tools != nil {
		fmt.Fprintln(out)
	}
	if tools != nil {
		return errors.Join(err, printTable(out, "SERVER\tTOOL\tCALLS\tFAILED\tREFUSED\tUSERS\tLAST", tools))
	} else if users == nil {
		fmt.Fprintln(out, "no call matches")
	}
	return err
}

func printUsageLines(out io.Writer, usage audit.Usage) (err error) {
	type line struct {
		By string `json:"by"`
	}
	for _, u := range usage.Users {
		err = cmp.Or(err, printLine(out, struct {
			line
			*audit.UserUse
		}{line{"user"}, u}))
	}
	for _, t := range usage.Tools {
		err = cmp.Or(err, printLine(out, struct {
			line
			*audit.ToolUse
		}{line{"tool"}, t}))
	}
	return err
}

func printUsageRows(out io.Writer, usage audit.Usage) error {
	rows := [][]string{strings.Fields("by issuer subject email server name calls failed refused distinct last")}
	for _, u := range usage.Users {
		rows = append(rows, append([]string{"user", audit.Cell(u.Issuer), audit.Cell(u.Subject), audit.Cell(u.Email), "", ""}, useCells(u.Use, u.Tools)...))
	}
	for _, t := range usage.Tools {
		rows = append(rows, append([]string{"tool", "", "", "", audit.Cell(t.Server), audit.Cell(t.Name)}, useCells(t.Use, t.Users)...))
	}
	return csv.NewWriter(out).WriteAll(rows)
}
