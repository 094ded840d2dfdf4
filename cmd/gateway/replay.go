package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/auth/policy"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// finding is what a draft makes of one user's calls of one thing.
type finding struct {
	Change  string `json:"change"` // gain, lose or unjudged
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	Server  string `json:"server"`
	Name    string `json:"name"`
	Before  string `json:"before"`
	After   string `json:"after"`
	Reason  string `json:"reason"`
}

// findings is the records that have one finding.
type findings struct {
	finding
	Email   string   `json:"email"`
	Calls   int      `json:"calls"`
	Records []string `json:"records"` // the first few
}

const unjudged, shownRecords = "unjudged", 20

// replay judges audit records by a draft.
type replay struct {
	draft   *config.Config
	shelves *catalog.Catalog
	users   map[string]*registry.User
	callers map[string]described

	found  map[finding]*findings
	judged int
}

type described struct {
	caller  *wire.Caller
	refusal error
}

func replayCommand(s *source) *cobra.Command {
	filter := audit.Filter{Since: time.Now().Add(-7 * 24 * time.Hour)}
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "replay [DRAFT]",
		Short:   "Run the audit log against a draft config, and list who would gain or lose what",
		Long:    "Run the audit log against a draft config, and list who would gain or lose what.\nThe log is that of the config given by -c, which is also the draft unless one is named.",
		Example: "  gateway policy replay draft.yaml --since 7d",
		Args:    cobra.MaximumNArgs(1),
		RunE: atDesk(s, needsRules, func(cmd *cobra.Command, args []string, d *desk) (err error) {
			r := &replay{draft: d.Config, users: map[string]*registry.User{}, callers: map[string]described{}, found: map[finding]*findings{}}
			if len(args) > 0 {
				if r.draft, err = config.Load(args[0], config.Options{DataDir: ".", SkipServers: true, Outline: true, SkipStores: true, SkipSecret: true}); err != nil {
					return err
				}
			}
			if err := r.run(cmd.Context(), d, filter); err != nil {
				return err
			}
			return r.print(cmd.OutOrStdout(), asJSON)
		}),
	}
	cmd.Flags().Var((*moment)(&filter.Since), "since", "records from this time on: 2h, 30d, a date in UTC, or an RFC 3339 time (default 7d)")
	cmd.Flags().Var((*moment)(&filter.Until), "until", "records before this time")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

var replayed = map[string]wire.Kind{wire.CallTool: wire.Tool, wire.GetPrompt: wire.Prompt, wire.ReadResource: wire.Resource}

func (r *replay) run(ctx context.Context, d *desk, filter audit.Filter) (err error) {
	store := audit.NewStore(d.db)
	if err := store.CatchUp(ctx, d.Config.DataDir, d.secrets); err != nil {
		return err
	} else if r.shelves, err = d.Catalog(ctx, r.draft); err != nil {
		return err
	}
	wire.Sleep(ctx, registry.SavedWithin) // for the claims of the newest records
	users, err := d.Users(ctx)
	if err != nil {
		return err
	}
	for _, u := range users {
		r.users[registry.UserID(u.Issuer, u.Subject, u.CredentialID)] = u
	}
	for _, method := range slices.Sorted(maps.Keys(replayed)) {
		filter.Equal = map[audit.Field]string{audit.FieldMethod: method}
		for record, err := range store.Records(ctx, filter) {
			if err != nil {
				return err
			} else if record.Unreadable {
				return fmt.Errorf("%s: %s", record.ID, record.Reason)
			}
			r.take(record)
		}
	}
	return nil
}

// recorded returns what the rules made of a call at the time, or "" if it did not get as far as them.
func recorded(r *audit.Record) string {
	// The rule comes last, after whatever a server has said.
	last := r.Reason[strings.LastIndex(r.Reason, "; ")+1:]
	switch rule, allowed := strings.CutPrefix(strings.TrimSpace(last), policy.AllowedBy); {
	case r.Server == "" || r.CallID != r.ID:
	case r.Outcome == wire.OutcomeDenied && (strings.HasPrefix(r.Reason, policy.DeniedBy) || strings.HasPrefix(r.Reason, policy.NoRule) || strings.HasPrefix(r.Reason, catalog.NotInProfile)):
		return deny
	case allowed:
		_, approval, _ := strings.Cut(rule, policy.WithApproval)
		return verdictOf(policy.Decision{Allowed: true, Approval: config.Approval(approval)})
	}
	return ""
}

