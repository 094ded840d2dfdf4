package redact

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/internal/property"
)

func TestText(t *testing.T) {
	filler := strings.Repeat("a", 24)
	for text, want := range map[string]string{
		"postgres://me:p@ss@db/x":              "postgres://me:[redacted]@db/x",
		"https://h/?a=1&sig=abc&b=2":           "https://h/?a=1&sig=[redacted]&b=2",
		"export API_KEY=abc; ls":               "export API_KEY=[redacted]; ls",
		`{"Password": "a b"}`:                  `{"Password": [redacted]}`,
		"use ghp_" + filler + " now":           "use [redacted] now",
		"Bearer " + filler:                     "Bearer [redacted]",
		"PASSWORD_DB=abc":                      "PASSWORD_DB=[redacted]",
		"redis://:pa/ss@h":                     "redis://:[redacted]@h",
		"mysql --password abc db":              "mysql --password [redacted] db",
		"sk_live_" + filler:                    "[redacted]",
		"AKIA" + strings.Repeat("A", 16):       "[redacted]",
		"eyJ" + filler + "." + filler + ".x y": "[redacted] y",
		"-----BEGIN RSA PRIVATE KEY-----\n" + filler + "\nab==\n-----END RSA PRIVATE KEY-----; ls": "[redacted]; ls",
		"-----BEGIN PRIVATE KEY----- DROP TABLE users":                                             "[redacted] DROP TABLE users",
		"Authorization: Basic abc DROP TABLE users":                                                "Authorization: [redacted] DROP TABLE users",
		"Cookie: a=1; b=2; DROP TABLE users":                                                       "Cookie: [redacted]; DROP TABLE users",
		`password="abc DROP TABLE users`:                                                           "password=[redacted] DROP TABLE users",
		"the bearer of bad news passed a token on":                                                 "the bearer of bad news passed a token on",
		"https://example.com:8443/a@b":                                                             "https://example.com:8443/a@b",
	} {
		if got := Text(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestASecretIsKnownByItsNeighbour(t *testing.T) {
	const value = `[{"value":"a","Name":"X-Api-Key"},{"key":"password","value":"a"},{"name":"colour","value":"a"},["--token","a","b"]]`
	const want = `[{"value":"[redacted]","Name":"X-Api-Key"},{"key":"password","value":"[redacted]"},{"name":"colour","value":"a"},["--token","[redacted]","b"]]`
	if got, _ := JSON([]byte(value), 1000); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestEveryHintGetsPastTheQuickCheck(t *testing.T) {
	for _, s := range shapes {
		for _, hint := range s.hints {
			if !mayHint(hint) || !mayHint("é "+strings.ToUpper(hint)) {
				t.Errorf("%q does not", hint)
			}
		}
	}
}

func TestACopyIsValidBoundedAndHasNoSecret(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(16, 400).Draw(t, "limit")
		value := `{"x":` + property.JSON(4).Draw(t, "before") + `,"y":[{"client_secret":{"a":"hunter2"}},"` +
			strings.Repeat("é", rapid.IntRange(0, 300).Draw(t, "offset")) + ` token=hunter2"]}`
		copied, cut := JSON([]byte(value), limit)
		if !json.Valid(copied) || !utf8.Valid(copied) || strings.Contains(string(copied), "hunt") || len(copied) > 2*limit+100 {
			t.Fatalf("the copy is %s", copied)
		}
		if !cut && strings.Count(string(copied), Mask) != 2 {
			t.Fatalf("the copy %s is not marked as cut", copied)
		}
	})
}

func TestRulesMaskKeysInTextToo(t *testing.T) {
	rules := NewRules([]string{"ssn", "date_of_birth", "*iban"}, nil)
	for text, want := range map[string]string{
		`{"ssn": "1", "payeeIBAN": ["DE02", "DE03"], "n": 2}`: `{"ssn": [redacted], "payeeIBAN": [redacted], "n": 2}`,
		`{\"dateOfBirth\":\"1970\"}`:                          `{\"dateOfBirth\":[redacted]}`,
		`?SSN=987-65-4321&assn=1, ssn is required`:            `?SSN=[redacted]&assn=1, ssn is required`,
	} {
		if got := rules.Clip(text, 200); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
