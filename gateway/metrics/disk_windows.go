package metrics

import "golang.org/x/sys/windows"

// diskSpace returns the bytes that are free for this user on the disk of dir, and its size.
func diskSpace(dir string) (free, size uint64, _ error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, &size, nil)
	}
	return free, size, err
}
