package backlog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/bus/journal"
)

// Open reads the journal, and returns the queue as its last writer left it.
// What was running is queued again, with no attempt counted.
func Open(ctx context.Context, b *bus.Bus, cfg Config) (_ *Queue, err error) {
	q := &Queue{
		Config: cfg, bus: b, blobs: b.Blobs(blobBucket), chores: make(chan struct{}, 1), complaints: rate.Sometimes{Interval: time.Minute},
		entries: map[ID]*entry{}, lines: map[lineKey]*line{}, lanes: map[Lane]*lane{}, shares: map[Origin]*usage{}, tails: map[uint64]*entry{},
		seen: newSeenSet(), marks: markSet{byOwner: map[string]map[string]Mark{}}, blobOf: map[ID]bus.Blob{}, freed: map[string]bool{}, watchers: map[ID]chan struct{}{},
	}
	q.alarm = time.AfterFunc(time.Hour, q.onAlarm)
	q.alarm.Stop()
	q.mu.Lock()
	defer q.mu.Unlock()
	past := replay{Queue: q, early: map[ID]placed{}, oldest: time.Now().Add(-cfg.Window).UnixNano()}
	if q.journal, err = journal.Open(ctx, b, streamName, subject, cfg.Log, past.take); err != nil {
		return nil, fmt.Errorf("read the stored events: %w", err)
	}

	slices.SortFunc(past.sightings, func(a, b sighting) int { return cmp.Compare(a.accepted, b.accepted) })
	for _, s := range slices.Compact(past.sightings) {
		q.seen.add(s.identity, s.accepted)
	}
	position := func(e *entry) int64 {
		if e.state == Succeeded {
			return e.due
		}
		return max(e.accepted, e.redriven)
	}
	for _, e := range slices.SortedFunc(maps.Values(q.entries), func(a, b *entry) int { return cmp.Compare(position(a), position(b)) }) {
		switch q.clock = max(q.clock, position(e)); e.state {
		case Succeeded:
			q.keepOutcome(e)
		case Queued, Retrying:
			q.enqueue(e)
		}
	}
	return q, nil
}

// replay rebuilds a queue from its records. Compaction copies records forward
// one by one, so any may come twice, and an event may come after its progress.
type replay struct {
	*Queue
	early     map[ID]placed
	oldest    int64 // of the identities to remember
	sightings []sighting
}

type placed struct {
	Progress
	at journal.Place
}

func (p *replay) take(at journal.Place, text []byte) error {
	r, err := decode(text)
	if err != nil {
		return err
	}
	if accepted := nanos(r.Accepted); r.kind != kindProgress && r.Outlet == "" && accepted >= p.oldest {
		p.sightings = append(p.sightings, sighting{identity: r.Identity, accepted: accepted})
	}
	switch e := p.entries[r.ID]; {
	case r.kind == kindMark:
		p.marks.set(r.Mark, Mark{r.Position, r.note})
	case r.kind == kindEvent && e != nil:
		e.event = at
	case r.kind == kindEvent:
		p.moveMark(r.Mark, r.Position)
		e = p.enter(r, at)
		if early, known := p.early[r.ID]; known {
			r.Progress = early.Progress
			p.apply(e, r, early.at)
			delete(p.early, r.ID)
		}
	case r.kind != kindProgress:
	case e != nil && e.state == Succeeded:
		e.progress = at
	case e != nil:
		p.apply(e, r, at)
	case r.State == Succeeded:
		p.apply(p.enter(r, journal.Place{}), r, at)
	case r.State == removed:
		delete(p.early, r.ID)
	default:
		r.Message, r.Response = "", Response{}
		p.early[r.ID] = placed{r.Progress, at}
	}
	return nil
}
