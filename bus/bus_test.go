package bus_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/bus/bustest"
	"github.com/kaon-faas/kaon/events"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// background runs work until stop is called or the test ends.
func background(t *testing.T, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestOneServerAtATimeHoldsTheLease(t *testing.T) {
	host := bustest.Start(t)
	var holders atomic.Int32
	won, stops := make(chan string), map[string]func(){}
	for _, name := range []string{"a", "b", "c"} {
		b := bustest.Join(t, host)
		stops[name] = background(t, func(ctx context.Context) {
			b.Lead(ctx, name, func(ctx context.Context, term bus.Term) error {
				if holders.Add(1) != 1 {
					t.Error("two servers hold the lease")
				}
				defer holders.Add(-1)
				won <- name
				if <-ctx.Done(); term.Held.Err() != nil {
					t.Error("a planned stop gave up the lease before its work had ended")
				}
				return nil
			})
		})
	}
	for range 3 {
		stops[<-won]()
	}
}

func TestAServerThatRestartsTakesItsLeaseBack(t *testing.T) {
	host := bustest.Start(t)
	terms := make(chan bus.Term, 2)
	lead := func() (stop func()) {
		b := bustest.Join(t, host)
		return background(t, func(ctx context.Context) {
			b.Lead(ctx, "same", func(ctx context.Context, term bus.Term) error { terms <- term; <-ctx.Done(); return nil })
		})
	}
	lead() // which stands for the crashed one, and would keep the lease from anyone else for ever
	old := <-terms
	lead()
	if renewed := <-terms; renewed.ID == old.ID {
		t.Error("a term's ID was used twice")
	}
	<-old.Held.Done()
}

// serve runs a dispatcher on a connection of its own, and returns a caller on another.
func serve(t *testing.T, handle func(context.Context, *bus.Incoming)) (*bus.Caller, *bus.Bus) {
	host := bustest.Start(t)
	dispatcher := bustest.Join(t, host)
	background(t, func(ctx context.Context) {
		dispatcher.Lead(ctx, "d", func(ctx context.Context, term bus.Term) error {
			return dispatcher.ServeCalls(ctx, term, bus.QueueConfig{PerFunction: 10, Grace: time.Second}, handle)
		})
	})
	caller := bus.NewCaller(host)
	background(t, caller.Run)
	return caller, dispatcher
}

func newCall() *bus.Call {
	return &bus.Call{Namespace: "n", Function: "f", Event: events.Event{ID: "1", Source: "/", Type: "t"}, Deadline: time.Now().Add(time.Minute)}
}

type countingReader struct{ n atomic.Int64 }

func (r *countingReader) Read(p []byte) (int, error) { r.n.Add(int64(len(p))); return len(p), nil }

func TestAPipedBodyIsReadOnlyAsFastAsItIsUsed(t *testing.T) {
	body := new(countingReader)
	caller, _ := serve(t, func(_ context.Context, in *bus.Incoming) {
		if body.n.Load() != 0 {
			t.Error("the body was read before the call had started")
		}
		for used := int64(1 << 20); used <= 8<<20; used += 1 << 20 {
			if _, err := io.CopyN(io.Discard, in.Body, 1<<20); err != nil || body.n.Load() > used+512<<10 {
				t.Errorf("%d bytes were read when %d had been used; error %v", body.n.Load(), used, err)
			}
		}
		in.Answer(&bus.Answer{Status: 200, Data: []byte("enough")})
	})
	call := newCall()
	call.Body, call.Length = body, -1
	if answer, err := caller.Call(t.Context(), call); err != nil || string(answer.Data) != "enough" {
		t.Errorf("got %+v, %v", answer, err)
	}
}

func TestACallIsLostWithItsDispatcherAndNotSentAgain(t *testing.T) {
	arrived := make(chan struct{}, 2)
	caller, dispatcher := serve(t, func(abort context.Context, _ *bus.Incoming) { arrived <- struct{}{}; <-abort.Done() })
	go func() { <-arrived; dispatcher.Close() }()
	if _, err := caller.Call(t.Context(), newCall()); !errors.Is(err, bus.ErrLost) || len(arrived) > 0 {
		t.Errorf("got %v, with %d repeats", err, len(arrived))
	}
}

func TestCallsAreRefusedWithoutRunning(t *testing.T) {
	caller := bus.NewCaller(bustest.Start(t))
	call := newCall()
	call.Deadline = time.Now()
	if _, err := caller.Call(t.Context(), call); !errors.Is(err, bus.ErrNoDispatcher) {
		t.Errorf("with no dispatcher: %v", err)
	}
	caller, _ = serve(t, func(context.Context, *bus.Incoming) { t.Error("it ran") })
	call = newCall()
	call.Request.Target = strings.Repeat("x", 70_000)
	if _, err := caller.Call(t.Context(), call); !errors.Is(err, bus.ErrTooLarge) {
		t.Errorf("with headers too large: %v", err)
	}
}
