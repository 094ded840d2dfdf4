package session

import (
	"errors"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/property"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestAChannelGoesOnWhereItsLastHomeStopped(t *testing.T) {
	url, caller := backing.StartRedis(t).URL, &wire.Caller{Subject: user.Subject, Roles: []string{"r"}}
	first, _ := open(t, url, config.Defaults().Limits)
	second, _ := open(t, url, config.Defaults().Limits)
	property.CheckTimes(t, 40, func(t *rapid.T) {
		stores := []*Store{first, second}
		s, _, err := first.CreateChannel(user)
		check(err)
		c := s.NewChannel(caller, true)
		defer func() { check(stores[0].Delete(s)) }()
		var written []string
		var debt *Debt
		read, number := 0, uint64(0)
		t.Repeat(map[string]func(*rapid.T){
			"notify": func(*rapid.T) {
				written = append(written, strconv.Itoa(len(written)))
				c.Append([]byte(written[len(written)-1]))
			},
			"call or answer": func(*rapid.T) {
				if debt == nil {
					number++
					debt = must(c.Owe(caller, number, []Owed{{ID: wire.Int(int64(number))}}))
					check(c.Secure(number))
				} else {
					c.Pay(debt, []byte("answer"))
					debt, written = nil, append(written, "answer")
				}
			},
			"read": func(t *rapid.T) {
				c.Stored()
				reader := must(c.From(caller, read))
				defer reader.Close()
				events, _, err := reader.Next(nil)
				if err != nil || !slices.EqualFunc(events, written[read:], func(got []byte, want string) bool { return string(got) == want }) {
					t.Fatalf("from %d come %q, %v, not %q", read, events, err, written[read:])
				}
				read += rapid.IntRange(0, len(events)).Draw(t, "taken")
			},
			"free": func(*rapid.T) { c.shed(false) },
			"move": func(t *rapid.T) {
				c.Leave()
				before := len(written)
				if debt != nil {
					debt, written = nil, append(written, string(debt.requests[0].unanswered()))
				}
				slices.Reverse(stores)
				s = must(stores[0].Get(s.Owner))
				check(s.Reload())
				_, _, err := s.FindHome(false)
				check(err)
				c = must(s.TakeOverChannel())
				if _, err := c.From(caller, before+1); !errors.Is(err, ErrNoSuchPlace) {
					t.Fatalf("a client that is ahead of the log gets %v", err)
				} else if _, err := c.Owe(caller, number, nil); number > 0 && !errors.Is(err, ErrRepeated) {
					t.Fatalf("a message that comes again gets %v", err)
				}
			},
		})
	})
}
