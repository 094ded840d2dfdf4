package database

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// The database itself keeps a query from writing. What is read here of a statement's text only refuses more.

// Each matches a statement up to its first word.
var (
	standardOpening = regexp.MustCompile(`^(?:[\s(;]|--[^\n]*|/\*(?s:.*?)\*/)*`)
	mysqlOpening    = regexp.MustCompile(`^(?:[\s(]|(?:#|--[ \t\r])[^\n]*|--\n|/\*(?s:.*?)\*/)*`)
)

// firstWord returns that of a statement in upper case, or "" if it cannot be sure of it.
func firstWord(opening *regexp.Regexp, sql string) string {
	skipped := opening.FindString(sql)
	if strings.Contains(skipped, "/*!") || strings.Contains(skipped, "/*M!") { // which MySQL runs
		return ""
	}
	rest := sql[len(skipped):]
	if end := strings.IndexFunc(rest, func(r rune) bool { return r|0x20 < 'a' || r|0x20 > 'z' }); end >= 0 {
		rest = rest[:end]
	}
	return strings.ToUpper(rest)
}

// sessionWords start the statements that are about later ones. To let them succeed would have a caller think that a change can be undone.
var sessionWords = []string{"BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT", "SAVEPOINT", "RELEASE", "XA", "SET", "USE"}

// vet refuses a caller's statement that the database would take, but should not.
func (d dialect) vet(s statement) error {
	switch word := firstWord(d.opening, s.SQL); {
	case word == "" || strings.Contains(s.SQL, "\x00"):
		return builtin.Mistake("a statement must start with a keyword, and cannot hold a NUL character")
	case slices.Contains(sessionWords, word):
		return builtin.Mistakef("%s cannot be used: each call is one statement, in a session and a transaction of its own", word)
	default:
		return d.refuse(word, s)
	}
}

var (
	// lasting matches the functions whose effect a rollback does not undo, and those that run a text as SQL, which could
	// name them. Before version 16 set_config can lift read-only, and a sequence then stays as it was set.
	lasting = regexp.MustCompile(`(?is)\b(set_config|setseed|query_to_xml\w*|ts_stat|ts_rewrite|crosstab\d?|connectby|dblink\w*|lo_export|pg_logical_emit_message|pg_terminate_backend|pg_cancel_backend)\b|\bU&"|\bupdate\b.*\bpg_settings\b`)
	piping  = regexp.MustCompile(`(?i)\bstd(in|out)\b`)
)

func refusePostgres(word string, s statement) error {
	if found := lasting.FindString(s.SQL); found != "" && !s.Writes {
		return builtin.Mistakef("a query cannot have %.40q in it, since that can have a lasting effect: if it is only a text, give it in params", found)
	} else if word == "COPY" && s.Writes && piping.MatchString(s.SQL) {
		return builtin.Mistake("COPY has no input or output here: use INSERT or SELECT")
	}
	return nil
}

var (
	intoFile   = regexp.MustCompile(`(?i)(outfile|dumpfile)\b`)
	ownAccount = regexp.MustCompile(`(?is)grants\b|create\b.*user\b`)
)

func refuseMySQL(word string, s statement) error {
	if word == "SHOW" && ownAccount.MatchString(s.SQL) {
		return builtin.Mistake("that would show the hash of the account's password")
	} else if !s.Writes && intoFile.MatchString(s.SQL) {
		return errNoRows
	}
	return nil
}

var (
	anyPragma = regexp.MustCompile(`(?i)\bpragma\b`)
	// Others take effect when they are prepared, and some for the whole process.
	harmlessPragma = regexp.MustCompile(`(?i)^\s*pragma\s+(main\.)?(table_x?info|table_list|index_x?info|index_list|foreign_key_(list|check)|(integrity|quick)_check|user_version)\b`)
)

func refuseSQLite(word string, s statement) error {
	if (word == "PRAGMA" || word == "EXPLAIN") && anyPragma.MatchString(s.SQL) && !harmlessPragma.MatchString(s.SQL) {
		return builtin.Mistake("only a PRAGMA that describes tables, indexes or keys can be used")
	} else if word == "VACUUM" || word == "ATTACH" {
		return builtin.Mistakef("%s cannot be used, since it opens another file", word)
	}
	return nil
}
