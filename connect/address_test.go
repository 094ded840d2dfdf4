package connect

import "testing"

func TestAnAddressIsAnyOfTheGatewaysURLs(t *testing.T) {
	for given, wanted := range map[string]string{
		"https://h":                      "https://h/poll?seq=1",
		"https://H/mcp/":                 "https://h/poll?seq=1",
		"http://h:1/sse/lean":            "http://h:1/poll/lean?seq=1",
		"https://h/ai/mcp/poll":          "https://h/ai/poll/poll?seq=1",
		"https://h/ai/gw":                "https://h/ai/gw/poll?seq=1",
		"https://h/mcp?allowed_tools=a":  "https://h/poll?seq=1&allowed_tools=a",
		"https://h/mcp?access_token=abc": "",
		"https://me:abc@h/mcp":           "",
		"wss://h/ws":                     "",
		"h/mcp":                          "",
	} {
		got := ""
		if a, err := ParseAddress(given); err == nil {
			got = a.at("/poll", "seq=1").String()
		}
		if got != wanted {
			t.Errorf("%s gives %q, not %q", given, got, wanted)
		}
	}
}
