package seal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// MinSecretLength is the fewest characters that a secret may have.
const MinSecretLength = 32

// StoredSecret returns the secret kept in dir, and makes one if there is none.
func StoredSecret(dir string) (string, error) {
	secret, err := ReadSecret(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	if err := create(filepath.Join(dir, "secret")); err != nil {
		return "", fmt.Errorf("creating the secret: %w", err)
	}
	return ReadSecret(dir)
}

// ReadSecret returns the secret kept in dir.
func ReadSecret(dir string) (string, error) {
	path := filepath.Join(dir, "secret")
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("reading the secret: %w", err)
	}
	secret := strings.TrimSpace(string(data))
	if len(secret) < MinSecretLength {
		return "", fmt.Errorf("%s holds fewer than %d characters: restore it from a backup, or remove it to get a new secret", path, MinSecretLength)
	}
	return secret, nil
}

// create links a finished file into place, so that two commands that start
// together agree on one secret and neither reads half of it.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".secret-") // mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(rand.Text() + rand.Text() + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
