package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func TestConformanceAsAnOAuthClient(t *testing.T) {
	t.Parallel()
	for revision, scenarios := range map[string]int{legacy: 14, modern: 25} {
		wanted := slices.DeleteFunc(required(t, revision).Client, func(name string) bool { return !strings.HasPrefix(name, "auth/") })
		equal(t, "the required scenarios", len(wanted), scenarios)
		for _, scenario := range wanted {
			t.Run(revision+" "+scenario, func(t *testing.T) {
				passAsAClient(t, revision, scenario, "oauth-driver", gatewayBinary(t), t.TempDir(), "oauth")
			})
		}
	}
	for _, scenario := range []string{"auth/client-credentials-basic", "auth/client-credentials-jwt"} {
		t.Run(scenario, func(t *testing.T) {
			passAsAClient(t, "", scenario, "oauth-driver", gatewayBinary(t), t.TempDir(), "client-credentials")
		})
	}
}

// The driver is a user who calls the scenario's tool, and connects whenever the gateway gives a link. All
// that is OAuth is the gateway's: the driver passes on the credentials of the scenario, and is the browser.
func init() {
	roles["oauth-driver"] = func(args []string) {
		var given struct {
			ID     string `json:"client_id"`
			Secret string `json:"client_secret"`
			Key    string `json:"private_key_pem"`
		}
		_ = json.Unmarshal([]byte(os.Getenv("MCP_CONFORMANCE_CONTEXT")), &given)
		auth := map[string]string{"type": args[2], "clientDocument": "https://conformance-test.local/client-metadata.json"}
		if given.ID != "" {
			auth = map[string]string{"type": args[2], "clientId": given.ID, "clientSecret": given.Secret, "privateKey": given.Key}
		}
		inFrontOf(args[0], args[1], fmt.Sprintf("url: %s, auth: %s", args[3], puppet.JSON(auth)), callAndConnect)
	}
}

func callAndConnect(base string) error {
	send := func(req *http.Request) (*http.Response, string) {
		resp := must(httpClient.Do(req))
		defer resp.Body.Close()
		text := string(must(io.ReadAll(resp.Body)))
		fmt.Fprintln(os.Stderr, req.URL.Path, resp.StatusCode, text)
		return resp, text
	}
	api := func(step string, body map[string]string) (answer struct{ URL, Error string }) {
		_, text := send(must(http.NewRequest(http.MethodPost, base+"/admin/api/connections/"+step, strings.NewReader(string(puppet.JSON(body))))))
		_ = json.Unmarshal([]byte(text), &answer)
		return answer
	}
	follow := func(address string) *url.URL {
		resp, _ := send(must(http.NewRequest(http.MethodGet, address, nil)))
		return must(resp.Location())
	}
	c := &client{url: base + "/mcp", version: modern, declare: "{}", lastID: new(atomic.Int64)}
	for range 10 {
		_, text := send(c.newRequest(context.Background(), http.MethodPost, c.message("", "tools/call", toolParams("test-tool", "{}"))))
		if !connectLink.MatchString(text) {
			if !strings.Contains(text, `"text":"test"`) {
				return errors.New(text)
			}
			return nil
		}
		begun := api("begin", map[string]string{"server": "only"})
		failure := begun.Error
		if failure == "" {
			page := pageQuery(follow(follow(begun.URL).String()))
			failure = api("finish", map[string]string{"server": page.Get("finish"), "response": page.Get("response")}).Error
		}
		if failure != "" {
			return errors.New(failure)
		}
	}
	return errors.New("the gateway asks to connect for ever")
}
