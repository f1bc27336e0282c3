package backlog

import (
	"context"
	"errors"
	"time"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/bus/journal"
	"github.com/kaon-faas/kaon/events"
)

const (
	// maxAsking bounds the turns of one lane that wait to be able to start. They are
	// few, so that a waiting HTTP call to the same function is never far from the front.
	maxAsking = 64
	// maxSending bounds the answers of one outlet that are on their way.
	maxSending = 256

	// The most of a response's body that is kept: for a caller who awaits it, and otherwise.
	awaitedBody, otherBody = 256 << 10, 4 << 10
)

// Serve calls work, in a goroutine of its own, for each turn that a lane with
// ready events is given. Once ctx ends it gives no more, and returns when work has.
func (q *Queue) Serve(ctx context.Context, work func(*Turn)) {
	workers := bus.NewWorkers(func(t *Turn) { work(t); t.end() })
	q.mu.Lock()
	q.work = workers.Start
	for _, l := range q.lanes {
		q.staff(l)
	}
	q.setAlarm()
	q.mu.Unlock()

	<-ctx.Done()
	q.mu.Lock()
	q.work = nil
	q.alarm.Stop()
	q.mu.Unlock()
	workers.Stop()
}

func (q *Queue) staff(l *lane) {
	if q.work == nil {
		return
	}
	wanted := min(l.ready(), l.running+2, maxAsking)
	if l.Outlet != "" {
		wanted = min(wanted, maxSending-l.running)
	}
	for ; l.asking < wanted; l.asking++ {
		q.work(&Turn{Lane: l.Lane, q: q, lane: l})
	}
}

// A Turn is the chance to run one of a lane's events. Which one is settled only
// by Take, so nothing waits behind an event that was picked too early.
type Turn struct {
	Lane  Lane
	q     *Queue
	lane  *lane
	asked bool
	job   *Job
}

// A Job is an invocation that is being attempted. If its turn ends before
// Succeed, Retry or Bury is called, it goes back to the queue as it was.
type Job struct {
	Invocation
	// Misses counts the turns in a row that ended so.
	Misses int

	q       *Queue
	entry   *entry
	was     State
	settled bool
}

// Take returns the lane's next job, with its data, or nil if there is none now. It may be called once.
func (t *Turn) Take(ctx context.Context) *Job {
	q, l := t.q, t.lane
	q.mu.Lock()
	t.asked = true
	l.asking--
	var e *entry
	for q.work != nil && e == nil && l.ready() > 0 {
		if e = l.pick(); e.early() { // it was hurried for a function that has since come back
			q.schedule(e)
			e = nil
		}
	}
	if e == nil {
		q.mu.Unlock()
		return nil
	}
	t.job = &Job{q: q, entry: e, was: e.state, Misses: int(e.misses)}
	q.setState(e, Running)
	progress, function := e.summary(), e.line.course.Function
	l.running++
	q.staff(l)
	q.mu.Unlock()

	r, err := q.read(ctx, &e.event)
	if err == nil && r.Blob.Name != "" {
		if r.Event.Data, err = q.blobs.Get(ctx, r.Blob.Name); errors.Is(err, bus.ErrNoBlob) {
			r.Flaw, err = err.Error(), nil
		}
	}
	if err != nil {
		if ctx.Err() == nil {
			q.Log.Warn("could not read an event; trying again", "invocation", e.id, "error", err)
		}
		bus.Pause(ctx, time.Second)
		return nil
	}
	t.job.Invocation = r.Invocation
	t.job.Progress, t.job.Function = progress, function
	return t.job
}

func (e *entry) summary() Progress {
	return Progress{State: e.state, Attempts: int(e.attempts), Began: timeOf(e.began), Due: timeOf(e.due), Redriven: timeOf(e.redriven)}
}

// read returns the record at an entry's place, which compaction may be moving. It is nil if there is none.
func (q *Queue) read(ctx context.Context, place *journal.Place) (*record, error) {
	for tried := (journal.Place{}); ; {
		q.mu.Lock()
		at := *place
		q.mu.Unlock()
		if at.Page == 0 {
			return nil, nil
		}
		text, err := q.journal.Read(ctx, at)
		if err == nil {
			return decode(text)
		} else if at == tried {
			return nil, err
		}
		tried = at
	}
}

