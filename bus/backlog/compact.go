package backlog

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/bus/journal"
)

// Run writes the journal, keeps it small, and answers other servers, until ctx ends.
func (q *Queue) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return q.journal.Run(ctx) })
	q.respond(ctx, g)
	g.Go(func() error {
		const thorough = 10 * time.Minute
		for last := time.Now(); ; {
			select {
			case <-time.After(bus.UntilTick(time.Second)):
			case <-q.chores:
			case <-ctx.Done():
				return nil
			}
			deep := time.Since(last) > thorough
			if deep {
				last = time.Now()
			}
			if err := q.tidy(ctx, deep); err != nil && ctx.Err() == nil {
				q.Log.Warn("could not tidy the stored events", "error", err)
				bus.Pause(ctx, time.Second)
			}
		}
	})
	return g.Wait()
}

func (q *Queue) nudge() {
	select {
	case q.chores <- struct{}{}:
	default:
	}
}

// tidy drops what has expired. A deep one also goes after what is too little to be urgent.
func (q *Queue) tidy(ctx context.Context, deep bool) error {
	q.mu.Lock()
	now := time.Now()
	q.forgetSeen(now)
	for i := range q.history {
		q.forgetOutcomes(&q.history[i], now)
	}
	var excess int64
	if waste := q.journal.Size() - q.needed(); q.wasteful() || deep && waste > q.needed()+(4<<10) {
		excess = q.journal.Size()
	}
	q.mu.Unlock()

	for excess > 0 {
		marksSaved, r := false, new(record)
		removed, err := q.journal.Trim(ctx, max(q.slack()/4, 1), func(at journal.Place, text []byte) error {
			*r = record{}
			if err := r.read(text, outline); err != nil {
				return err
			}
			q.mu.Lock()
			defer q.mu.Unlock()
			if r.Mark != "" && !marksSaved {
				marksSaved = true
				for name, mark := range q.marks.matching("") {
					q.setMark(name, mark)
				}
			}
			q.save(r, at, text)
			return nil
		})
		if err != nil {
			return err
		}
		q.mu.Lock()
		if excess -= removed; removed == 0 || !deep && q.journal.Size()-q.needed() < q.needed()/4+q.slack()/2 {
			excess = 0
		}
		q.mu.Unlock()
	}
	return q.sweep(ctx, deep)
}

// needed is about what the journal would take with nothing stale in it.
func (q *Queue) needed() int64 {
	const markSize = 256
	return q.live + int64(q.seen.len())*seenSize + int64(q.marks.count)*markSize
}

func (q *Queue) slack() int64 { return min(128<<20, q.MaxBytes/4) }

// wasteful lets stale records pile up in proportion to the rest, so that copying the rest costs little for each.
func (q *Queue) wasteful() bool { return q.journal.Size()-q.needed() > q.needed()/2+q.slack() }

// save appends again a record that is about to be trimmed, if it is still needed.
// One that a record on its way will replace must not be: it would land behind that.
func (q *Queue) save(r *record, at journal.Place, text []byte) {
	var place *journal.Place
	switch e := q.entries[r.ID]; {
	case e == nil:
	case r.kind == kindEvent && !e.closing && e.event == at:
		place = &e.event
	case r.kind == kindProgress && !e.writing && e.progress == at:
		place = &e.progress
	}
	if place != nil {
		q.journal.Append(text, func(moved journal.Place) {
			q.mu.Lock()
			defer q.mu.Unlock()
			if *place == at {
				*place = moved
			}
		})
	} else if r.kind == kindSeen && time.Since(r.Accepted) <= q.Window {
		q.journal.Append(text, nil)
	} else if accepted, known := q.seen.find(r.Identity); known && accepted == nanos(r.Accepted) {
		seen := record{kind: kindSeen}
		seen.Identity, seen.Accepted = r.Identity, r.Accepted
		q.journal.Append(q.encode(&seen), nil)
	}
}

func (q *Queue) free(blob bus.Blob) {
	if blob.Name != "" {
		q.freed[blob.Name] = true
		q.nudge()
	}
}

// sweep deletes the blobs that have been freed and, if deep, those whose event was never stored.
func (q *Queue) sweep(ctx context.Context, deep bool) error {
	q.mu.Lock()
	freed, wanted := q.freed, map[string]bool{}
	if len(freed) == 0 && !deep {
		q.mu.Unlock()
		return nil
	}
	q.freed = map[string]bool{}
	for _, blob := range q.blobOf {
		wanted[blob.Name] = true
	}
	q.mu.Unlock()
	return q.blobs.Sweep(ctx, func(name string, stored time.Time) bool {
		return !wanted[name] && (freed[name] || time.Since(stored) > time.Hour)
	})
}

// history is the invocations that have succeeded, oldest first.
type history struct {
	fifo[*entry]
	bytes int64
}

const (
	maxOutcomes     = 100_000
	maxOutcomeBytes = 256 << 20
)

func (q *Queue) keepOutcome(e *entry) {
	h := &q.history[0]
	if e.line.awaited {
		h = &q.history[1]
	}
	h.push(e)
	h.bytes += int64(e.progress.Size)
	q.forgetOutcomes(h, time.Now())
}

func (q *Queue) forgetOutcomes(h *history, now time.Time) {
	for h.len() > 0 && (h.len() > maxOutcomes || h.bytes > min(maxOutcomeBytes, q.MaxBytes/8) || h.first().due < now.Add(-q.History).UnixNano()) {
		e := h.pop()
		h.bytes -= int64(e.progress.Size)
		q.setState(e, removed)
	}
}
