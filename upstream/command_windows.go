package upstream

import (
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"
)

// systemVariables names what programs need in order to run on Windows. The official
// SDKs pass on these too.
var systemVariables = []string{
	"SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "PROCESSOR_ARCHITECTURE",
	"USERNAME", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA",
	"PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432",
}

// searchPath returns the PATH of a server's env, which is usually spelled Path.
func searchPath(env map[string]string) string {
	for name, value := range env {
		if strings.EqualFold(name, "PATH") {
			return value
		}
	}
	return ""
}

// wrapBatch has cmd.exe run a command that is a batch file, as npx is. Windows would
// do that unasked, with the arguments quoted by rules that cmd.exe does not follow.
func wrapBatch(cmd *exec.Cmd) error {
	if cmd.Err != nil {
		return cmd.Err
	}
	path, err := exec.LookPath(cmd.Path) // an absolute one may still lack its extension
	if err != nil || !isBatch(path) {
		return err
	}
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return err
	}
	cmd.Path = filepath.Join(system, "cmd.exe")
	// Or else it looks for programs in cwd first, where the server's users may put files.
	cmd.Env = append(cmd.Env, "NoDefaultCurrentDirectoryInExePath=1")
	cmd.SysProcAttr.CmdLine, err = batchLine(path, cmd.Args[1:])
	return err
}
