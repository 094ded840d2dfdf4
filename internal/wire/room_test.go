package wire

import (
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoUserTakesAllOfARoom(t *testing.T) {
	const mib = 1 << 20
	room := new(Room)
	room.Resize(128 * mib)
	var holds []*Hold
	fill := func(user string, size int) (n int) {
		for ; ; n++ {
			holds = append(holds, room.Hold(Owner{Subject: user}))
			if !holds[len(holds)-1].Take(t.Context(), size, 0) {
				return n
			}
		}
	}
	if got := []int{fill("a", 8*mib), fill("b", 32*mib), fill("c", mib)}; got[0] != 9 || got[1] != 2 || got[2] != 1 {
		t.Errorf("the users have got %v messages", got)
	}
	for _, h := range holds {
		h.Release()
		h.Take(t.Context(), mib, 0)
	}
	if room.Held() != 0 {
		t.Errorf("%d bytes are left", room.Held())
	}
}

type trickle struct{ io.Reader }

func (r trickle) Read(b []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return r.Reader.Read(b[:min(len(b), 32<<10)])
}

func TestMessagesOfUnknownLengthDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 20
		room, text := new(Room), strings.Repeat("x", size)
		room.Resize(4 * size)
		var reading sync.WaitGroup
		for range 30 {
			reading.Go(func() {
				h := room.Hold(Owner{Subject: "a"})
				defer h.Release()
				_, err := io.Copy(io.Discard, h.Meter(t.Context(), trickle{strings.NewReader(text)}, time.Minute))
				if held := room.Held(); err != nil || held > 5*size || !h.Cover(t.Context(), size, 0) {
					t.Errorf("with %d bytes held: %v", held, err)
				}
			})
		}
		reading.Wait()
		h := room.Hold(Owner{Subject: "a"})
		if _, err := io.Copy(io.Discard, h.Meter(t.Context(), trickle{strings.NewReader(strings.Repeat(text, 5))}, time.Minute)); !errors.Is(err, ErrNoRoom) {
			t.Errorf("more than the room has: %v", err)
		}
	})
}

func TestARoomIsAtMostTwiceFullAndNoHoldWaitsForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room, began := new(Room), time.Now()
		room.Resize(400)
		batch := room.Hold(Owner{Subject: "batch"})
		if !batch.Take(t.Context(), 200, 0) || batch.Take(t.Context(), 1, time.Minute) || time.Since(began) > 0 {
			t.Errorf("one hold has %d bytes after %v", room.Held(), time.Since(began))
		}
		for _, user := range strings.Split("abcdefghijkl", "") {
			room.Hold(Owner{Subject: user}).Take(t.Context(), 100, 0)
		}
		if room.Held() != 800 {
			t.Errorf("%d bytes are held", room.Held())
		}
	})
}
