package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// stop hands this replica's work over to the others, and ends what is left of it. A
// signal ends the waiting.
func (d *daemon) stop(ctx context.Context, signals <-chan os.Signal) {
	limits := d.gateway.Config().Shutdown
	slog.Info("stopping; a second signal cancels running calls", "timeout", limits.Timeout)
	patient, hurry := context.WithTimeout(ctx, limits.Timeout)
	defer hurry()
	go func() {
		select {
		case <-signals:
			hurry()
		case <-patient.Done():
		}
	}()
	d.front.Leave()
	if wire.Sleep(patient, limits.Delay) && limits.Delay > 0 {
		// Shutdown would drop the connections that are accepted and not yet read.
		_ = d.listener.Close()
		wire.Sleep(patient, 100*time.Millisecond)
	}
	d.gateway.Retire()
	d.front.Drain()
	d.drain(patient)

	d.cancelRequests(gateway.ErrStopping)
	d.replicas.Cancel(gateway.ErrStopping)
	d.front.Cancel()
	d.gateway.Cancel()
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	d.drain(brief) // for their errors to reach the clients
	_ = d.server.Close()
}

// drain waits for running calls, those for other replicas' clients too.
func (d *daemon) drain(ctx context.Context) {
	_ = d.server.Shutdown(ctx)
	for ctx.Err() == nil && (d.front.Busy() || d.replicas.Busy() || d.replicas.Shared() && d.gateway.Busy()) {
		wire.Sleep(ctx, 10*time.Millisecond)
	}
}
