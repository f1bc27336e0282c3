// Package dispatcher is the only thing that invokes functions. It takes calls
// off the bus, borrows an instance for each, and sends the answer back.
//
// Start with dispatcher.go; exchange.go is the HTTP conversation with an instance.
package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/executor"
	"github.com/kaon-faas/kaon/router"
	"github.com/kaon-faas/kaon/storage/resource"
)

// maxUnreachable is how many instances in a row a call may find dead.
const maxUnreachable = 10

// lender is everything that the dispatcher asks of the executor.
type lender interface {
	WithInstance(ctx context.Context, function resource.Key, deadline time.Time, use func(*executor.Slot)) error
}

// Dispatcher runs for one term of the lease.
type Dispatcher struct {
	bus    *bus.Bus
	lender lender
	queue  bus.QueueConfig
	log    *slog.Logger
}

// New returns a Dispatcher, which takes no calls until it runs.
func New(b *bus.Bus, instances lender, queue bus.QueueConfig, log *slog.Logger) *Dispatcher {
	return &Dispatcher{bus: b, lender: instances, queue: queue, log: log}
}

// Run takes calls until ctx ends, and then finishes those that it has taken.
func (d *Dispatcher) Run(ctx context.Context, term bus.Term) error {
	return d.bus.ServeCalls(ctx, term, d.queue, d.handle)
}

func (d *Dispatcher) handle(abort context.Context, in *bus.Incoming) {
	function := resource.Key{Namespace: in.Namespace, Name: in.Function}
	// Only a request of which no byte was sent is tried again, so it still runs at most once.
	for range maxUnreachable {
		sent := false
		err := d.lender.WithInstance(in.Context(), function, in.Deadline, func(slot *executor.Slot) {
			in.Dequeue()
			x := exchange{slot: slot, call: in.Call, caller: in.Context(), out: in}
			sent = x.run(abort)
			if d.log.Enabled(abort, slog.LevelDebug) {
				d.log.Debug("invoked", "function", function, "event_id", in.Event.ID, "instance", slot.Instance(), "status", x.status, "failure", x.reason)
			}
		})
		if err != nil && in.Context().Err() == nil {
			in.Fail(noInstance(function, err))
		}
		if err != nil || sent {
			return
		}
	}
	in.Fail(&bus.Failure{Component: router.ComponentFunction, Reason: router.ReasonRefused, Message: "the function's instances refuse connections"})
}

func noInstance(function resource.Key, err error) *bus.Failure {
	var start *executor.StartError
	switch {
	case errors.Is(err, executor.ErrNoFunction):
		return &bus.Failure{Component: router.ComponentRouter, Reason: router.ReasonNoFunction, Message: fmt.Sprintf("there is no function %q", function.Name)}
	case errors.Is(err, executor.ErrDeadline):
		return &bus.Failure{Component: router.ComponentTimeout, Reason: router.ReasonQueueTimeout, Message: "no instance was free within the queue timeout (--queue-timeout); the call did not run"}
	case errors.As(err, &start):
		return &bus.Failure{Component: router.ComponentExecutor, Reason: router.ReasonSpecialization, Message: `the function could not be started; "kaon fn test" shows why`, Detail: err.Error()}
	}
	return &bus.Failure{Component: router.ComponentExecutor, Reason: router.ReasonUnavailable, Message: "the server is stopping; the call did not run", Detail: err.Error()}
}