func (t *Turn) end() {
	q := t.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if !t.asked {
		t.lane.asking--
	}
	if job := t.job; job != nil {
		if t.lane.running--; !job.settled {
			job.entry.misses = min(job.entry.misses, 254) + 1
			q.setState(job.entry, job.was)
			q.schedule(job.entry)
		}
	}
	q.staff(t.lane)
}

// Succeed ends the job with the Progress that it now has, and queues what follows from it.
func (j *Job) Succeed(ctx context.Context, then ...*Submission) error {
	if j.Outlet != "" {
		return j.settle(ctx, removed, then)
	}
	return j.settle(ctx, Succeeded, then)
}

// Retry keeps the job's place in its key's order, and hands it out again once it is Due.
func (j *Job) Retry(ctx context.Context) error { return j.settle(ctx, Retrying, nil) }

// Bury makes the job a dead letter, and queues what follows from that.
func (j *Job) Bury(ctx context.Context, then ...*Submission) error { return j.settle(ctx, Dead, then) }

// settle does not wait for its records to be durable, but whatever depends on
// them does. What follows is stored first, so a crash can repeat it but not lose it.
func (j *Job) settle(ctx context.Context, state State, then []*Submission) error {
	q, e := j.q, j.entry
	following := make([]*record, len(then))
	for i := 0; i < len(then); {
		var err error
		if following[i], err = prepare(ctx, q.blobs, then[i]); err == nil {
			i++
		} else if q.Log.Warn("could not store an answer; trying again", "invocation", j.ID, "error", err); !bus.Pause(ctx, time.Second) {
			return ctx.Err()
		}
	}

	r := &record{kind: kindProgress}
	if state == Succeeded {
		r.Invocation = Invocation{Origin: j.Origin, Function: j.Function, Awaited: j.Awaited, Accepted: j.Accepted}
		r.Event = events.Event{ID: j.Event.ID, Source: j.Event.Source, Type: j.Event.Type}
	}
	if r.ID = j.ID; state != removed {
		r.Progress = j.Progress
	}
	if r.State = state; state != Retrying {
		r.Due, r.Ended = time.Time{}, time.Now()
	}
	if j.Awaited && state != Retrying {
		r.clip(awaitedBody)
	} else {
		r.clip(otherBody)
	}

	q.mu.Lock()
	j.settled, e.misses = true, 0
	for _, next := range following {
		q.add(next, nil)
	}
	q.write(e, r, func() {
		if state == Retrying {
			q.schedule(e)
		} else {
			q.release(e)
		}
	})
	q.mu.Unlock()
	if q.journal.Busy() {
		return q.journal.Sync(ctx)
	}
	return nil
}

// write appends an entry's progress, and applies it once it is durable. then runs under the lock.
func (q *Queue) write(e *entry, r *record, then func()) {
	e.writing, e.closing = true, r.State == Succeeded || r.State == removed
	q.journal.Append(q.encode(r), func(at journal.Place) {
		q.mu.Lock()
		defer q.mu.Unlock()
		e.writing = false
		q.apply(e, r, at)
		if then(); r.State == Succeeded {
			q.keepOutcome(e)
		}
		if watcher := q.watchers[e.id]; watcher != nil {
			close(watcher)
			delete(q.watchers, e.id)
		}
		if q.wasteful() {
			q.nudge()
		}
	})
}

// apply gives an entry that has not yet succeeded the progress that is stored at a place.
func (q *Queue) apply(e *entry, r *record, at journal.Place) {
	q.charge(e, -1)
	q.live += int64(at.Size) - int64(e.progress.Size)
	e.progress, e.attempts = at, int32(r.Attempts)
	e.began, e.due, e.redriven = nanos(r.Began), nanos(r.Due), nanos(r.Redriven)
	if r.State == Succeeded || r.State == removed {
		q.free(q.blobOf[e.id])
		delete(q.blobOf, e.id)
		q.live -= int64(e.event.Size)
		e.event, e.due = journal.Place{}, nanos(r.Ended)
	} else {
		q.charge(e, 1)
	}
	q.setState(e, r.State)
}
