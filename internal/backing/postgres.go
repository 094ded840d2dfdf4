package backing

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a PostgreSQL server. URL leads to an empty database.
type Postgres struct {
	*Server
	URL string
	bin string
}

// StartPostgres starts one.
func StartPostgres(t T) *Postgres {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps it off the PATH
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if found == nil {
		Missing(t, "this needs PostgreSQL's initdb and postgres: install the package postgresql")
	}
	initdb, err := filepath.EvalSymlinks(found[len(found)-1])
	check(t, err)
	p := &Postgres{Server: newServer(t), bin: filepath.Dir(initdb)}
	p.URL, p.kill = p.urlOf("postgres"), syscall.SIGQUIT
	var user *syscall.Credential
	if os.Geteuid() == 0 { // as which it refuses to run
		const nobody = 65534
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		check(t, os.Chown(p.dir, nobody, nobody))
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(context.Background(), p.Program(name), append([]string{"-D", "data"}, args...)...)
		cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: user}
		return cmd
	}
	check(t, os.WriteFile(filepath.Join(p.dir, "password"), []byte(Password), 0o644))
	if out, err := command("initdb", "--no-sync", "--no-locale", "-E", "UTF8", "-U", "gateway", "-A", "scram-sha-256", "--pwfile", "password").CombinedOutput(); err != nil {
		t.Fatal(err, "\n", string(out))
	}
	p.command = func() *exec.Cmd {
		return command("postgres", "-h", "127.0.0.1", "-p", portOf(p.Address), "-k", "", "-c", "fsync=off")
	}
	p.ready = func() error { return Exec(p.URL, "SELECT 1") }
	p.Start()
	return p
}

// Program returns the path of one that comes with the server.
func (p *Postgres) Program(name string) string { return filepath.Join(p.bin, name) }

func (p *Postgres) urlOf(database string) string {
	return "postgres://gateway:" + Password + "@" + p.Address + "/" + database
}

// NewDatabase makes another empty database, or a copy of the one at a URL, and returns its URL.
func (p *Postgres) NewDatabase(copyOf ...string) string {
	name, template := "db"+strings.ToLower(rand.Text()), "template1"
	if copyOf != nil {
		template = filepath.Base(copyOf[0])
	}
	p.await(func() error { return Exec(p.URL, "CREATE DATABASE "+name+" TEMPLATE "+template) })
	return p.urlOf(name)
}

// Exec runs SQL in the database at a URL.
func Exec(url, sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}
