package audit

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Records yields the records that f selects, in the order of their times. Without a search for
// text, the work depends on how many are taken, not on how many the log has.
func (s *Store) Records(ctx context.Context, f Filter) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		if err := s.scan(ctx, &f, func(_ posting, r *Record) bool { return r == nil || yield(r, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

// Page is some of the records that a filter selects.
type Page struct {
	Records []*Record `json:"records"`
	// NextCursor is empty once there can be no more.
	NextCursor string `json:"nextCursor"`
	// SearchedTo is set if the page is short for lack of time: all up to there was looked at.
	SearchedTo time.Time `json:"searchedTo,omitzero"`
}

// searchTime is how long one answer may look for records. It is within the patience of common proxies.
const searchTime = 10 * time.Second

// Page returns up to limit records. Those that come meanwhile do not shift the pages that follow.
func (s *Store) Page(ctx context.Context, f Filter, limit int) (page Page, err error) {
	const largest = 16 << 20
	var last posting
	began, size := time.Now(), 0
	err = s.scan(ctx, &f, func(p posting, r *Record) bool {
		full := len(page.Records) == limit || size > largest
		if late := last.Seq != 0 && time.Since(began) > searchTime; full || late {
			if page.NextCursor = last.cursor(); !full {
				page.SearchedTo = time.UnixMicro(last.time).UTC()
			}
			return false
		}
		if last = p; r != nil {
			page.Records, size = append(page.Records, r), size+len(r.Arguments)+len(r.Result)
		}
		return true
	})
	return page, err
}

// scan gives visit each posting that may be selected, and its record if it is.
func (s *Store) scan(ctx context.Context, f *Filter, visit func(posting, *Record) bool) error {
	reader, m := &reader{db: s.db, descending: f.NewestFirst}, f.matcher()
	pages, err := s.plan(ctx, m, reader)
	if err != nil {
		return s.explain(err)
	}
	n := 0
	for p, err := range pages.all(ctx) {
		var r *Record
		if err == nil && f.after != nil && pages[0].order(p, *f.after) <= 0 {
			continue
		} else if err == nil {
			r, err = reader.record(ctx, p, m)
		}
		if errors.Is(err, errMissing) || errors.Is(err, errDamaged) {
			if horizon, _ := horizonOf(ctx, s.db); p.time < horizon {
				continue // retention has just taken it
			}
			r, err = unreadable(p, err), nil
		}
		if err != nil {
			return s.explain(err)
		} else if !visit(p, r) {
			break
		}
		if n++; n%4096 == 0 && f.Progress != nil {
			f.Progress(pages[0].share(p.time))
		}
	}
	return nil
}

// unreadable stands in for a record, so that its loss shows and does not keep anyone from the rest.
func unreadable(p posting, why error) *Record {
	return &Record{ID: p.String(), Time: pastTime(p.time), CallID: p.String(), Unreadable: true,
		Outcome: wire.OutcomeUnknown, Reason: "this record cannot be read, so verify the log: " + why.Error()}
}

// plan returns the postings of the filter's rarest term. Each record is then checked for the others.
func (s *Store) plan(ctx context.Context, m *matcher, reader *reader) (best union, _ error) {
	within, err := s.spanOf(ctx, m.Filter)
	if err != nil {
		return nil, err
	}
	candidates := m.wanted
	if m.ID != "" {
		p, err := s.locate(ctx, reader, m.ID, within)
		if p == nil && err == nil {
			err = wire.Errorf(wire.CodeResourceNotFound, "there is no audit record %+.60q", m.ID)
		}
		if err != nil {
			return nil, err
		}
		return union{{span: within, ended: true, waiting: []posting{*p}}}, nil
	} else if candidates == nil {
		candidates = [][]term{{{}}}
	}
	for _, set := range candidates {
		var all union
		for _, t := range set {
			pages, err := s.openPages(ctx, t.key(), within)
			if err == nil && t.field == FieldCall { // the first record of a call is not listed under it
				var first *posting
				if first, err = s.locate(ctx, reader, t.value, within); first != nil {
					pages.waiting = append(pages.waiting, *first)
				}
			}
			if all = append(all, pages); err != nil {
				return nil, err
			}
		}
		if t := set[0]; best == nil || all.estimate() < best.estimate() {
			best, reader.readAhead = all, t == term{} || t == activity || t == term{FieldMethod, wire.CallTool}
		}
	}
	return best, nil
}

func (s *Store) spanOf(ctx context.Context, f *Filter) (span, error) {
	horizon, err := horizonOf(ctx, s.db)
	within := span{since: horizon, until: endOfTime, descending: f.NewestFirst}
	if !f.Since.IsZero() {
		within.since = max(within.since, f.Since.UnixMicro())
	}
	if !f.Until.IsZero() {
		within.until = f.Until.UnixMicro()
	}
	if f.after != nil && f.NewestFirst {
		within.until = min(within.until, f.after.time+1)
	} else if f.after != nil {
		within.since = max(within.since, f.after.time)
	}
	return within, err
}

// locate returns the posting of a record, or nil if there is none within a span.
func (s *Store) locate(ctx context.Context, reader *reader, text string, within span) (*posting, error) {
	// Its entry gives its time, and the index then its outcome.
	id := parseID(text)
	first, err := reader.entry(ctx, id)
	if errors.Is(err, sql.ErrNoRows) || err == nil && (first.Call == nil || first.Call.Time.UnixMicro() < within.since) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	began := first.Call.Time.UnixMicro()
	pages, err := s.openPages(ctx, term{}.key(), span{since: began, until: began + 1})
	if err != nil {
		return nil, err
	}
	for p, err := range pages.all(ctx) {
		if err != nil || p.ID == id {
			return &p, err
		}
	}
	return nil, nil
}
