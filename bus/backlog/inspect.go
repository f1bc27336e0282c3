package backlog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/bus/journal"
	"github.com/kaon-faas/kaon/events"
)

// MaxList is the most invocations in one listing.
const MaxList = 500

// A Query picks invocations of one namespace. An empty field picks all.
type Query struct {
	Namespace, Function, Trigger string
	State                        string
	IDs                          []ID
	// Before leaves out what was accepted at that time or later.
	Before time.Time
	Limit  int
}

func (q *Queue) find(query Query) (found []*entry) {
	before := cmp.Or(nanos(query.Before), nanos(lastTime))
	consider := func(e *entry) {
		l := e.line
		if l.origin.Namespace == query.Namespace && e.accepted < before && (l.outlet == "" || e.state == Dead) &&
			cmp.Or(query.Function, l.course.Function) == l.course.Function && cmp.Or(query.Trigger, l.origin.Name) == l.origin.Name &&
			(query.State == "" || query.State == e.state.String()) {
			found = append(found, e)
		}
	}
	for _, id := range query.IDs {
		if e := q.entries[id]; e != nil {
			consider(e)
		}
	}
	if len(query.IDs) == 0 {
		for _, e := range q.entries {
			consider(e)
		}
	}
	return found
}

func oldestFirst(a, b *entry) int { return cmp.Compare(a.accepted, b.accepted) }

// describe returns an invocation as it stands, or nil if it has just been forgotten.
func (q *Queue) describe(ctx context.Context, e *entry) (*Invocation, error) {
	event, eventErr := q.read(ctx, &e.event)
	progress, progressErr := q.read(ctx, &e.progress)
	q.mu.Lock()
	defer q.mu.Unlock()
	if progress != nil && progress.State == Succeeded {
		event, eventErr = progress, nil
	}
	if err := cmp.Or(eventErr, progressErr); e.state == removed || event == nil && err == nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	in := event.Invocation
	if progress != nil {
		in.Progress = progress.Progress
	}
	if in.State != Succeeded {
		in.Function = e.line.course.Function
	}
	if e.state == Running && in.State != Succeeded && in.State != Dead {
		in.State = Running
	} else if e.state == Retrying && in.State == Retrying {
		in.Due = timeOf(e.due)
	}
	return &in, nil
}

// list returns the newest invocations first, without their bodies.
func (q *Queue) list(ctx context.Context, query Query) (list []Invocation, _ error) {
	q.mu.Lock()
	found := q.find(query)
	q.mu.Unlock()
	slices.SortFunc(found, oldestFirst)
	short := func(text string) string { return strings.ToValidUTF8(text[:min(len(text), 200)], "") }
	for _, e := range slices.Backward(found) {
		if len(list) >= min(cmp.Or(query.Limit, MaxList), MaxList) {
			break
		}
		in, err := q.describe(ctx, e)
		if err != nil {
			return nil, err
		} else if in != nil {
			in.Event = events.Event{ID: short(in.Event.ID), Source: short(in.Event.Source), Type: short(in.Event.Type)}
			in.Request, in.Response, in.Flaw, in.Message = bus.Request{}, Response{Status: in.Response.Status}, "", short(in.Message)
			list = append(list, *in)
		}
	}
	return list, nil
}

// get returns an invocation, or nil. It first waits up to wait for it to succeed or die.
func (q *Queue) get(ctx context.Context, namespace string, id ID, wait time.Duration) (*Invocation, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		q.mu.Lock()
		e := q.entries[id]
		if e == nil || e.line.origin.Namespace != namespace {
			q.mu.Unlock()
			return nil, nil
		} else if e.state == Succeeded || e.state == Dead || waiting.Err() != nil {
			q.mu.Unlock()
			return q.describe(ctx, e)
		}
		changed := cmp.Or(q.watchers[id], make(chan struct{}))
		q.watchers[id] = changed
		q.mu.Unlock()
		if err := q.journal.Await(waiting, changed); errors.Is(err, journal.ErrClosed) {
			return nil, err
		}
	}
}

// revive queues dead letters again, in their first order, or with state removed purges them.
func (q *Queue) revive(ctx context.Context, query Query, state State) (n int, _ error) {
	query.State = Dead.String()
	q.mu.Lock()
	found := q.find(query)
	q.mu.Unlock()
	slices.SortFunc(found, oldestFirst)
	for part := range slices.Chunk(found, 1000) {
		q.mu.Lock()
		for _, e := range part {
			if e.state != Dead || e.writing {
				continue
			}
			r := &record{kind: kindProgress}
			r.ID, r.State, r.Redriven = e.id, state, timeOf(q.now())
			q.write(e, r, func() {
				if state == Queued {
					q.enqueue(e)
				}
			})
			n++
		}
		q.mu.Unlock()
		if err := q.journal.Sync(ctx); err != nil {
			return n, err
		}
	}
	return n, nil
}

// A Tally counts the invocations of one origin and function.
type Tally struct {
	Origin                          Origin
	Function                        string
	Queued, Running, Retrying, Dead int
	// Answers counts those that wait to be published.
	Answers int
}

// Oldest returns, for each function, when the oldest of its events was accepted that are due and have not ended. It looks at every one.
func (q *Queue) Oldest() map[Lane]time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	oldest, now := map[*line]int64{}, time.Now().UnixNano()
	for _, l := range q.lines {
		if l.outlet == "" && l.counts[Queued]+l.counts[Running]+l.counts[Retrying] > 0 {
			oldest[l] = now
		}
	}
	for _, e := range q.entries {
		if len(oldest) == 0 {
			break
		} else if since := max(e.accepted, e.redriven); e.state < Succeeded && since < oldest[e.line] {
			if e.attempts == 0 {
				since = max(since, e.due)
			}
			oldest[e.line] = min(since, oldest[e.line])
		}
	}
	lanes := map[Lane]time.Time{}
	for l, since := range oldest {
		if known, ok := lanes[l.lane.Lane]; !ok || timeOf(since).Before(known) {
			lanes[l.lane.Lane] = timeOf(since)
		}
	}
	return lanes
}

// Used returns the share of the queue's room that is taken, from 0 to 1.
func (q *Queue) Used() float64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return max(float64(q.used.count)/float64(4*q.PerFunction), float64(q.used.bytes)/float64(q.MaxBytes))
}

// Tallies counts what a namespace has waiting and dead or, with "", what all have.
func (q *Queue) Tallies(namespace string) (all []Tally) {
	type owner struct {
		origin   Origin
		function string
	}
	places := map[owner]int{}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, l := range q.lines {
		c := &l.counts
		if cmp.Or(namespace, l.origin.Namespace) != l.origin.Namespace || c[Queued]+c[Running]+c[Retrying]+c[Dead] == 0 {
			continue
		}
		i, known := places[owner{l.origin, l.course.Function}]
		if !known {
			i, all = len(all), append(all, Tally{Origin: l.origin, Function: l.course.Function})
			places[owner{l.origin, l.course.Function}] = i
		}
		t := &all[i]
		if t.Dead += c[Dead]; l.outlet != "" {
			t.Answers += c[Queued] + c[Running] + c[Retrying]
		} else {
			t.Queued, t.Running, t.Retrying = t.Queued+c[Queued], t.Running+c[Running], t.Retrying+c[Retrying]
		}
	}
	slices.SortFunc(all, func(a, b Tally) int {
		return cmp.Or(cmp.Compare(a.Function, b.Function), cmp.Compare(a.Origin.Name, b.Origin.Name))
	})
	return all
}
