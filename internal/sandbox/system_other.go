//go:build !linux

package sandbox

import "os"

func self() (string, error) { return os.Executable() }

func standBack() {}

func limitData(int) {}
