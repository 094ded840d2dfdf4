package audit

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/internal/property"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestPagesAndCountsAgreeWithAPlainFilter(t *testing.T) {
	eachDatabase(t, func(t *testing.T, open func(string) *Store) {
		s := newSample(t, open)
		all := query(s.Store, Filter{})
		property.CheckTimes(t, 100, func(t *rapid.T) {
			parameters := url.Values{}
			for _, choices := range [][]string{
				{"subject", "", "user1"}, {"email", "", "", "a@EXAMPLE.com"}, {"client", "", "", "client", "client 1.0", "client 2"}, {"outcome", "", "", "denied", "running", "refused", "running,refused,ok"},
				{"q", "", "", `nº "1`, `"order"`, "user"}, {"routine", "", "hide"}, {"order", "newest", "oldest"}, {"callId", "", "", "", "", s.ids[44].String()},
			} {
				parameters.Set(choices[0], rapid.SampledFrom(choices[1:]).Draw(t, choices[0]))
			}
			is := func(name string, values ...string) bool {
				return parameters.Get(name) == "" || slices.Contains(values, parameters.Get(name))
			}
			var want, got []string
			outcomes := map[wire.Outcome]int64{}
			for i, r := range all {
				call := r.Method == wire.CallTool
				if is("subject", r.Subject) && is("outcome", string(r.Outcome), "running,refused,ok", strings.Replace(string(r.Outcome), "denied", "refused", 1)) && is("callId", r.ID) && (is("routine") || call || r.Outcome != wire.OutcomeOK) &&
					(is("email") && is("client") && is("q") || call && is("client", "client", "client 1.0") && (is("q", `"order"`) || is("q", `nº "`+fmt.Sprint(i)[:1]))) {
					if want = append(want, r.ID); r.Outcome != wire.OutcomeRunning {
						outcomes[r.Outcome]++
					}
				}
			}
			for limit := rapid.IntRange(1, 40).Draw(t, "limit"); ; {
				page := must(s.Page(context.Background(), must(ParseFilter(parameters, "order", "cursor")), limit))
				for _, r := range page.Records {
					got = append(got, r.ID)
				}
				if parameters.Set("cursor", page.NextCursor); page.NextCursor == "" {
					break
				}
			}
			if parameters.Get("order") == "newest" {
				slices.Reverse(got)
			}
			f := must(ParseFilter(parameters, "order", "cursor"))
			f.Since, f.Until = epoch, epoch.Add(time.Hour)
			if counts := must(s.Counts(context.Background(), f, 0)); !slices.Equal(got, want) || !maps.Equal(counts.Total.Outcomes, outcomes) {
				t.Fatalf("got %v in %v, want %v in %v", got, counts.Total.Outcomes, want, outcomes)
			}
		})
		// The durations are 1 to 120 ms, evenly.
		counts := must(s.Counts(t.Context(), Filter{Since: epoch, Until: epoch.Add(20 * time.Minute), HideRoutine: true}, 5*time.Minute))
		if total := counts.Total; len(counts.Steps) != 4 || counts.Steps[0].Calls != 23 || total.P50 < 55 || total.P50 > 65 || total.P95 < 110 || total.P95 > 130 {
			t.Errorf("%d steps, the first %+v, and in all %+v", len(counts.Steps), counts.Steps[0], total)
		}
	})
}

type flakySink struct {
	fails int
	ids   []string
}

func (*flakySink) Name() string { return "flaky" }

func (s *flakySink) Deliver(_ context.Context, records []*Record) error {
	if s.fails--; s.fails >= 0 {
		return errors.New("away")
	}
	for _, r := range records {
		s.ids = append(s.ids, r.ID)
	}
	return nil
}

func TestEachRecordIsDeliveredOnceItHasEnded(t *testing.T) {
	eachDatabase(t, func(t *testing.T, open func(string) *Store) {
		s, sink := newSample(t, open), &flakySink{fails: 1}
		c := s.recordCourier(s.logs[1].shipper.id, sink)
		for i := range 3 {
			c.looked, c.pause = time.Time{}, 0
			if err := c.run(t.Context(), s.logs[1].journal.last()); (err != nil) != (i == 0) {
				t.Errorf("run %d: %v", i, err)
			}
		}
		for i, id := range s.ids {
			if delivered := slices.Contains(sink.ids, id.String()); delivered == (i == sampleSize-2) || len(sink.ids) != sampleSize-1 {
				t.Fatalf("of %d deliveries, record %d is one: %v", len(sink.ids), i, delivered)
			}
		}
	})
}

func TestCSVHoldsOnlyText(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"=", "+", "-", "@", "＝", ";", ",", " ", "\t", "\r", "\n", `"`, "\x1b[2J", "\u009b", "\u202e", "A1"})).Draw(t, "text"), "")
		var file bytes.Buffer
		w := must(NewWriter(&file, "csv"))
		check(errors.Join(w.Write(&Record{Subject: text, Client: text, Name: text, Method: text, Arguments: wire.Quote(text), Reason: text}), w.Flush()))
		if lines := strings.Split(file.String(), "\n"); len(lines) != 3 || wire.Visible(lines[1]) != lines[1] {
			t.Fatalf("%q", file.String())
		}
		for _, cell := range must(csv.NewReader(&file).ReadAll())[1] {
			for part := range strings.SplitSeq(cell, ";") {
				if start := []rune(strings.TrimLeft(part, ` "`)); len(start) > 0 && strings.ContainsRune("=+-@＝", start[0]) {
					t.Fatalf("the cell %q has a formula", cell)
				}
			}
		}
	})
}
