//go:build unix

package metrics

import "golang.org/x/sys/unix"

// diskSpace returns the bytes that are free for this user on the disk of dir, and its size.
func diskSpace(dir string) (free, size uint64, _ error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return stat.Bavail * uint64(stat.Bsize), stat.Blocks * uint64(stat.Bsize), err
}
