// Package redact keeps secrets out of audit records and logs.
package redact

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// Mask stands where a secret was.
const Mask = "[redacted]"

var (
	secretWords   = []string{"password", "passwd", "passphrase", "secret", "apikey", "privatekey", "accesskey", "authorization", "credential", "cookie"}
	secretEndings = []string{"token", "jwt", "pwd"}
	secretNames   = []string{"auth", "pass", "otp", "pin", "cvv", "bearer"}
)

// SecretName reports whether a key, header or variable of this name holds a secret.
func SecretName(name string) bool {
	plain := strings.Map(func(r rune) rune {
		switch {
		case 'a' <= r && r <= 'z':
			return r
		case 'A' <= r && r <= 'Z':
			return r + 'a' - 'A'
		}
		return -1
	}, name)
	return slices.Contains(secretNames, plain) ||
		slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(plain, word) }) ||
		slices.ContainsFunc(secretEndings, func(word string) bool { return strings.HasSuffix(plain, word) })
}

// shape is a way that secrets are written. The pattern's first group is kept.
type shape struct {
	hints   []string // in lower case; text with none of them cannot match
	pattern func() *regexp.Regexp
}

func newShape(pattern string, hints ...string) shape {
	return shape{hints, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
}

// pemGap is what parts the lines of a key, also when it is quoted.
const pemGap = `(?:\s|\\[rn])*`

// assigns is what follows a name in an assignment, also in JSON that is quoted, and assigned is its value.
const (
	assigns  = `\\?["']?[ \t]*[:=][ \t]*`
	assigned = `(?:\\?"[^"\n]{0,100}"|'[^'\n]{0,100}'|\[[^]]{0,200}]|\\?["']?[^\s&"',;]+)`
)

// Each takes no more than the secret, or a caller could hide from the log what follows one.
var shapes = []shape{
	newShape(`()-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:`+pemGap+`(?:[A-Za-z-]+: [\w,-]+|[A-Za-z0-9+/=]{16,}))*(?:(?:`+pemGap+`[A-Za-z0-9+/=]+){0,2}`+pemGap+`-----END [A-Z ]*-----)?`, "-----begin"),
	newShape(`(://[^\s/:@]*:)(?:[^\s/]+|\d*[^\s/\d][^\s@]{0,100})(@)`, "://"),
	newShape(`(://)[\w.~%+-]{20,}(@)`, "://"),
	newShape(`(?i)([?&#](?:key|sig|signature|code|auth|x-amz-signature|x-goog-signature)=)[^\s&#"']+`, "://"),
	newShape(`(?i)(\bbearer +)(?:[\w.~+/=-]*[\d_.=-][\w.~+/=-]{6,}|[\w.~+/=-]{16,})`, "bearer "),
	newShape(`(?i)(authorization\\?["']?[ \t]*[:=][ \t]*\\?["']?)(?:(?:bearer|basic|token|apikey|bot|negotiate|ntlm|dpop) +)?[^\s"'\\]+`, "authorization"),
	newShape(`(?i)(cookie\\?["']?[ \t]*[:=][ \t]*\\?["']?)[^\s"'\\;]+(?:; ?[^\s"'\\;=]+=[^\s"'\\;]*)*`, "cookie"),
	newShape(`(?i)((?:(?:password|passwd|passphrase|secret|(?:api|access|private)[_-]?key)[\w-]{0,30}|pwd|token)`+assigns+`)`+assigned,
		"pass", "pwd", "secret", "token", "key"),
	newShape(`(?i)(\s--(?:[a-z]+-)*(?:password|secret|token|api-?key) +)[^\s-]\S*`, "pass", "secret", "token", "key"),
	newShape(`()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`, "eyj"),
	newShape(`()\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|npm_|AIza|mgk1_)[\w-]{20,}`,
		"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox", "sk-", "k_live_", "npm_", "aiza", "mgk1_"),
	newShape(`()\bmg[aor]1_\w+_v1\.[\w.-]{20,}`, "mga1_", "mgo1_", "mgr1_"),
	newShape(`()\bA[KS]IA[0-9A-Z]{16}\b`, "akia", "asia"),
}

// hintsByStart holds the hints of all shapes under their first character.
var hintsByStart = func() (table [256][]string) {
	for _, s := range shapes {
		for _, hint := range s.hints {
			table[hint[0]] = append(table[hint[0]], hint)
		}
	}
	return table
}()

// mayHint rules out most texts in one pass. Setting the bit 0x20 puts a letter in
// lower case, and leaves the other characters of hints as they are, but for "_".
func mayHint(text string) bool {
	for i := range len(text) - 2 {
		for _, hint := range hintsByStart[text[i]|0x20] {
			if text[i+1]|0x20 == hint[1]|0x20 && text[i+2]|0x20 == hint[2]|0x20 {
				return true
			}
		}
	}
	return false
}

// Text masks what looks like a secret: passwords in URLs, assignments such as
// token=..., private keys and the tokens of well-known services.
func Text(text string) string {
	if !mayHint(text) {
		return text
	}
	lower := strings.ToLower(text)
	hinted := func(hint string) bool { return strings.Contains(lower, hint) }
	for _, s := range shapes {
		if slices.ContainsFunc(s.hints, hinted) {
			text = s.pattern().ReplaceAllString(text, "${1}"+Mask+"${2}")
		}
	}
	return text
}

// Clip returns [Text] of text as valid UTF-8 of about limit bytes at most, with
// an ellipsis if it was cut. Its work depends on limit, not on the length of text.
func Clip(text string, limit int) string { return (*Rules)(nil).Clip(text, limit) }

// Clip is [Clip] with these rules too.
func (r *Rules) Clip(text string, limit int) string {
	// Look past the limit, so that a secret that lies across it is still known for one.
	const lookahead = 512
	whole := len(text) <= limit+lookahead
	text = r.mask(Text(strings.ToValidUTF8(text[:min(len(text), limit+lookahead)], "\uFFFD")))
	if whole && len(text) <= limit {
		return text
	}
	end := min(limit, len(text))
	for end > 0 && end < len(text) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}

// Shortest is the length of a secret that is masked. Masking every "1" or "true" would hide the message instead.
const Shortest = 6

// Known returns a function that masks the given secrets, and then what [Text] does.
func Known(secrets []string) func(string) string {
	values := Values(secrets)
	return func(text string) string { return Text(values.Replace(text)) }
}

// Values masks these secrets, and nothing that only looks like one.
func Values(secrets []string) *strings.Replacer {
	secrets = slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); len(line) >= Shortest {
				pairs = append(pairs, line, Mask)
			}
		}
	}
	return strings.NewReplacer(pairs...)
}
