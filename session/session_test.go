package session

import (
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/property"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

var user = wire.Owner{Subject: "u"}

func create(t interface{ Fatal(...any) }, store *Store) *Session {
	s, err := store.Create(user, wire.Client{})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAReplayIsWholeOrFails(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		store := NewStore(config.Defaults().Limits, func(wire.Owner) {})
		defer store.Close(nil)
		s := create(t, store)
		stream := s.NewStream("c", nil)
		reader, _ := stream.Read()
		written, position, freed := 0, 0, false
		ids := []string{string(reader.AppendID(nil, 0))}
		t.Repeat(map[string]func(*rapid.T){
			"append": func(*rapid.T) {
				stream.Append([]byte(strconv.Itoa(written)))
				written++
			},
			"free": func(t *rapid.T) {
				stream.shed(rapid.Bool().Draw(t, "unsent too"))
				freed = true
			},
			"read": func(t *rapid.T) {
				batch, _, err := reader.Next(nil)
				if err != nil || position+len(batch) != written {
					t.Fatalf("got %d events after %d of %d: %v", len(batch), position, written, err)
				}
				for i, data := range batch {
					if ids = append(ids[:position+1], string(reader.AppendID(nil, i+1))); string(data) != strconv.Itoa(position) {
						t.Fatalf("event %d is %s", position, data)
					}
					position++
				}
				reader.Confirm(len(batch))
			},
			"resume": func(t *rapid.T) {
				from := rapid.IntRange(0, len(ids)-1).Draw(t, "from")
				next, err := s.Resume(ids[from], nil)
				if err != nil && (!freed || !errors.Is(err, ErrGone)) {
					t.Fatal(err)
				} else if err == nil {
					if _, _, err := reader.Next(nil); !errors.Is(err, ErrReplaced) {
						t.Fatalf("the old reader goes on: %v", err)
					}
					reader, position = next, from
				}
			},
		})
		if store.Delete(s); store.buffered.Load() != 0 {
			t.Fatalf("%d bytes are still accounted for", store.buffered.Load())
		}
	})
}

func TestWhatTimeFrees(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := config.Defaults().Limits
		limits.SessionsPerUser = 2
		store := NewStore(limits, func(wire.Owner) {})
		defer store.Close(nil)
		busy, idle := create(t, store), create(t, store)
		_, done := busy.Run(nil)
		stream := busy.NewStream("c", nil)
		stream.Append([]byte("result"))
		stream.Close()

		time.Sleep(ReplayTime - time.Second)
		if store.buffered.Load() == 0 {
			t.Error("a stream was freed early")
		}
		time.Sleep(time.Minute)
		if store.buffered.Load() != 0 {
			t.Error("a stream was not freed")
		}
		newest := create(t, store)
		if store.Get(idle.ID, user) != nil || idle.Context().Err() == nil || store.Get(busy.ID, user) == nil {
			t.Error("the wrong session gave way")
		}
		time.Sleep(limits.SessionIdle + time.Minute)
		if newest.Context().Err() == nil || busy.Context().Err() != nil {
			t.Error("the wrong session expired")
		}
		done()
	})
}
