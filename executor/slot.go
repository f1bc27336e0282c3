package executor

import (
	"context"
	"slices"
	"time"

	"github.com/kaon-faas/kaon/logging"
	"github.com/kaon-faas/kaon/storage/resource"
)

// A Slot is the right to make one call to one instance.
type Slot struct {
	// Revision is what the instance has loaded.
	Revision *Revision
	// Exclusive means that the function counts on having no other call in this instance.
	Exclusive bool

	instance *instance
	began    time.Time
	conn     *Conn
	unfit    string
}

// Instance returns the instance's name.
func (s *Slot) Instance() string { return s.instance.Name() }

// Output is to be told of the call.
func (s *Slot) Output() *logging.Output {
	return s.instance.Output(resource.KeyOf(s.Revision.Function))
}

// ColdStart returns how long the instance took to start, and when it was ready, if that was after the given time.
func (s *Slot) ColdStart(after time.Time) (took time.Duration, ready time.Time) {
	if in := s.instance; in.since.After(after) { // neither changes once it serves
		return in.startTook, in.since
	}
	return 0, time.Time{}
}

// Retire says that the instance must get no more calls, because it has crashed,
// hangs, or may still be at work on a call that was given up.
func (s *Slot) Retire(why string) { s.unfit = why }

// A waiter is a call in its function's queue.
type waiter struct {
	done chan struct{} // closed when slot or err is set
	slot *Slot
	err  error
}

// WithInstance waits its turn for a slot of the function, starting an instance
// if that is worth it, and lends the slot to use. Once ctx has ended or the
// deadline has passed, use is not called.
func (e *Executor) WithInstance(ctx context.Context, key resource.Key, deadline time.Time, use func(*Slot)) error {
	select {
	case <-e.ready:
	default:
		select {
		case <-e.ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	f, slot, w, err := e.ask(key)
	if w != nil {
		slot, err = e.await(ctx, f, w, deadline)
	}
	if err != nil {
		return err
	}
	used := false
	defer func() { e.giveBack(f, slot, used) }()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if time.Now().After(deadline) {
		return ErrDeadline
	}
	used = true
	use(slot)
	return nil
}

// ask returns a slot at once, or else a place in the queue.
func (e *Executor) ask(key resource.Key) (*function, *Slot, *waiter, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped() {
		return nil, nil, nil, ErrStopping
	}
	f := e.functions[key]
	if f == nil {
		e.reconcile(key) // the cache may have it, and be about to say so
		if f = e.functions[key]; f == nil {
			return nil, nil, nil, ErrNoFunction
		}
	}
	if len(f.waiters) == 0 {
		if slot := f.freeSlot(); slot != nil {
			return f, slot, nil, nil
		}
	}
	w := &waiter{done: make(chan struct{})}
	if f.waiters = append(f.waiters, w); len(f.waiters) == 1 {
		f.load.backlogSince = time.Now()
		f.plan()
	}
	return f, nil, w, nil
}

func (e *Executor) await(ctx context.Context, f *function, w *waiter, deadline time.Time) (*Slot, error) {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	err := ErrDeadline
	select {
	case <-w.done:
		return w.slot, w.err
	case <-timer.C:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if i := slices.Index(f.waiters, w); i >= 0 {
		f.waiters = slices.Delete(f.waiters, i, i+1)
		return nil, err
	}
	return w.slot, w.err
}

func (e *Executor) giveBack(f *function, slot *Slot, used bool) {
	in, now := slot.instance, time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	in.keepConn(slot.conn, now)
	in.running--
	in.lastUsed = now
	if slot.unfit != "" {
		if !in.unfit && !e.stopped() {
			e.Log.Warn("replacing an instance", "function", f.key, "instance", in.Name(), "cause", slot.unfit)
		}
		in.unfit = true
		f.retire(in)
		if in.running == 0 {
			// Its call may still be running, so it counts against concurrency until it is gone.
			e.mu.Unlock()
			select {
			case <-in.Done():
			case <-e.ctx.Done():
			}
			e.mu.Lock()
		}
	} else if in.state != serving {
		f.retire(in)
	}
	if used && slot.unfit == "" {
		f.starts.reset()
		f.load.finished(now, now.Sub(slot.began), in.calls == 1)
	}
	f.running--
	if f.grant(); in.state != serving {
		f.plan()
	}
}

// grant gives free slots to the calls that have waited longest.
func (f *function) grant() {
	for len(f.waiters) > 0 {
		w := f.waiters[0]
		if w.slot = f.freeSlot(); w.slot == nil {
			return
		}
		f.waiters[0], f.waiters = nil, f.waiters[1:]
		close(w.done)
	}
}

func (f *function) failWaiters(err error) {
	for _, w := range f.waiters {
		w.err = err
		close(w.done)
	}
	f.waiters = nil
}

// freeSlot takes a slot in the least busy instance. Ties go to the oldest, so
// that those a burst left behind fall idle and are reaped.
func (f *function) freeSlot() *Slot {
	if f.spare() <= 0 {
		return nil
	}
	var best *instance
	live := 0
	for _, in := range f.instances {
		if in.state != serving {
			continue
		}
		if live++; best == nil || in.running < best.running {
			best = in
		}
		if best.running == 0 {
			break
		}
	}
	if best == nil {
		return nil
	}
	slots := f.limits.slots
	elastic := f.limits.elastic && !best.traits.Serial
	if elastic && (f.limits.managed || live >= f.limits.max) {
		slots = max(slots, elasticSlots)
	}
	if best.running >= slots {
		return nil
	}

	now := time.Now()
	if f.running == 0 {
		f.load.progress = now
	}
	f.running++
	best.running++
	best.calls++
	if f.limits.once {
		best.state = retired
	}
	return &Slot{Revision: best.revision, Exclusive: slots == 1 && !elastic, instance: best, began: now, conn: best.takeConn()}
}

// spare is how many more calls may run at once. Calls on instances of earlier
// revisions count too, so that concurrency holds through an update.
func (f *function) spare() int {
	if f.limits.elastic {
		return f.limits.max*max(f.limits.slots, elasticSlots) - f.running
	}
	return f.limits.max*f.limits.slots - f.running
}
