package main

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// auditLog is a large log, which is measured through the gateway's API and its commands.
type auditLog struct {
	records     int
	dir         string // which keeps it for the next run
	databaseURL string // empty for SQLite
}

const (
	logSecret = "the secret of a benchmark's audit log"
	// logPace is the time between two records.
	logPace = 20 * time.Millisecond
)

var logStart = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

// fill writes the records of 1,000 users and 2,000 tools at random, so that no two which a query finds are likely to be stored together.
func (l auditLog) fill(ctx context.Context, db *database.DB) error {
	log, err := audit.Open(audit.NewStore(db), audit.Options{Audit: config.Defaults().Audit, DataDir: l.dir, Secrets: seal.Secrets{Current: logSecret}, Replica: "bench"})
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := 0; i < l.records && err == nil; i++ {
		user, tool := random.IntN(1000), random.IntN(2000)
		call := audit.Call{
			Time: logStart.Add(time.Duration(i) * logPace), Issuer: "https://login.example.com/", Subject: fmt.Sprint("user", user), Email: fmt.Sprintf("user%d@example.com", user),
			Roles: []string{"developer"}, CredentialID: fmt.Sprintf("%x-%x", user*7919, i/180_000), Client: fmt.Sprintf("client%d 1.%d", user%5, user%3), Protocol: legacy,
			Address: fmt.Sprintf("10.0.%d.%d", user/250, user%250), Session: fmt.Sprintf("%08x%08x", user, i/500_000), Method: wire.CallTool,
			Server: fmt.Sprint("server", tool%50), Name: fmt.Sprint("tool", tool), Rule: "allowed by roles.developer.allow[0]",
			Arguments: fmt.Appendf(nil, `{"query":"order %d","limit":%d}`, random.Int(), tool%40),
		}
		end := audit.End{Outcome: wire.OutcomeOK, DurationMs: float64(int(random.ExpFloat64()*80_000)) / 1000, ResultBytes: 512 + tool,
			ResultDigest: fmt.Sprintf("sha256:%016x%016x%016x%016x", random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64())}
		if i%10 == 0 {
			call.TraceID = fmt.Sprintf("%032x", i/50+1)
		}
		if random.IntN(10_000) == 0 {
			end.Outcome = wire.OutcomeTimeout
		}
		var id audit.ID
		if id, err = log.Begin(call); err == nil {
			err = log.Finish(id, end)
		}
	}
	return errors.Join(err, log.Close(ctx))
}

// prepare fills the log unless that is done, and returns its size in bytes.
func (l auditLog) prepare(ctx context.Context) (size int64, _ error) {
	db, err := database.Open(l.databaseURL, l.dir)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	if exists, err := db.Exists(ctx); err != nil {
		return 0, err
	} else if !exists {
		fmt.Fprintln(os.Stderr, "writing", l.records, "records")
		if err := l.fill(ctx, db); err != nil {
			return 0, err
		}
	}
	query := `SELECT pg_database_size(current_database())`
	if db.Local() {
		query = `SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`
	}
	err = db.QueryRowContext(ctx, query).Scan(&size)
	return size, err
}

func (l auditLog) measure(binary string) error {
	ctx := context.Background()
	size, err := l.prepare(ctx)
	s := &stage{binary: binary, config: filepath.Join(l.dir, "gateway.yaml")}
	defer s.close()
	if err == nil {
		err = os.WriteFile(s.config, fmt.Appendf(nil, "listen: 127.0.0.1:0\ndataDir: .\nsecret: %s\ndatabaseUrl: %q\n", logSecret, l.databaseURL), 0o600)
	}
	if err != nil {
		return err
	}
	token, err := output(binary, "token", "-c", s.config, "--subject", "bench", "--role", "auditor")
	gateway, failed := s.start(ctx, binary, "serve", "-c", s.config)
	if err = errors.Join(err, failed); err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintf(table, "bytes for each record\t%d\n\nREQUEST\tRECORDS\tMEDIAN ms\tSLOWEST ms\n", size/int64(l.records))
	api := apiClient{"http://" + gateway.address + "/admin/api/audit", strings.TrimSpace(token)}
	if err := l.measureQueries(table, api); err != nil {
		return err
	}
	fmt.Fprintln(table, "\nCOMMAND\tSECONDS\tPEAK MiB")
	for _, command := range []string{"query --search nowhere", "export", "export --format csv", "top", "verify"} {
		fmt.Fprintln(os.Stderr, "measuring:", command)
		began := time.Now()
		peak, err := runWatched(exec.CommandContext(ctx, binary, append([]string{"audit", "-c", s.config}, strings.Fields(command)...)...))
		if err != nil {
			return fmt.Errorf("%s: %w", command, err)
		}
		fmt.Fprintf(table, "%s\t%.1f\t%d\n", command, time.Since(began).Seconds(), peak)
	}
	return nil
}

func (l auditLog) measureQueries(table io.Writer, api apiClient) error {
	at := func(share float64) string {
		return logStart.Add(time.Duration(share*float64(l.records)) * logPace).Format(time.RFC3339)
	}
	// # is another number each time.
	for _, query := range []string{
		"?subject=user#", "?email=user#@example.com", "?session=000000#00000000", "?address=10.0.1.#", "?client=client1", "?server=server#", "?name=tool#",
		"?method=tools/call", "?outcome=ok", "?outcome=timeout", "?traceId=" + strings.Repeat("0", 30) + "#", "?routine=hide", "?until=" + at(0.5),
		"?subject=user#&since=" + at(0.3) + "&until=" + at(0.6), "?subject=user#&cursor=DEEP", "?outcome=ok&cursor=DEEP", "?server=server#&outcome=timeout",
		"?subject=user#&q=order+1", "/counts?since=" + at(0) + "&until=" + at(1),
	} {
		var times []float64
		var found audit.Page
		for n := 10; n < 31; n++ {
			path := strings.ReplaceAll(query, "#", fmt.Sprint(n))
			if filter, deep := strings.CutSuffix(path, "&cursor=DEEP"); deep {
				before, _, err := api.get(filter + "&limit=1&until=" + at(0.2))
				if path = filter + "&cursor=" + before.NextCursor; err != nil {
					return err
				}
			}
			page, took, err := api.get(path)
			if found, times = page, append(times, took.Seconds()*1000); err != nil {
				return err
			}
		}
		fmt.Fprintf(table, "%s\t%d\t%.1f\t%.1f\n", query, len(found.Records), median(times), slices.Max(times))
	}
	return nil
}

// runWatched returns a command's peak of memory in MiB. What the kernel reports at its end would include this process's.
func runWatched(cmd *exec.Cmd) (peak int, _ error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			return peak, err
		case <-time.After(20 * time.Millisecond):
			peak = max(peak, processes{{cmd: cmd}}.mib("VmHWM"))
		}
	}
}

type apiClient struct{ url, token string }

func (c apiClient) get(path string) (page audit.Page, took time.Duration, _ error) {
	req, err := http.NewRequestWithContext(context.Background(), http.MethodGet, c.url+path, nil)
	if err != nil {
		return page, 0, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	began := time.Now()
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return page, 0, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if took = time.Since(began); err != nil || resp.StatusCode != http.StatusOK {
		return page, 0, errors.Join(err, fmt.Errorf("%s: %s", path, body))
	}
	return page, took, json.Unmarshal(body, &page)
}