var freedom = map[string]int{deny: 0, approve: 1, confirm: 2, allow: 3}

func (r *replay) take(record *audit.Record) {
	f := finding{Issuer: record.Issuer, Subject: record.Subject, Server: record.Server, Name: record.Name, Before: recorded(record)}
	if f.Before == "" {
		return
	}
	if f.After, f.Reason = r.judge(record); f.After == "" {
		f.Change = unjudged
	} else if r.judged++; f.After == f.Before {
		return
	} else if f.Change = "lose"; freedom[f.After] > freedom[f.Before] {
		f.Change = "gain"
	}
	if r.found[f] == nil {
		r.found[f] = &findings{finding: f, Email: record.Email}
	}
	all := r.found[f]
	if all.Calls++; len(all.Records) < shownRecords {
		all.Records = append(all.Records, record.ID)
	}
}

func (r *replay) caller(record *audit.Record) (_ described, seen bool) {
	id := registry.UserID(record.Issuer, record.Subject, record.CredentialID)
	d, known := r.callers[id]
	if known {
		return d, true
	} else if u := r.users[id]; u != nil {
		d.caller, d.refusal = auth.Describe(r.draft, u.Issuer, u.Members())
	} else if record.Issuer == config.Anonymous {
		d.caller, d.refusal = auth.Describe(r.draft, config.Anonymous, nil)
	} else {
		return d, false
	}
	r.callers[id] = d
	return d, true
}

// judge returns what the draft makes of a record and why, or else "" and why that cannot be told.
func (r *replay) judge(record *audit.Record) (verdict, reason string) {
	who, seen := r.caller(record)
	kind, server := replayed[record.Method], r.draft.Servers[record.Server]
	switch {
	case !seen:
		return "", "the user's claims are not stored"
	case who.refusal != nil:
		return deny, who.refusal.Error()
	case server == nil:
		return deny, "the draft does not have the server"
	case strings.Contains(record.Name, redact.Mask) || strings.HasSuffix(record.Name, "…"):
		return "", "its name or URI is masked or cut in the record"
	}
	var args wire.Value
	if !record.ArgumentsCut {
		args = catalog.ObjectOf(record.Arguments)
	}
	route := r.shelves.View(&wire.Request{Caller: who.caller, Profile: record.Profile}, nil).Recorded(record.Server, kind, record.Name, args)
	switch {
	case !route.Depends:
		return verdictOf(route.Decision), route.Reason
	case route.Query.Undescribed:
		return "", "a rule needs the tool's annotations or the arguments, and the server no longer lists the tool"
	case args == nil:
		return "", "a condition needs the arguments, and the record has them cut or left out"
	}
	return "", "a condition needs an argument or a claim that is masked as a secret"
}

func (r *replay) print(out io.Writer, asJSON bool) error {
	all := slices.SortedFunc(maps.Values(r.found), func(a, b *findings) int {
		return slices.Compare([]string{a.Change, a.Subject, a.Issuer, a.Server, a.Name, a.Before, a.Reason}, []string{b.Change, b.Subject, b.Issuer, b.Server, b.Name, b.Before, b.Reason})
	})
	if asJSON {
		return printJSON(out, struct {
			Judged   int         `json:"judged"`
			Findings []*findings `json:"findings"`
		}{r.judged, all})
	}
	var rows [][]string
	calls := map[string]int{}
	for _, f := range all {
		calls[f.Change] += f.Calls
		rows = append(rows, []string{f.Change, cmp.Or(f.Email, f.Subject), f.Server + "/" + f.Name, strconv.Itoa(f.Calls), f.Before, f.After, f.Records[0], f.Reason})
	}
	if rows != nil {
		if err := printTable(out, "CHANGE\tUSER\tWHAT\tCALLS\tWAS\tWOULD BE\tFIRST RECORD\tWHY", rows); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	_, err := fmt.Fprintf(out, "%d calls judged: %d gained, %d lost, %d unchanged; %d could not be judged\n",
		r.judged, calls["gain"], calls["lose"], r.judged-calls["gain"]-calls["lose"], calls[unjudged])
	return err
}
