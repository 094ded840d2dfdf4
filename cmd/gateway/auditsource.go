package main

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/gateway/admin"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// records yields nil whenever it has to wait for more.
type records = iter.Seq2[*audit.Record, error]

// auditSource is the audit log: in the database, or behind a gateway. A query has the parameters of the API, and no limit.
type auditSource interface {
	query(ctx context.Context, query url.Values, limit int) records
	export(ctx context.Context, query url.Values, limit int) records
	tail(ctx context.Context, query url.Values, latest int) records
	usage(ctx context.Context, query url.Values) (audit.Usage, error)
	verify(ctx context.Context, checkpoints []audit.Checkpoint) (audit.Verified, error)
}

// auditReader is what the commands that read the log share.
type auditReader struct {
	adminClient
	progress *progress
}

// with runs use on the log that the command's flags name. The read is recorded.
func (r *auditReader) with(cmd *cobra.Command, query url.Values, use func(auditSource) error) error {
	if _, err := parseFilter(query); err != nil {
		return err
	}
	if strings.Contains(query.Get("name"), "__") && !query.Has("server") {
		fmt.Fprintln(cmd.ErrOrStderr(), "note: a call that has reached a server is recorded under the server's own name for the tool: give that to --name, without its namespace")
	}
	r.progress = newProgress(cmd.ErrOrStderr())
	defer r.progress.clear()
	if local := r.source.path != "" || r.source.DataDir != ""; r.url != "" && local {
		return errors.New("--url reads through a running gateway, and -c or --data-dir from the database: give one")
	} else if r.url != "" || !local && os.Getenv("GATEWAY_URL") != "" {
		return use(remoteLog{&r.adminClient, r.progress.show})
	}
	ctx, d := cmd.Context(), new(desk)
	var err error
	r.source.SkipServers, r.source.Outline = true, cmd.Name() == "top"
	if d.Config, err = r.source.loadUrgently(cmd.ErrOrStderr()); err != nil {
		return err
	} else if d.db, err = openDatabase(ctx, d.Config, false); err != nil {
		return err
	}
	defer d.db.Close()
	log := &localLog{desk: d, store: audit.NewStore(d.db), progress: r.progress.show}
	// Without the secret the database can be read, and no journal can be closed.
	var behind error
	if d.secrets, behind = readSecrets(d.Config); behind == nil {
		behind = log.store.CatchUp(ctx, d.Config.DataDir, d.secrets)
		if err := log.beginRead(ctx, cmd.Name(), query); err != nil {
			unrecorded(cmd.ErrOrStderr(), err)
		}
	}
	d.Store = registry.NewStore(d.db, d.secrets)
	err = use(log)
	if failed := log.endRead(ctx, err); failed != nil {
		unrecorded(cmd.ErrOrStderr(), failed)
	}
	return errors.Join(err, behind)
}

func unrecorded(warnings io.Writer, why error) {
	fmt.Fprintln(warnings, "warning: this read is not in the audit log:", wire.VisibleLines(why.Error()))
}

func parseFilter(query url.Values) (audit.Filter, error) {
	return audit.ParseFilter(query, "id", "order")
}

type localLog struct {
	*desk
	store    *audit.Store
	progress func(float64)
	own      audit.ID // the record of this read
	verdict  string
}

// beginRead records the read. Only that of verify stays open for its outcome: the others can be ended by a closed pipe.
func (l *localLog) beginRead(ctx context.Context, command string, query url.Values) error {
	if signed, empty := l.store.SignedWith(ctx, l.secrets); !signed && !empty {
		return errors.New("the log is not signed with this config's secret") // so that its record could never be verified
	}
	log, err := l.openLog()
	if err != nil {
		return err
	}
	call := byOperator(audit.Call{Method: "audit/" + command, Routine: command != "export" && command != "verify" && !query.Has("q")})
	if command == "verify" {
		l.log = log
		l.own, err = log.Begin(call)
		log.Flush(ctx) // its journal names the one before it, which may have been removed
		return err
	} else if len(query) > 0 {
		call.Arguments, _ = json.Marshal(admin.Parameters(query), audit.JSONOptions, json.Deterministic(true)) // which takes any text
	}
	l.own, err = log.Record(call, audit.End{Outcome: wire.OutcomeOK})
	return errors.Join(err, log.Close(ctx))
}

