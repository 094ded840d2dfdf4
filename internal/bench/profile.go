package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

// writeProfile runs the workloads of one gateway, and merges their CPU profiles.
func writeProfile(path string, only *regexp.Regexp, length time.Duration) error {
	dir, err := os.MkdirTemp("", "gateway-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, merge := filepath.Join(dir, "gateway"), []string{"tool", "pprof", "-proto", "-output", path}
	if _, err := output("go", "build", "-trimpath", "-pgo=off", "-o", binary, gatewayPackage); err != nil {
		return err
	}
	for i, w := range workloads {
		if place := filepath.Join(dir, strconv.Itoa(i)); only.MatchString(w.name) && !w.replicas {
			fmt.Fprintln(os.Stderr, "profiling:", w.name)
			if err := w.profile(binary, place, length); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
			merge = append(merge, place+".pprof")
		}
	}
	_, err = output("go", merge...)
	return err
}

func (w workload) profile(binary, dir string, length time.Duration) error {
	s, err := newStage(context.Background(), binary, dir, w, "--cpu-profile", dir+".pprof")
	defer s.close()
	if err != nil {
		return err
	}
	tokens, err := s.users()
	if err == nil {
		_, err = w.measure(s, target{processes: s.gateways, tool: "up__echo", tokens: tokens, transport: w.transport}, length)
	}
	gateway := s.gateways[0].cmd
	return errors.Join(err, gateway.Process.Signal(syscall.SIGTERM), gateway.Wait())
}
