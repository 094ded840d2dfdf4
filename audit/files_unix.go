//go:build unix

package audit

import (
	"errors"
	"os"
)

// syncDir puts the names of a folder's files on the disk.
func syncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// whenFree opens, renames or deletes a file at once, since it does not matter here who has it open.
func whenFree(use func() error) error { return use() }
