package upstream

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// These rules are those of Windows. They build everywhere, so that they are tested everywhere.

var (
	// bareWord needs no quotes, which a batch file would see as part of it.
	bareWord = regexp.MustCompile(`^[\w@+./:\\-]+$`)
	// unquotable is what cmd.exe acts on even between quotes. Its escapes do not
	// help, since a batch file parses its arguments again wherever it uses them.
	unquotable = regexp.MustCompile(`["%\x00-\x1f]`)
)

func isBatch(path string) bool {
	extension := filepath.Ext(strings.TrimRight(path, ". ")) // Windows ignores these at the end of a name
	return strings.EqualFold(extension, ".cmd") || strings.EqualFold(extension, ".bat")
}

// batchLine returns the command line on which cmd.exe runs a batch file and takes each argument as text.
func batchLine(path string, args []string) (string, error) {
	if found := unquotable.FindString(path); found != "" {
		return "", fmt.Errorf("the path of the batch file %s holds %q, which cmd.exe would interpret", path, found)
	}
	words := []string{`"` + path + `"`}
	for i, arg := range args {
		if found := unquotable.FindString(arg); found != "" {
			// The argument is not shown, since it may be a secret.
			return "", fmt.Errorf("args[%d] holds %q, which cannot be passed safely to the batch file %s: put the value in env, or make command the program that the file starts", i, found, path)
		}
		if !bareWord.MatchString(arg) {
			// The program in the end would take a last backslash as escaping the quote.
			arg = `"` + arg + arg[len(strings.TrimRight(arg, `\`)):] + `"`
		}
		words = append(words, arg)
	}
	// No AutoRun commands, no !variables!, and only the outer quotes are removed.
	return `cmd.exe /d /e:on /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}
