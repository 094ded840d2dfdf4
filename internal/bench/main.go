// Command bench measures the CPU time that the gateway spends on an operation, beside
// that of a plain reverse proxy. docs/performance.md has the method. It needs Linux.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

const gatewayPackage = "github.com/mcpgateway/mcp-gateway/cmd/gateway"

// workload is one row of the table.
type workload struct {
	name         string
	client       string // its revision
	server       string // a key of the gateway's config
	transport    string // the client's, unless that is Streamable HTTP
	clients      int
	bytes, steps int
	argument     int     // bytes, of one that the server ignores
	reach        float64 // the goal, in floors
	list         bool
	reconnect    bool
	company      bool   // with the users, roles and limit of [stage.company]
	signedIn     bool   // those users sign in, and each reaches the server with an account of their own
	cached       bool   // the same call each time, with the cache on
	sampled      string // the share of calls that are traced, if tracing is on
	replicas     bool   // three, with Redis and PostgreSQL
}

var workloads = append([]workload{
	{name: "small call, legacy", client: legacy, server: "legacy", clients: 32, reach: 1.3},
	{name: "small call, modern", client: modern, server: "modern", clients: 32, reach: 1.3},
	{name: "small call, legacy client to modern server", client: legacy, server: "modern", clients: 32, reach: 1.3},
	{name: "small call, modern client to legacy server", client: modern, server: "legacy", clients: 32, reach: 1.3},
	{name: "small call, stdio server", client: legacy, server: "stdio", clients: 32, reach: 1.3},
	{name: "1 MB result", client: legacy, server: "legacy", clients: 4, bytes: 1_000_000, reach: 2.5},
	{name: "list 1,000 tools", client: legacy, server: "legacy", clients: 4, list: true, reach: 0.5},
	{name: "10 progress events", client: legacy, server: "legacy", clients: 8, steps: 10, reach: 2.5},
	{name: "open, call, close (shared)", client: legacy, server: "shared", clients: 8, reconnect: true, reach: 1.2},
	{name: "wide: 1 MB argument", client: legacy, server: "legacy", clients: 4, argument: 1_000_000},
	{name: "wide: 10 MB argument", client: legacy, server: "legacy", clients: 4, argument: 10_000_000},
	{name: "wide: 10 MB result", client: legacy, server: "legacy", clients: 4, bytes: 10_000_000},
	{name: "wide: 25 MB result", client: legacy, server: "legacy", clients: 4, bytes: 25_000_000},
	{name: "wide: 100 progress events", client: legacy, server: "legacy", clients: 8, steps: 100},
	{name: "wide: small call, 320 clients", client: legacy, server: "legacy", clients: 320},
	{name: "small call, all traced", client: legacy, server: "legacy", clients: 32, sampled: "1"},
	{name: "small call, one in 100 traced", client: legacy, server: "legacy", clients: 32, sampled: "0.01"},
	{name: "cache hit", client: legacy, server: "legacy", clients: 32, cached: true},
	{name: "cache hit, 1 MB", client: legacy, server: "legacy", clients: 4, bytes: 1_000_000, cached: true},
	{name: "company: small call, legacy", client: legacy, server: "legacy", clients: 32, company: true},
	{name: "company: small call, modern", client: modern, server: "modern", clients: 32, company: true},
	{name: "company: list 1,000 tools", client: legacy, server: "legacy", clients: 4, list: true, company: true},
	{name: "signed in: small call, legacy", client: legacy, server: "legacy", clients: 32, company: true, signedIn: true},
	{name: "signed in: small call, modern", client: modern, server: "modern", clients: 32, company: true, signedIn: true},
	{name: "signed in: list 1,000 tools", client: legacy, server: "legacy", clients: 4, list: true, company: true, signedIn: true},
	{name: "replicas: signed in: small call, modern", client: modern, server: "modern", clients: 32, company: true, signedIn: true, replicas: true},
	{name: "replicas: company: small call, modern", client: modern, server: "modern", clients: 32, company: true, replicas: true},
	{name: "replicas: small call, legacy", client: legacy, server: "legacy", clients: 32, replicas: true},
	{name: "replicas: small call, modern", client: modern, server: "modern", clients: 32, replicas: true},
	{name: "replicas: small call, stdio server", client: legacy, server: "stdio", clients: 32, replicas: true},
	{name: "replicas: 1 MB result", client: legacy, server: "legacy", clients: 4, bytes: 1_000_000, replicas: true},
	{name: "replicas: 1 MB result, stdio server", client: legacy, server: "stdio", clients: 4, bytes: 1_000_000, replicas: true},
	{name: "replicas: 10 progress events", client: legacy, server: "legacy", clients: 8, steps: 10, replicas: true},
	{name: "replicas: open, call, close (shared)", client: legacy, server: "shared", clients: 8, reconnect: true, replicas: true},
}, transportWorkloads()...)

