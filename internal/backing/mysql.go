package backing

import (
	"context"
	"database/sql"
	"os/exec"
	"os/user"
	"path/filepath"

	_ "github.com/go-sql-driver/mysql" // registers the driver
)

// MySQL is a MariaDB server, or a MySQL server if only that is on the PATH. It has the empty database shop.
type MySQL struct {
	*Server
	// Root runs any number of statements there, with every right.
	Root *sql.DB
}

// StartMySQL starts one.
func StartMySQL(t T) *MySQL {
	m := &MySQL{Server: newServer(t)}
	options := []string{"--no-defaults", "--datadir=" + filepath.Join(m.dir, "data"), "--innodb-flush-log-at-trx-commit=0", "--innodb-buffer-pool-size=32M"}
	program, err := exec.LookPath("mysqld")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/mariadbd") // Debian keeps it off a user's PATH
	}
	if err != nil {
		Missing(t, "this needs MariaDB: install the package mariadb-server")
	}
	options = append(options, "--user="+currentUser())
	install := exec.CommandContext(context.Background(), program, append(options, "--initialize-insecure")...)
	if target, _ := filepath.EvalSymlinks(program); filepath.Base(target) == "mariadbd" {
		options = append(options, "--innodb-log-file-size=8M")
		install = exec.CommandContext(context.Background(), "mariadb-install-db", append(options, "--auth-root-authentication-method=normal", "--skip-test-db")...)
	} else {
		options = append(options, "--mysqlx=OFF")
	}
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatal(err, "\n", string(out))
	}
	socket := filepath.Join(m.dir, "socket")
	m.command = func() *exec.Cmd {
		return exec.CommandContext(context.Background(), program, append(options, "--bind-address=127.0.0.1", "--port="+portOf(m.Address), "--socket="+socket, "--secure-file-priv=")...)
	}
	first, err := sql.Open("mysql", "root@unix("+socket+")/")
	check(t, err)
	m.ready = func() error {
		_, err := first.ExecContext(context.Background(), "CREATE DATABASE IF NOT EXISTS shop CHARACTER SET utf8mb4")
		return err
	}
	m.Start()
	m.Root, err = sql.Open("mysql", "root@unix("+socket+")/shop?multiStatements=true")
	check(t, err)
	check(t, first.Close())
	t.Cleanup(func() { _ = m.Root.Close() })
	return m
}

func currentUser() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "nobody"
}

// Account makes one with these grants, and returns its URL.
func (m *MySQL) Account(name string, grants ...string) string {
	statements := "CREATE USER " + name + "@'%' IDENTIFIED BY '" + Password + "'"
	for _, grant := range grants {
		statements += "; GRANT " + grant + " TO " + name + "@'%'"
	}
	_, err := m.Root.ExecContext(context.Background(), statements)
	check(m.t, err)
	return "mysql://" + name + ":" + Password + "@" + m.Address + "/shop"
}
