package main

import (
	"context"
	"fmt"
	"time"
)

// addedLatency is the row for what one client waits longer than it would for the server itself.
func addedLatency(binary, dir string, rounds int, length time.Duration) (row string, _ error) {
	w := workload{name: oneClient, client: legacy, server: "legacy", reach: 1.2}
	s, err := newStage(context.Background(), binary, dir, w)
	defer s.close()
	if err != nil {
		return "", err
	}
	tokens, err := s.users()
	if err != nil {
		return "", err
	}
	var medians [3][]float64
	for range rounds {
		for i, side := range []target{{processes: s.floors, tool: "echo"}, {processes: s.gateways, tool: "up__echo"}, {processes: processes{s.upstream}, tool: "echo"}} {
			side.tokens = tokens
			waited, err := w.medianWait(side, length)
			if err != nil {
				return "", err
			}
			medians[i] = append(medians[i], waited)
		}
	}
	t := &trial{stage: s}
	for round, direct := range medians[2] {
		t.costs[0], t.costs[1] = append(t.costs[0], medians[0][round]-direct), append(t.costs[1], medians[1][round]-direct)
	}
	return fmt.Sprintln(t.row(w)), nil
}

const oneClient = "one client: added median latency"

// medianWait is in microseconds.
func (w workload) medianWait(t target, length time.Duration) (float64, error) {
	c, err := t.dial(w.client)
	if err != nil {
		return 0, err
	}
	defer c.close()
	defer c.endSessions()
	var waits []float64
	err = c.addUser(0)
	for end := time.Now().Add(length); err == nil && time.Now().Before(end); {
		began := time.Now()
		err = w.operate(c)
		waits = append(waits, time.Since(began).Seconds()*1e6)
	}
	if err != nil {
		return 0, err
	}
	return median(waits), nil
}
