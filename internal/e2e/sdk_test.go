//nolint:staticcheck // sampling, roots and logging are deprecated, and still relayed
package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func init() {
	roles["sdk-server"] = func(args []string) { _ = newSDKServer(args[0]).Run(context.Background(), &mcp.StdioTransport{}) }
}

// serveReference runs the Go SDK's reference server over HTTP, and returns its config.
func serveReference(t testing.TB, era string) string {
	t.Helper()
	address := backing.FreeAddress()
	cmd := exec.CommandContext(t.Context(), referenceServer(t), "-http", address, fmt.Sprint("-stateless=", era == modern))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	awaitListening(t, address)
	return "url: http://" + address + "/mcp"
}

func awaitListening(t testing.TB, address string) {
	t.Helper()
	eventually(t, "a server at "+address, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

type bearer string

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(req)
}

func (d *daemon) sdkClient(version, token string, options *mcp.ClientOptions) *mcp.ClientSession {
	d.t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "go", Version: version}, options)
	client.AddRoots(&mcp.Root{URI: "file:///project"})
	transport := &mcp.StreamableClientTransport{Endpoint: d.url + "/mcp", HTTPClient: &http.Client{Transport: bearer(token)}}
	session, err := client.Connect(d.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() { _ = session.Close() })
	equal(d.t, "the revision", session.InitializeResult().ProtocolVersion, version)
	return session
}

func callText(t testing.TB, session *mcp.ClientSession, tool, arguments string) string {
	t.Helper()
	params := &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}
	if session.InitializeResult().ProtocolVersion == modern {
		params.Meta = mcp.Meta{mcp.MetaKeyLogLevel: "info"}
	}
	result, err := session.CallTool(t.Context(), params)
	if err != nil || result.IsError {
		t.Fatalf("%s: %v %s", tool, err, puppet.JSON(result))
	}
	return result.Content[0].(*mcp.TextContent).Text
}

// newSDKServer returns a server of one generation, with a tool that logs and changes
// a resource and the list of prompts.
func newSDKServer(era string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "sdk", Version: "1"}, &mcp.ServerOptions{
		SupportedProtocolVersions: []string{era}, HasPrompts: true,
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	server.AddResource(&mcp.Resource{Name: "watched", URI: "memo:watched"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{}, nil
	})
	mcp.AddTool(server, &mcp.Tool{Name: "stir"}, func(ctx context.Context, req *mcp.CallToolRequest, in struct{ Prompt string }) (*mcp.CallToolResult, any, error) {
		for _, level := range []mcp.LoggingLevel{"debug", "warning"} {
			_ = req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: level, Data: "stirred"})
		}
		server.AddPrompt(&mcp.Prompt{Name: in.Prompt}, nil)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil, server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: "memo:watched"})
	})
	return server
}

// TestTheBridgeWithOfficialSDKs runs questions, subscriptions, list changes and logs
// in the four pairings of generations, over both upstream transports.
func TestTheBridgeWithOfficialSDKs(t *testing.T) {
	type call struct{ tool, arguments, want string }
	calls := map[string][]call{
		legacy: {
			{"test_elicitation", `{"message":"Who?"}`, "given"},
			{"test_sampling", `{"prompt":"Say"}`, "sampled"},
			{"test_input_required_result_list_roots", `{}`, "file:///project"},
		},
		modern: {
			{"test_input_required_result_multi_round", `{}`, "given"},
			{"test_input_required_result_multiple_inputs", `{}`, "given"},
			{"test_input_required_result_sampling", `{}`, "sampled"},
			{"test_input_required_result_list_roots", `{}`, "file:///project"},
		},
	}
	var pairings []string
	for _, kind := range upstreams {
		pairings = append(pairings, legacy+" to "+kind, modern+" to "+kind)
	}
	each(t, pairings, func(t *testing.T, pairing string) {
		words := strings.Fields(pairing)
		version, transport, era := words[0], words[2], words[3]
		reference, own := "command: "+referenceServer(t), role("sdk-server", era)
		if transport == "http" {
			server := newSDKServer(era)
			reference = serveReference(t, era)
			own = serveHTTP(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: era == modern}))
		} else {
			reference += ", protocol: " + map[string]string{legacy: "legacy", modern: "modern"}[era] // on stdio it speaks both
		}
		d := start(t, "mcpServers: {ref: {roots: true, %s}, own: {%s}}", reference, own)
		d.awaitOutput(`"server":"ref","protocol":"` + era)
		d.awaitOutput(`"server":"own","protocol":"` + era)

		var heard output
		session := d.sdkClient(version, d.token("u"), &mcp.ClientOptions{
			ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				content := map[string]any{}
				for name := range decode[struct{ Properties map[string]any }](t, puppet.JSON(req.Params.RequestedSchema)).Properties {
					content[name] = "given"
				}
				return &mcp.ElicitResult{Action: "accept", Content: content}, nil
			},
			CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
				return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: "sampled"}}, nil
			},
			LoggingMessageHandler: func(_ context.Context, req *mcp.LoggingMessageRequest) { fmt.Fprintln(&heard, "log", req.Params.Level) },
			ResourceUpdatedHandler: func(_ context.Context, req *mcp.ResourceUpdatedNotificationRequest) {
				fmt.Fprintln(&heard, req.Params.URI)
			},
			PromptListChangedHandler: func(context.Context, *mcp.PromptListChangedRequest) { fmt.Fprintln(&heard, "prompts changed") },
		})
		for _, c := range calls[era] {
			contains(t, callText(t, session, "ref__"+c.tool, c.arguments), c.want)
		}

		if version == legacy {
			equal(t, "setting the level", session.SetLoggingLevel(t.Context(), &mcp.SetLoggingLevelParams{Level: "info"}), nil)
		}
		equal(t, "subscribing", session.Subscribe(t.Context(), &mcp.SubscribeParams{URI: "own+memo:watched"}), nil)
		round := 0
		eventually(t, "a log line, an update and a list change", func() bool {
			round++
			callText(t, session, "own__stir", fmt.Sprintf(`{"Prompt":"p%d"}`, round))
			return strings.Contains(heard.String(), "log warning") && strings.Contains(heard.String(), "own+memo:watched") && strings.Contains(heard.String(), "prompts changed")
		})
		lacks(t, heard.String(), "log debug")
		contains(t, puppet.JSON(must(session.ListPrompts(t.Context(), nil))), "own__p1")
	})
}