// compared reports whether it has another transport than Streamable HTTP, with which it is then compared.
func (w workload) compared() bool {
	return w.transport != "" || w.server == "sse" || w.server == "websocket"
}

// transportWorkloads returns a few of the others for each such transport.
func transportWorkloads() (all []workload) {
	for _, w := range []workload{
		{name: "small call", clients: 32}, {name: "1 MB result", clients: 4, bytes: 1_000_000}, {name: "10 progress events", clients: 8, steps: 10},
		{name: "list 1,000 tools", clients: 4, list: true}, {name: "replicas, small call", clients: 32, replicas: true},
	} {
		w.client = legacy
		for _, transport := range []string{"sse", "ws", "poll", "stdio", "openai"} {
			if one := w; transport == "openai" && w.steps == 0 || transport != "openai" && !w.list {
				one.name, one.server, one.transport = "transport: "+w.name+", "+transport+" client", "legacy", transport
				all = append(all, one)
			}
		}
		for _, server := range []string{"sse", "websocket"} {
			if one := w; !w.list {
				one.name, one.server = "transport: "+w.name+", "+server+" server", server
				all = append(all, one)
			}
		}
	}
	return all
}

func main() {
	if len(os.Args) == 3 && parts[os.Args[1]] != nil {
		fail(parts[os.Args[1]](os.Args[2]))
		return
	}
	binary := flag.String("gateway", "", "the binary to measure, or several with commas, which take turns; by default it is built")
	only := flag.String("run", "", "measure only the workloads that match this pattern")
	rounds := flag.Int("rounds", 5, "measurements of each side, of which the median counts")
	length := flag.Duration("d", 1500*time.Millisecond, "the length of one")
	profile := flag.String("profile", "", "measure nothing, and write a CPU profile of the workloads to this file")
	var log auditLog
	flag.StringVar(&log.dir, "audit", "", "measure a large audit log instead, and keep it in this folder")
	flag.IntVar(&log.records, "records", 5_000_000, "how many records that has")
	flag.StringVar(&log.databaseURL, "database", "", "the URL of a PostgreSQL database for it, which is empty the first time")
	search := flag.String("search", "", "measure tool search instead, on the labelled data in this folder")
	builtins := flag.Bool("connectors", false, "measure the built-in servers instead; -profile then names a folder for a profile of each")
	flag.Parse()
	pattern, err := regexp.Compile(*only)
	fail(err)
	if *profile != "" && !*builtins {
		fail(writeProfile(*profile, pattern, *length))
		return
	}
	fail(withBinary(*binary, func(binary, dir string) error {
		switch {
		case log.dir != "":
			return log.measure(binary)
		case *search != "":
			return measureSearch(binary, *search, dir, pattern)
		case *builtins:
			return measureConnectors(binary, dir, pattern, *length, *profile)
		}
		return measureWorkloads(binary, dir, pattern, max(*rounds, 1), *length)
	}))
}

