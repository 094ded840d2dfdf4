package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// MaxLimit is how many records one page can have.
const MaxLimit = 1000

const usualLimit = 100

// reading is a request for records.
type reading struct {
	audit.Filter
	action   gateway.Action
	payloads bool
}

// reading reads the filter. A search would tell what payloads hold, and so needs their permission.
func (c *call) reading(others ...string) (r reading, err error) {
	r.action = gateway.Action{Needs: readRecords, Routine: c.query.Get("q") == ""}
	if r.payloads = c.may(config.ReadPayloads) || c.query.Get("q") != ""; r.payloads {
		r.action.Needs = []config.Permission{config.ReadRecords, config.ReadPayloads}
	}
	if c.gateway.Permit(c.req.Caller, r.action.Needs...) == nil { // or else the action is refused, and its record has the query
		r.Filter, err = audit.ParseFilter(c.query, others...)
		c.flush()
	}
	return r, err
}

// flush has the database get all that this replica has recorded. It comes before the read's own record, which can then be shipped whole.
func (c *call) flush() { c.gateway.Log().Flush(c.r.Context()) }

func (a *api) store() *audit.Store { return a.Gateway.Log().Store() }

func (r *reading) fit(record *audit.Record) *audit.Record {
	if !r.payloads {
		record.Withhold()
	}
	return record
}

func (c *call) number(name string, usual, least, most int) (int, error) {
	n, err := strconv.Atoi(cmp.Or(c.query.Get(name), strconv.Itoa(usual)))
	if err != nil || n < least || n > most {
		return 0, invalid("%q must be a number from %d to %d", name, least, most)
	}
	return n, nil
}

// before keeps a read from finding its own record, and all that comes while it runs.
func (c *call) before(f audit.Filter) audit.Filter {
	if began := c.req.Began.Truncate(time.Microsecond); f.Until.IsZero() || f.Until.After(began) {
		f.Until = began
	}
	return f
}

func (a *api) query(c *call) error {
	r, err := c.reading("limit", "cursor", "order")
	limit, badLimit := c.number("limit", usualLimit, 1, MaxLimit)
	if err = cmp.Or(err, badLimit); err != nil {
		return err
	}
	r.NewestFirst = c.query.Get("order") != "oldest"
	return answer(c, r.action, func(ctx context.Context) (audit.Page, error) {
		page, err := a.store().Page(ctx, c.before(r.Filter), limit)
		for _, record := range page.Records {
			r.fit(record)
		}
		return page, err
	})
}

func (a *api) record(c *call) error {
	r, err := c.reading()
	if err != nil {
		return err
	}
	r.action.Name = chi.URLParam(c.r, "id")
	return answer(c, r.action, func(ctx context.Context) (*audit.Record, error) {
		page, err := a.store().Page(ctx, audit.Filter{ID: r.action.Name}, 1)
		if err != nil || r.action.Name == "" || len(page.Records) == 0 {
			return nil, cmp.Or(err, notFound("there is no such audit record"))
		}
		return r.fit(page.Records[0]), nil
	})
}

func (a *api) counts(c *call) error {
	r, err := c.reading("step")
	if err != nil {
		return err
	}
	var step config.Span
	if text := c.query.Get("step"); text != "" {
		if err := step.UnmarshalText([]byte(text)); err != nil {
			return invalid(`"step" must be %v`, err)
		}
	}
	return answer(c, r.action, func(ctx context.Context) (audit.Counts, error) {
		return a.store().Counts(ctx, r.Filter, time.Duration(step))
	})
}

