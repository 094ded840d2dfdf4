package upstream

import (
	"strings"
	"testing"
)

func TestBatchFilesAreRecognized(t *testing.T) {
	for path, want := range map[string]bool{`C:\npx.cmd`: true, `C:\RUN.BAT`: true, `C:\npx.cmd. .`: true, `C:\node.exe`: false, `C:\a.cmd\node`: false} {
		if got := isBatch(path); got != want {
			t.Errorf("isBatch(%q) = %v", path, got)
		}
	}
}

func TestBatchArgumentsAreQuoted(t *testing.T) {
	got, err := batchLine(`C:\Program Files\npx.cmd`, []string{"-y", "@scope/name@1.2", "", "a&b|c", "x=1", `C:\bare\`, `C:\my files\`})
	want := `cmd.exe /d /e:on /v:off /s /c ""C:\Program Files\npx.cmd" -y @scope/name@1.2 "" "a&b|c" "x=1" C:\bare\ "C:\my files\\""`
	if err != nil || got != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestBatchArgumentsThatCannotBeQuotedAreRefused(t *testing.T) {
	for _, arg := range []string{`secret"`, "secret%PATH%", "secret\n", "secret\r"} {
		if _, err := batchLine(`C:\npx.cmd`, []string{"-y", arg}); err == nil || !strings.Contains(err.Error(), "args[1]") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives %v", arg, err)
		}
	}
	if line, err := batchLine(`C:\%TEMP%\npx.cmd`, nil); err == nil {
		t.Errorf("a path with a variable gives %s", line)
	}
}
