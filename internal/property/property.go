// Package property runs property tests the same way every time.
package property

import (
	"flag"
	"strconv"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// Check is [rapid.Check] with a fixed seed, unless -rapid.seed gives another.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	CheckTimes(t, 300, holds)
}

// seedGiven looks at the flags before any is set here.
var seedGiven = sync.OnceValue(func() (given bool) {
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "rapid.seed" })
	return given
})

// CheckTimes is Check for a property that is slow to try.
func CheckTimes(t *testing.T, times int, holds func(*rapid.T)) {
	t.Helper()
	if !seedGiven() {
		for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(times), "rapid.nofailfile": "true"} {
			if err := flag.Set(name, value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, holds)
}

// JSON draws any JSON text, with odd spacing, escapes and numbers, nested up to depth.
func JSON(depth int) *rapid.Generator[string] {
	scalar := rapid.OneOf(
		rapid.SampledFrom([]string{"null", "true", "false", "0", "-0", "1.50", "1e400", "9007199254740993", `""`, `"\ud83d"`, `"\u0000\n\/"`}),
		rapid.StringMatching(`"[a-z{}\[\]:, é世]{0,12}"`),
	)
	if depth == 0 {
		return scalar
	}
	return rapid.OneOf(scalar, Object(depth), rapid.Custom(func(t *rapid.T) string {
		return "[" + join(t, rapid.SliceOfN(JSON(depth-1), 0, 3).Draw(t, "elements")) + "]"
	}))
}

// Object draws a JSON object with distinct keys, among them those that MCP gives a meaning.
func Object(depth int) *rapid.Generator[string] {
	keys := rapid.SampledFrom([]string{"a", "b", "", "id", "uri", "type", "name", "content", "resource", "méthode"})
	return rapid.Custom(func(t *rapid.T) string {
		var members []string
		for _, key := range rapid.SliceOfNDistinct(keys, 0, 4, rapid.ID).Draw(t, "keys") {
			members = append(members, `"`+key+`"`+space(t)+":"+space(t)+JSON(depth-1).Draw(t, "value"))
		}
		return "{" + join(t, members) + "}"
	})
}

func space(t *rapid.T) string {
	return rapid.SampledFrom([]string{"", "", " ", "\r\n\t"}).Draw(t, "space")
}

func join(t *rapid.T, parts []string) string {
	var text strings.Builder
	text.WriteString(space(t))
	for i, part := range parts {
		if i > 0 {
			text.WriteString("," + space(t))
		}
		text.WriteString(part + space(t))
	}
	return text.String()
}