func fail(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// withBinary builds one unless it is given, and has a folder for measure.
func withBinary(binary string, measure func(binary, dir string) error) error {
	dir, err := os.MkdirTemp("", "gateway-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if binary == "" {
		binary = filepath.Join(dir, "gateway")
		if _, err := output("go", "build", "-o", binary, gatewayPackage); err != nil {
			return err
		}
	}
	return measure(binary, dir)
}

func measureWorkloads(binary, dir string, only *regexp.Regexp, rounds int, length time.Duration) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORKLOAD\tFLOOR µs\tGATEWAY µs\tFLOORS\tREACH\tPEAK MiB\tFLOORS OF ONE PROXY\tREDIS COMMANDS\tBY STREAMABLE HTTP\tBRIDGE µs")
	for i, w := range workloads {
		if only.MatchString(w.name) {
			fmt.Fprintln(os.Stderr, "measuring:", w.name)
			rows, err := w.compare(strings.Split(binary, ","), filepath.Join(dir, strconv.Itoa(i)), rounds, length)
			if err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
			fmt.Fprint(table, rows)
		}
	}
	if only.MatchString(oneClient) {
		for i, one := range strings.Split(binary, ",") {
			row, err := addedLatency(one, filepath.Join(dir, fmt.Sprint("latency", i)), rounds, length)
			if err != nil {
				return fmt.Errorf("%s: %w", oneClient, err)
			}
			fmt.Fprint(table, row)
		}
	}
	if only.MatchString("open streams") {
		fmt.Fprintf(table, "\n%d STREAMS ON REPLICAS\tMiB BEFORE\tPEAK\tAFTER\tGOROUTINES AFTER\tREDIS CONNECTIONS\n", streamUsers*sessionsEach)
		for _, replicas := range []int{1, 3} {
			row, err := holdStreams(binary, filepath.Join(dir, fmt.Sprint("streams", replicas)), replicas)
			if err != nil {
				return fmt.Errorf("open streams: %w", err)
			}
			fmt.Fprintln(table, row)
		}
	}
	return table.Flush()
}

// compare starts a fresh set of processes for each binary, and measures floors and gateways by turns.
func (w workload) compare(binaries []string, dir string, rounds int, length time.Duration) (rows string, _ error) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var trials []*trial
	for i, binary := range binaries {
		s, err := newStage(ctx, binary, fmt.Sprint(dir, "-", i), w)
		defer s.close()
		if err != nil {
			return "", err
		}
		tokens, err := s.users()
		if err != nil {
			return "", err
		}
		// The floor cannot translate, so it carries the client's own generation.
		t := &trial{stage: s, sides: []target{{processes: s.floors, tool: "echo", tokens: tokens}, {processes: s.gateways, tool: "up__echo", tokens: tokens, transport: w.transport}}}
		if trials = append(trials, t); w.compared() {
			t.sides = append(t.sides, target{processes: s.gateways, tool: cmp.Or(s.plainTool, "up__echo"), tokens: tokens})
		} else if w.replicas {
			t.sides = append(t.sides, target{processes: s.floors[:1], tool: "echo", tokens: tokens})
		}
	}
	for range rounds {
		for _, t := range trials {
			for i, side := range t.sides {
				got, err := w.measure(t.stage, side, length)
				if err != nil {
					return "", err
				}
				t.costs[i], t.commands[i], t.bridges[i] = append(t.costs[i], got.cpu), append(t.commands[i], got.commands), append(t.bridges[i], got.bridges)
			}
		}
	}
	for _, t := range trials {
		rows += t.row(w) + "\n"
	}
	return rows, nil
}

// trial is the measurements of one binary. Its sides are the floor, the gateway, and the
// gateway over Streamable HTTP if it is compared with that, or else with replicas one proxy.
type trial struct {
	stage                    *stage
	sides                    []target
	costs, commands, bridges [3][]float64
}

func (t *trial) row(w workload) string {
	fmt.Fprintf(os.Stderr, "  µs in each round: floor %.0f, gateway %.0f\n", t.costs[0], t.costs[1])
	floor, gateway := median(t.costs[0]), median(t.costs[1])
	reach := "-"
	if w.reach > 0 {
		reach = fmt.Sprint(w.reach)
	}
	row := fmt.Sprintf("%s\t%.0f\t%.0f\t%.2f\t%s\t%d\t", w.name, floor, gateway, gateway/floor, reach, t.stage.gateways.mib("VmHWM"))
	more := []string{"-", "-", "-", "-"}
	if w.compared() {
		more[2] = fmt.Sprintf("%.2f", gateway/median(t.costs[2]))
	} else if w.replicas {
		more[0] = fmt.Sprintf("%.2f", gateway/median(t.costs[2]))
	}
	if w.replicas {
		more[1] = fmt.Sprintf("%.3f", median(t.commands[1]))
	}
	if w.transport == "stdio" {
		more[3] = fmt.Sprintf("%.0f", median(t.bridges[1]))
	}
	return row + strings.Join(more, "\t")
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
