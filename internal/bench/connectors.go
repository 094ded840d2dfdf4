package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// connector is a built-in server, s, with the calls that are measured on it.
type connector struct {
	name string
	// prepare makes what it needs in dir, and returns its entry in the config.
	prepare func(s *stage, dir string) (string, error)
	calls   []connectorCall
}

type connectorCall struct {
	name, tool string
	arguments  string
	expected   string // in the result
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // it is valid
	return string(quoted)
}

func measureConnectors(binary, dir string, only *regexp.Regexp, length time.Duration, profiles string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "CONNECTOR\tCALL\tMEDIAN ms\tCPU ms\tRESULT BYTES\tPEAK MiB\tWORKERS MiB")
	for i, c := range connectors {
		if only.MatchString(c.name) {
			fmt.Fprintln(os.Stderr, "measuring:", c.name)
			if err := c.measure(table, binary, filepath.Join(dir, strconv.Itoa(i)), length, profiles); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return nil
}

func (c connector) measure(table *tabwriter.Writer, binary, dir string, length time.Duration, profiles string) error {
	s := &stage{binary: binary, config: filepath.Join(dir, "gateway.yaml")}
	defer s.close()
	if err := os.MkdirAll(filepath.Join(dir, "input"), 0o700); err != nil {
		return err
	}
	entry, err := c.prepare(s, filepath.Join(dir, "input"))
	config := fmt.Sprintf("listen: 127.0.0.1:0\ndataDir: data\nsecret: %s\nroles: {user: {allow: [{servers: ['*']}], deny: [{servers: ['*'], tools: ['drop_*']}]}}\nmcpServers: {s: {%s}}", rand.Text()+rand.Text(), entry)
	if err = errors.Join(err, os.WriteFile(s.config, []byte(config), 0o600)); err != nil {
		return err
	}
	tokens, err := s.users()
	if err != nil {
		return err
	}
	args := []string{"serve", "-c", s.config}
	if profiles != "" {
		args = append(args, "--cpu-profile", filepath.Join(profiles, regexp.MustCompile(`\W+`).ReplaceAllString(c.name, "-")+".pprof"))
	}
	began := time.Now()
	gateway, err := s.start(context.Background(), binary, args...)
	if err != nil {
		return err
	}
	defer gateway.stop()
	client, err := target{processes: processes{gateway}, tokens: tokens}.dial(modern)
	if err != nil {
		return err
	}
	defer client.close()
	for client.expect(client.request("tools/list", `"cursor":""`, ""), `"tools":[]`, 0) != nil {
		if time.Sleep(10 * time.Millisecond); time.Since(began) > 2*time.Minute {
			return errors.New("it lists no tool")
		}
	}
	row := func(call string, ms, cpu float64) {
		fmt.Fprintf(table, "%s\t%s\t%.2f\t%.2f\t%d\t%d\t%d\n", c.name, call, ms, cpu, client.body.Len(), client.mib("VmHWM"), gateway.children().mib("VmHWM"))
	}
	row("from the start to the first list", time.Since(began).Seconds()*1000, gateway.cpuWithChildren().Seconds()*1000)
	for _, call := range c.calls {
		call.arguments = strings.Replace(call.arguments, siteMark, s.siteURL, 1)
		ms, cpu, err := call.measure(client, length)
		if row(call.name, ms, cpu); err != nil {
			return fmt.Errorf("%s: %w", call.name, err)
		}
	}
	return nil
}

// measure makes one call after another, and returns their median time and mean CPU time in milliseconds.
func (call connectorCall) measure(c *client, length time.Duration) (ms, cpu float64, _ error) {
	var times []float64
	var before time.Duration
	c.tool = "s__" + call.tool
	for i, end := -1, (time.Time{}); i < 5 || time.Now().Before(end); i++ { // the first warms up
		began := time.Now()
		err := c.expect(c.request("tools/call", `"name":"`+c.tool+`","arguments":`+call.arguments, ""), `"isError":true`, 0)
		if times = append(times, time.Since(began).Seconds()*1000); err != nil || !strings.Contains(c.body.String(), call.expected) {
			return 0, 0, cmp.Or(err, fmt.Errorf("expected %q in %.300s", call.expected, c.body.Bytes()))
		} else if i < 0 {
			_, _ = c.settledCPU() // for its wait
			times, before, end = nil, c.processes[0].cpuWithChildren(), time.Now().Add(length)
		}
	}
	_, err := c.settledCPU()
	return median(times), (c.processes[0].cpuWithChildren() - before).Seconds() * 1000 / float64(len(times)), err
}

func (p *process) children() (all processes) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.cmd.Process.Pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(field)
			all = append(all, &process{cmd: &exec.Cmd{Process: &os.Process{Pid: pid}}})
		}
	}
	return all
}

func (p *process) cpuWithChildren() time.Duration {
	sum, _ := append(p.children(), p).cpu() // of those that are still there
	return sum
}

// stop lets it write its profile, and end its workers.
func (p *process) stop() {
	_ = p.cmd.Process.Signal(os.Interrupt)
	_ = p.cmd.Wait()
}
