package upstream

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// inherited names the variables of the gateway that a child gets, beside LC_*. The
// rest may be secrets of the gateway or of other servers.
var inherited = append([]string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TZ", "LANG", "LANGUAGE", "TMPDIR", "TMP", "TEMP",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
}, systemVariables...)

// userDir returns the folder that ${userDir} stands for. Its name is stored data.
// The catalog link has a folder of its own, and runs no calls.
func userDir(dataDir string, owner wire.Owner) string {
	if owner == (wire.Owner{}) {
		return filepath.Join(dataDir, "users", "catalog")
	}
	sum := sha256.Sum256([]byte(owner.Issuer + "\x00" + owner.Subject))
	return filepath.Join(dataDir, "users", fmt.Sprintf("%x", sum[:16]))
}

// disk returns what is the same for replicas whose users have the same folders.
func (p *Pool) disk() string {
	path := filepath.Join(p.dataDir, "users", "id")
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_, _ = file.WriteString(rand.Text())
		_ = file.Close()
	}
	id, _ := os.ReadFile(path)
	return cmp.Or(string(id), rand.Text()) // one that cannot be read is like no other
}

// command returns a server's command for the user whose folder is dir.
func command(c *config.Server, dir string) (*exec.Cmd, error) {
	cwd := config.WithUserDir(c.Cwd, dir)
	if c.UsesUserDir() {
		folder := dir
		if strings.HasPrefix(cwd, dir) {
			folder = cwd
		}
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return nil, err
		}
	}
	if _, err := os.Stat(cwd); err != nil {
		return nil, fmt.Errorf("cwd: %w", err) // starting it would blame the command
	}
	cmd := exec.Command(locate(c)) //nolint:noctx // process.stop ends it, group and all
	if cmd.Err != nil && strings.Contains(c.Command, " ") {
		return nil, fmt.Errorf("%w: command is the program alone, and what follows it goes in args", cmd.Err)
	}
	cmd.Dir = cwd
	for _, arg := range c.Args {
		cmd.Args = append(cmd.Args, config.WithUserDir(arg, dir))
	}
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return !slices.Contains(inherited, name) && !strings.HasPrefix(name, "LC_")
	})
	for name, value := range c.Env {
		cmd.Env = append(cmd.Env, name+"="+config.WithUserDir(value, dir))
	}
	return cmd, nil
}

// locate finds a command on the PATH in the server's own env, as clients do.
func locate(c *config.Server) string {
	for _, folder := range filepath.SplitList(searchPath(c.Env)) {
		if path, err := exec.LookPath(filepath.Join(folder, c.Command)); err == nil && filepath.IsAbs(folder) && !filepath.IsAbs(c.Command) {
			return path
		}
	}
	return c.Command
}
