package main

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/gateway/admin/console"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream"
	"github.com/mcpgateway/mcp-gateway/upstream/oauth"
)

func printWelcome(out io.Writer, s *source, c *config.Config, endpoint string) {
	flags := "-c " + shellWord(s.path)
	if s.Command != nil {
		flags = "--data-dir " + shellWord(c.DataDir)
	} else if s.DataDir != "" {
		flags += " --data-dir " + shellWord(s.DataDir)
	}
	fmt.Fprintf(out, "MCP Gateway %s is listening at %s\nIts console is at %s\nIts data folder is %s\n\n", wire.BuildVersion(), endpoint, c.BaseURL+console.Path, c.DataDir)
	if c.Auth.SignIn != nil {
		fmt.Fprintf(out, "A client needs only that URL: its user signs in at %s\n\n", c.Auth.SignIn.Name)
		return
	}
	command := "token"
	if !c.Auth.LocalTokens {
		command = "keys create"
	}
	fmt.Fprintf(out, `To connect a client, make a token:
  gateway %s %s --subject YOU --role admin
and add this to the client's servers:
  "gateway": {"type": "http", "url": %q, "headers": {"Authorization": "Bearer TOKEN"}}

`, command, flags, endpoint)
}

var plainWord = regexp.MustCompile(`^[\w./:@%+=,-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// printReport prints a table of the servers and all that is amiss, and returns how much is.
func printReport(out io.Writer, c *config.Config, report *gateway.Report) (faults, warnings int) {
	var notes []string
	note := func(count *int, kind, format string, args ...any) {
		*count++
		notes = append(notes, kind+": "+fmt.Sprintf(format, args...))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SERVER\tNAMESPACE\tTRANSPORT\tISOLATION\tSTATE\tPROTOCOL\tTOOLS\tPROMPTS\tRESOURCES\tTEMPLATES")
	for _, s := range report.Servers {
		key := s.Server.Key
		row := []string{key, cmp.Or(*s.Server.Namespace, `""`), cmp.Or(s.Transport, s.Server.Transport, "http"), string(s.Isolation()), string(s.State), cmp.Or(s.Version, "-")}
		for _, items := range s.Items {
			if s.State == upstream.Ready && !s.Unlisted || items != nil {
				row = append(row, strconv.Itoa(len(items)))
			} else {
				row = append(row, "-")
			}
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
		if s.Problem != "" {
			note(&faults, "error", "server %s: %s", key, s.Problem)
		}
		for _, why := range s.Withheld {
			note(&faults, "error", "server %s: withheld from clients: %s", key, why)
		}
		if auth := s.Server.Auth; s.Unlisted {
			notes = append(notes, fmt.Sprintf("note: server %s lists only to an account, so its tools, the rules for them and any client secret are not checked", key))
		} else if auth != nil && auth.Type == config.OAuth && s.State == upstream.Down {
			notes = append(notes, fmt.Sprintf("note: server %s is connected at %s%s#/connections", key, c.BaseURL, console.Path))
		}
		if auth := s.Server.Auth; auth != nil && auth.Type == config.OAuth && auth.ClientID != "" {
			notes = append(notes, fmt.Sprintf("note: server %s: its provider must know the redirect URI %s", key, oauth.RedirectURI(c.BaseURL, auth.Slug)))
		}
		if s.Noise > 0 {
			notes = append(notes, fmt.Sprintf("note: server %s: skipped %d lines of output that were not MCP messages", key, s.Noise))
		}
	}
	for _, key := range c.Disabled {
		fmt.Fprintf(table, "%s\t-\t-\t-\tdisabled\t-\t-\t-\t-\t-\n", key)
	}
	_ = table.Flush()
	for _, text := range report.Warnings {
		note(&warnings, "warning", "%s", text)
	}
	if notes != nil {
		fmt.Fprintf(out, "\n%s\n", strings.Join(notes, "\n"))
	}
	return faults, warnings
}
