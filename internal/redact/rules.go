package redact

import (
	"errors"
	"regexp"
	"strings"
)

// Rules masks more than what is built in. A nil Rules adds nothing.
type Rules struct {
	keys     *regexp.Regexp // nil if there are none
	inText   *regexp.Regexp // an assignment to one of them
	patterns []*regexp.Regexp
}

var plainKey = strings.NewReplacer("_", "", "-", "", " ", "")

// NewRules returns the rules that mask the values under keys, in which * stands for any text,
// and what patterns match. Each pattern must have passed [CheckPattern].
func NewRules(keys, patterns []string) *Rules {
	if len(keys)+len(patterns) == 0 {
		return nil
	}
	r := new(Rules)
	var names []string
	for _, key := range keys {
		var parts []string
		for _, c := range plainKey.Replace(key) {
			parts = append(parts, strings.Replace(regexp.QuoteMeta(string(c)), `\*`, `[^\s"'\\:=]*`, 1))
		}
		names = append(names, strings.Join(parts, `[-_ ]?`))
	}
	if name := `(?:` + strings.Join(names, "|") + `)`; names != nil {
		r.keys, r.inText = regexp.MustCompile(`(?i)^`+name+`$`), regexp.MustCompile(`(?i)((?:^|[^\pL\pN])`+name+assigns+`)`+assigned)
	}
	for _, pattern := range patterns {
		r.patterns = append(r.patterns, regexp.MustCompile(pattern))
	}
	return r
}

// CheckPattern says what is wrong with a regular expression.
func CheckPattern(pattern string) error {
	compiled, err := regexp.Compile(pattern)
	if err == nil && compiled.MatchString("") {
		return errors.New("matches an empty text, and so would mask between all characters")
	}
	return err
}

func (r *Rules) secretName(name string) bool {
	return SecretName(name) || r != nil && r.keys != nil && r.keys.MatchString(plainKey.Replace(name))
}

// mask masks the values of the keys, as in JSON inside a text, and what the patterns match.
func (r *Rules) mask(text string) string {
	if r != nil && r.inText != nil && strings.ContainsAny(text, ":=") {
		text = r.inText.ReplaceAllString(text, "${1}"+Mask)
	}
	for i := 0; r != nil && i < len(r.patterns); i++ {
		if r.patterns[i].MatchString(text) {
			text = r.patterns[i].ReplaceAllLiteralString(text, Mask)
		}
	}
	return text
}
