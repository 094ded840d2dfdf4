package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func (c *client) resume(after event) *stream {
	c.t.Helper()
	return c.with("Last-Event-Id", after.eventID).begin(http.MethodGet, "")
}

func TestADroppedStreamLosesNothing(t *testing.T) {
	each(t, upstreams, func(t *testing.T, kind string) {
		d := start(t, "mcpServers: {a: {%s}}", upstream(t, kind, puppet.Options{}))
		c := d.connect(legacy, "u")
		s := c.startCall("1", "a__run", puppet.Script{Steps: 40, StepMs: 10})
		primer, _ := s.next()
		for step := 1; step <= 40; step++ {
			e := s.expect("notifications/progress")
			if contains(t, e.Params, fmt.Sprintf(`"progress":%d,`, step)); step%7 == 0 {
				s.close()
				s = c.resume(e)
			}
		}
		lacks(t, fmt.Sprint(s.rest().report().Events), "cancelled")
		equal(t, "the events of a replay from the start", len(c.resume(primer).rest().before), 40)
		equal(t, "the status after the last event", c.resume(event{eventID: strings.TrimSuffix(primer.eventID, "0") + "41"}).status, http.StatusNoContent)
		d.connect(legacy, "u").resume(primer).rest().fails(http.StatusGone, -32600, "cannot be resumed")
		c.resume(event{eventID: primer.eventID + "99"}).rest().fails(http.StatusGone, -32600)
		equal(t, "the outcomes", d.outcomes("--method", "tools/call"), []string{"ok"})
	})
}

func TestAQuestionOutlastsTheConnection(t *testing.T) {
	t.Parallel()
	c := startOne(t, "").capable(legacy, "u", everyCapability)
	script := oneQuestion
	script.Steps, script.StepMs = 1, 300
	s := c.startCall("1", "a__run", script)
	last := s.expect("notifications/progress")
	s.close()
	s = c.resume(last)
	asked := s.expect("elicitation/create")
	s.close()
	c.answer(asked.ID, accept)
	contains(t, c.resume(asked).rest().report().Answers[0], accept)
}

func TestTheGETStreamKeepsWhatWasMissed(t *testing.T) {
	t.Parallel()
	c := startOne(t, "").connect(legacy, "u")
	s := c.listen("a+memo:x", "a+memo:y")
	c.call("a__run", puppet.Script{Touch: "memo:x"}).ok()
	last := s.expect("notifications/resources/updated")
	s.close()
	c.call("a__run", puppet.Script{Touch: "memo:y"}).ok()
	contains(t, c.resume(last).expect("notifications/resources/updated").Params, "memo:y")
	// That event comes again if the gateway has not yet learnt that it was sent.
	anew := c.resume(event{eventID: "gLONGGONE-5"})
	first, _ := anew.next()
	if strings.Contains(string(first.Params), "memo:y") {
		first, _ = anew.next()
	}
	equal(t, "the first news for a client of a stream that is gone", first.Method, "notifications/tools/list_changed")
}

func TestAReplayIsWholeOrRefused(t *testing.T) {
	t.Parallel()
	d := startOne(t, "limits: {replayBuffer: 1MiB}")
	modest, greedy := d.connect(legacy, "u"), d.connect(legacy, "v")
	small := modest.startCall("1", "a__run", puppet.Script{Steps: 2}).rest()
	large := greedy.startCall("1", "a__run", puppet.Script{Steps: 20, StepSize: 100 << 10}).rest()
	equal(t, "the events that it got at first", len(large.before), 20)
	eventually(t, "the large stream to be freed", func() bool {
		r := greedy.resume(large.before[0]).rest()
		if r.status == http.StatusOK && r.Result != nil {
			equal(t, "the events of a replay", len(r.before), 19)
		}
		return r.status == http.StatusGone
	})
	modest.resume(small.before[0]).rest().ok()
}

// nginx speaks HTTP/1.0 to its upstreams unless it is told otherwise.
func TestTheGETStreamIsWellFormedInBothVersionsOfHTTP1(t *testing.T) {
	each(t, []string{"HTTP/1.0", "HTTP/1.1"}, func(t *testing.T, version string) {
		d := startOne(t, "")
		c, host := d.connect(legacy, "u"), strings.TrimPrefix(d.url, "http://")
		conn := must(net.Dial("tcp", host))
		defer conn.Close()
		fmt.Fprintf(conn, "GET /mcp %s\r\nHost: %s\r\nAuthorization: Bearer %s\r\nMcp-Session-Id: %s\r\n\r\n", version, host, c.token, c.session)
		resp := must(http.ReadResponse(bufio.NewReader(conn), nil))
		c.request("resources/subscribe", `"uri":"a+memo:x"`).ok()
		c.call("a__run", puppet.Script{Touch: "memo:x"}).ok()
		c.begin(http.MethodDelete, "").rest()
		want := regexp.MustCompile(`^id: \w+-0\ndata: \n\nevent: message\nid: \w+-1\ndata: \{.*memo:x"\}\}\n\n$`)
		if body, err := io.ReadAll(resp.Body); err != nil || !want.Match(body) {
			t.Errorf("got %q, %v", body, err)
		}
	})
}
