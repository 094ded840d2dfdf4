package audit

import (
	"errors"
	"time"

	"golang.org/x/sys/windows"
)

// syncDir does nothing: Windows refuses to flush a folder that is open for reading,
// and NTFS keeps names in its own log, which the flush of a file writes out.
func syncDir(string) error { return nil }

// whenFree opens, renames or deletes a file, and waits a little if it is in use. Windows
// deletes none that is open, as a full segment is until its flush, or any while a command
// or a virus scanner reads it. Nor does it open one that is being deleted.
func whenFree(use func() error) error {
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		err := use()
		inUse := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED) || errors.Is(err, windows.ERROR_DIR_NOT_EMPTY)
		if !inUse || time.Now().After(deadline) {
			return err
		}
	}
}