func (a *api) export(c *call) error {
	r, err := c.reading("format", "order", "limit", "id")
	limit, badLimit := c.number("limit", 0, 0, 1<<31-1)
	format := cmp.Or(c.query.Get("format"), "jsonl")
	out := &stream{call: c, contentType: map[string]string{"jsonl": TypeLines, "csv": "text/csv; charset=utf-8"}[format], file: true}
	records, badFormat := audit.NewWriter(out, format)
	if err = cmp.Or(err, badLimit, badFormat); err != nil {
		return err
	}
	r.action.Routine = false
	return c.act(r.action, func(ctx context.Context) error {
		release, err := hold(a.scans, scans)
		if err != nil {
			return err
		}
		defer release()
		out.name = "audit-" + c.req.Began.UTC().Format("2006-01-02-150405") + "." + format
		r.Progress = func(float64) {
			if time.Since(out.written) > wire.KeepAlive && time.Since(c.req.Began) > wire.KeepAlive {
				_ = records.Flush()            // the next write fails too
				_, _ = out.Write([]byte("\n")) // which readers of both formats skip
			}
		}
		for record, err := range a.store().Records(ctx, c.before(r.Filter)) {
			if err == nil {
				err = records.Write(r.fit(record))
			}
			if err != nil {
				return err
			} else if limit--; limit == 0 {
				break
			}
		}
		if err := records.Flush(); err != nil {
			return err
		}
		_, err = out.Write(nil) // for its headers, if it is empty
		return err
	})
}

func (a *api) tail(c *call) error {
	r, err := c.reading("limit")
	latest, badLimit := c.number("limit", 0, 0, MaxLimit)
	if err = cmp.Or(err, badLimit); err != nil {
		return err
	} else if !r.Since.IsZero() || !r.Until.IsZero() {
		return invalid("a tail has no since or until: limit says how many records it starts with")
	}
	out := &stream{call: c, contentType: TypeLines}
	records, _ := audit.NewWriter(out, "jsonl")
	return c.act(r.action, func(ctx context.Context) error {
		release, err := hold(a.tails, "tails")
		if err != nil {
			return err
		}
		defer release()
		ctx, end := context.WithCancelCause(ctx)
		defer end(nil)
		defer context.AfterFunc(a.Open, func() { end(wire.Errorf(wire.CodeUnavailable, "the gateway is shutting down")) })()
		checked := time.Now()
		for record, err := range a.store().Tail(ctx, r.Filter, latest) {
			if err == nil && time.Since(checked) > time.Second {
				checked, err = time.Now(), a.stillSignedIn(c)
			}
			switch {
			case err != nil:
				return err
			case record != nil:
				_ = records.Write(r.fit(record)) // a client that has gone ends the context
			case records.Flush() == nil && time.Since(out.written) > wire.KeepAlive:
				_, _ = out.Write([]byte("\n"))
			}
		}
		if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
			return cause
		}
		return nil
	})
}

func (a *api) top(c *call) error {
	r, err := c.reading()
	if err != nil {
		return err
	}
	return answerSlowly(a, c, r.action, func(ctx context.Context, progress func(float64)) (audit.Usage, error) {
		var offered []audit.Tool
		for _, s := range a.Gateway.Report().Servers {
			offered = append(offered, Offered(s.Shelf)...)
		}
		r.Progress = progress
		return a.store().Usage(ctx, r.Filter, offered)
	})
}

// Offered returns the tools of a server.
func Offered(shelf *catalog.Shelf) (tools []audit.Tool) {
	for _, tool := range shelf.Items[wire.Tool] {
		tools = append(tools, audit.Tool{Server: shelf.Server.Key, Name: tool.Name})
	}
	return tools
}

func (a *api) verify(c *call) error {
	if err := a.Gateway.Permit(c.req.Caller, readRecords...); err != nil {
		return err
	}
	c.flush()
	var found audit.Verified
	action := gateway.Action{Needs: readRecords, Finding: func() (string, bool) { return found.Verdict(), len(found.Faults) > 0 }}
	return answerSlowly(a, c, action, func(ctx context.Context, progress func(float64)) (none audit.Verified, _ error) {
		text, err := c.readBody(64 << 20)
		checkpoints, _ := audit.ReadCheckpoints(bytes.NewReader(text)) // which cannot fail on that
		if err != nil {
			return none, err
		} else if len(checkpoints) == 0 && len(bytes.TrimSpace(text)) > 0 && string(text) != "{}" {
			return none, invalid(`there is no checkpoint in that: they are the lines "audit checkpoint" on the stderr of gateway serve`)
		}
		if found, err = a.Gateway.Log().Verify(ctx, checkpoints, progress); len(found.Faults) > 0 {
			slog.Error("the audit log is not as it was written", "fault", found.Faults[0].Message)
		}
		return found, err
	})
}
