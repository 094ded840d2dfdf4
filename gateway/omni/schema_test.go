package omni

import (
	"errors"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestACheckIsBounded(t *testing.T) {
	const group = `{"properties":{"of":{"items":{"$ref":"#/definitions/f"}},"op":{"const":"OP"}},"type":"object"}`
	nested := func(depth int, leaf string) string {
		return `{"f":` + strings.Repeat(`{"op":"or","of":[`, depth) + leaf + strings.Repeat("]}", depth) + "}"
	}
	for _, dialect := range []string{"", `"$schema":"http://json-schema.org/draft-07/schema#",`, `"$schema":"https://json-schema.org/draft/2020-12/schema",`} {
		s := NewSchema(wire.Value(`{` + dialect + `"properties":{"f":{"$ref":"#/definitions/f"},"n":{"items":{"minimum":1}}},"definitions":{"f":{"anyOf":[` +
			strings.Replace(group, "OP", "and", 1) + "," + strings.Replace(group, "OP", "or", 1) + `,{"type":"string"}]}}}`))
		for _, arguments := range []string{nested(100, `"a"`), nested(100, "1"), `{"n":[1e999999]}`, `{"n":[` + strings.Repeat("0,", 100_000) + `0]}`} {
			if err := s.Check("t", wire.Value(arguments)); !errors.Is(err, ErrUnchecked) {
				t.Errorf("%s%.40s: got %.200v", dialect, arguments, err)
			}
		}
		if err := s.Check("t", wire.Value(nested(4, `"a"`))); err != nil {
			t.Errorf("%s: sound arguments get %v", dialect, err)
		}
		if err := s.Check("t", wire.Value(`{"n":[`+strings.Repeat("0,", 100)+`0]}`)); err == nil || strings.Count(err.Error(), "- at '/n/") != maxFaults {
			t.Errorf("%s: wrong arguments get %v", dialect, err)
		}
	}
}
