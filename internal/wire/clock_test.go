package wire

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAClockCountsEachMomentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Clock
		for i, step := range []struct {
			do             func(Party)
			party          Party
			server, person float64 // in seconds, one second after it
		}{
			{c.Start, ForServer, 1, 0}, {c.Start, ForServer, 2, 0}, {c.Start, ForPerson, 2, 1}, {c.Start, ForPerson, 2, 2}, {c.Stop, ForPerson, 2, 3},
			{c.Stop, ForPerson, 3, 3}, {c.Stop, ForServer, 4, 3}, {c.Stop, ForServer, 4, 3}, {func(Party) { c.Refund(time.Second) }, 0, 3, 3}, {c.Start, ForPerson, 3, 4},
		} {
			step.do(step.party)
			time.Sleep(time.Second)
			if server, person := c.Read(); server.Seconds() != step.server || person.Seconds() != step.person {
				t.Errorf("step %d: got %v and %v", i, server, person)
			}
		}
	})
}
