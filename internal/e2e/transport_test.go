package e2e

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// serveNode runs a program that is told a port in place of PORT, and in the variable of that name. It returns its address.
func serveNode(t testing.TB, program string, args ...string) string {
	t.Helper()
	address := backing.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	cmd := exec.Command(npmProgram(t, program))
	for _, arg := range args {
		cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, "PORT", port))
	}
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), "PORT="+port), &syscall.SysProcAttr{Setpgid: true}
	must(cmd.StdinPipe()) // supergateway ends with its input
	equal(t, "starting "+program, cmd.Start(), nil)
	t.Cleanup(func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() })
	awaitListening(t, address)
	return address
}

// everyUpstream returns the config of a server for each transport, by its key.
func everyUpstream(t testing.TB) map[string]string {
	options := puppet.Options{Tools: []string{"secret"}}
	wrapped := func(transport string) string {
		command := fmt.Sprintf("exec '%s' puppet '%s'", must(os.Executable()), puppet.JSON(options))
		return serveNode(t, "supergateway", "--stdio", command, "--outputTransport", transport, "--host", "127.0.0.1", "--port", "PORT", "--logLevel", "none")
	}
	servers := map[string]string{
		"everything":       "url: http://" + serveNode(t, "mcp-server-everything", "sse") + "/sse",
		"supergateway-sse": "transport: sse, url: http://" + wrapped("sse") + "/sse",
		"supergateway-ws":  "url: ws://" + wrapped("ws") + "/message",
	}
	for _, transport := range []string{"stdio", "http", "sse", "websocket"} {
		for _, era := range generations {
			servers[transport+"-"+era[:4]] = upstream(t, transport+" "+era, options)
		}
	}
	return servers
}

func TestEveryClientTransportReachesEveryUpstream(t *testing.T) {
	each(t, []string{"one replica", "two replicas"}, func(t *testing.T, size string) {
		servers := everyUpstream(t)
		keys, config := slices.Sorted(maps.Keys(servers)), "roles: {user: {allow: [{servers: ['*'], except: [secret, get-env]}]}}\nmcpServers:\n"
		for _, key := range keys {
			config += "  " + key + ": {" + servers[key] + "}\n"
		}
		var d *daemon
		if size == "one replica" {
			d = start(t, "%s", config)
		} else {
			d = startNamedFleet(t, backing.StartRedis(t).URL, []string{"one", "two"}, "%s", config).daemon
		}
		// A question has a record of its own, or is the outcome of a round.
		audited := func(t *testing.T, subject string, wanted ...string) {
			var missing []string
			defer func() { equal(t, "the servers without these records", missing, nil) }()
			eventually(t, "the records", func() bool {
				outcomes := map[string][]string{}
				for _, r := range d.records("--subject", subject) {
					if r.Outcome == "input_required" || r.Method == "elicitation/create" && r.Outcome == "ok" {
						r.Outcome = "asked"
					}
					outcomes[r.Server] = append(outcomes[r.Server], r.Outcome)
				}
				missing = nil
				for _, key := range keys {
					if got := slices.Compact(slices.Sorted(slices.Values(outcomes[key]))); !slices.Equal(got, wanted) {
						missing = append(missing, fmt.Sprint(key, got))
					}
				}
				return missing == nil
			})
		}
		for _, transport := range []string{"http", "sse", "websocket", "poll", "stdio"} {
			for _, version := range generations {
				subject := transport + " " + version
				t.Run(subject, func(t *testing.T) {
					out := runProgram(t, "node", append([]string{"node/transports.mjs", d.url, d.token(subject, "user"), version, transport, gatewayBinary(t)}, keys...)...)
					got := decode[struct {
						Errors  []string
						Servers map[string]struct {
							Call, Question, Cancelled, Denied string
							Steps                             int
						}
					}](t, []byte(out))
					for _, key := range keys {
						one := got.Servers[key]
						contains(t, key+one.Call, subject)
						contains(t, key+one.Question, "Ada")
						contains(t, key+one.Cancelled, "enough")
						contains(t, key+one.Denied, "unknown tool")
						equal(t, key+"'s steps", one.Steps, 3)
					}
					// The SDK has no use for progress that comes in one read with the result, or after a cancellation.
					equal(t, "the client's errors", slices.DeleteFunc(got.Errors, func(e string) bool { return strings.Contains(e, "for an unknown") }), []string{})
					audited(t, subject, "asked", "cancelled", "denied", "ok")
				})
			}
		}
		t.Run("openai", func(t *testing.T) {
			for _, key := range keys {
				calls := toolCalls(key+"__run", `{"say":"hello"}`, key+"__secret", "{}")
				if key == "everything" {
					calls = toolCalls(key+"__echo", `{"message":"hello"}`, key+"__get-env", "{}")
				}
				got := d.plainly(d.token("agent", "user"), "POST /v1/tools/call", calls).contents()
				contains(t, got[0], "hello")
				contains(t, got[1], "Error: unknown tool")
			}
			audited(t, "agent", "denied", "ok")
		})
	})
}

func TestTheGoSDKSpeaksSSEAndStdioToTheGateway(t *testing.T) {
	t.Parallel()
	server := newSDKServer(legacy)
	d := start(t, "mcpServers: {a: {%s}, sdk: {%s}}", upstream(t, "http "+legacy, puppet.Options{}), serveHTTP(t, mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return server }, nil)))
	d.env = append(d.env, "GATEWAY_TOKEN="+d.token("ada"))
	for _, version := range generations {
		for _, transport := range []mcp.Transport{
			&mcp.SSEClientTransport{Endpoint: d.url + "/sse", HTTPClient: &http.Client{Transport: bearer(d.token("ada"))}},
			&mcp.CommandTransport{Command: d.command(t.Context(), "connect", d.url)},
		} {
			session := must(mcp.NewClient(&mcp.Implementation{Name: "go"}, nil).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version}))
			equal(t, "the result", callText(t, session, "a__run", `{"say":"hello"}`), "hello")
			contains(t, puppet.JSON(must(session.ListTools(t.Context(), nil))), "sdk__")
			equal(t, "closing", session.Close(), nil)
		}
	}
	contains(t, d.mustRun("check"), " sse ", " streamable-http ")
}