func (l *localLog) endRead(ctx context.Context, failure error) error {
	if l.log == nil {
		return nil
	}
	end := audit.End{Outcome: wire.OutcomeOK, Reason: l.verdict}
	if failure != nil {
		end = audit.End{Outcome: wire.OutcomeError, Reason: cmp.Or(l.verdict, failure.Error())}
	}
	return errors.Join(l.log.Finish(l.own, end), l.log.Close(ctx))
}

func (l *localLog) filter(query url.Values) audit.Filter {
	f, _ := parseFilter(query) // it is checked
	f.Progress = l.progress
	return f
}

func (l *localLog) query(ctx context.Context, query url.Values, limit int) records {
	return func(yield func(*audit.Record, error) bool) {
		own := l.own.String()
		for r, err := range l.store.Records(ctx, l.filter(query)) {
			if err == nil && r.ID == own {
				continue
			} else if limit--; !yield(r, err) || limit == 0 {
				return
			}
		}
	}
}

func (l *localLog) export(ctx context.Context, query url.Values, limit int) records {
	return l.query(ctx, query, limit)
}

func (l *localLog) tail(ctx context.Context, query url.Values, latest int) records {
	return l.store.Tail(ctx, l.filter(query), latest)
}

func (l *localLog) usage(ctx context.Context, query url.Values) (audit.Usage, error) {
	shelves, err := l.Catalog(ctx, l.Config)
	if err != nil {
		return audit.Usage{}, err
	}
	var offered []audit.Tool
	for _, shelf := range shelves.Shelves() {
		offered = append(offered, admin.Offered(shelf)...)
	}
	return l.store.Usage(ctx, l.filter(query), offered)
}

func (l *localLog) verify(ctx context.Context, checkpoints []audit.Checkpoint) (audit.Verified, error) {
	if l.secrets.Current == "" {
		return audit.Verified{}, errors.New("the log cannot be verified without the secret")
	}
	v, err := l.store.Verify(ctx, l.secrets, checkpoints, l.progress)
	if err == nil {
		l.verdict = v.Verdict()
	}
	return v, err
}

type remoteLog struct {
	client   *adminClient
	progress func(float64)
}

func with(query url.Values, name string, n int) url.Values {
	query = maps.Clone(query)
	query.Set(name, strconv.Itoa(n))
	return query
}

func (l remoteLog) query(ctx context.Context, query url.Values, limit int) records {
	return func(yield func(*audit.Record, error) bool) {
		if id := query.Get("id"); id != "" {
			r := new(audit.Record)
			yield(r, l.client.call(ctx, http.MethodGet, "/audit/"+url.PathEscape(id), nil, r))
			return
		}
		for query := maps.Clone(query); ; {
			var page audit.Page
			if err := l.client.call(ctx, http.MethodGet, "/audit?"+with(query, "limit", min(cmp.Or(limit, admin.MaxLimit), admin.MaxLimit)).Encode(), nil, &page); err != nil {
				yield(nil, err)
				return
			}
			for _, r := range page.Records {
				if !yield(r, nil) || limit == 1 {
					return
				}
				limit = max(limit-1, 0)
			}
			if query.Set("cursor", page.NextCursor); page.NextCursor == "" || !yield(nil, nil) {
				return
			}
		}
	}
}

func (l remoteLog) export(ctx context.Context, query url.Values, limit int) records {
	return lines[audit.Record](ctx, l.client, http.MethodGet, "/audit/export?"+with(query, "limit", limit).Encode(), nil)
}

func (l remoteLog) tail(ctx context.Context, query url.Values, latest int) records {
	return lines[audit.Record](ctx, l.client, http.MethodGet, "/audit/tail?"+with(query, "limit", latest).Encode(), nil)
}

func (l remoteLog) usage(ctx context.Context, query url.Values) (audit.Usage, error) {
	return callSlowly[audit.Usage](ctx, l.client, http.MethodGet, "/audit/top?"+query.Encode(), nil, l.progress)
}

func (l remoteLog) verify(ctx context.Context, checkpoints []audit.Checkpoint) (audit.Verified, error) {
	var text strings.Builder
	for _, c := range checkpoints {
		text.WriteString(c.String() + "\n")
	}
	return callSlowly[audit.Verified](ctx, l.client, http.MethodPost, "/audit/verify", []byte(text.String()), l.progress)
}
