package triggers

import (
	"context"
	"time"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/bus/backlog"
	"github.com/kaon-faas/kaon/events"
	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/resource"
	"github.com/kaon-faas/kaon/storage/schedule"
)

const (
	// A time that passed less than justMissed ago is still on time when a timer starts.
	justMissed = 2 * time.Second
	// A running timer that is this late was asleep with its machine, or held up by a full queue.
	asleep = time.Minute
)

// prepareTimer keeps the last scheduled time as the trigger's mark. That moves
// in the same write that stores the tick, so no time can give two, or none.
func (r *runner) prepareTimer(t *resource.TimeTrigger) (func(context.Context) error, error) {
	times, err := schedule.Parse(t.Spec.Cron, t.Spec.TimeZone, t.CreationTimestamp.Time)
	if err != nil {
		return nil, err
	}
	markName, note := r.origin.UID+"/timer", t.Spec.Cron+" "+t.Spec.TimeZone
	if mark := r.Queue.Mark(markName); mark.Note != note {
		from := time.Now() // a new schedule has missed nothing
		if mark.Note == "" && !r.Paused {
			from, _ = r.began()
		}
		r.Queue.SetMark(markName, backlog.Mark{Position: max(mark.Position, uint64(from.Unix())), Note: note})
	}
	r.verdict = storage.Verdict{OK: true, Reason: "Scheduled"}

	return func(ctx context.Context) error {
		last := time.Unix(int64(r.Queue.Mark(markName).Position), 0)
		for last = catchUp(times, t.Spec.CatchUp, last, time.Now()); ctx.Err() == nil; {
			next, now := times.Next(last), time.Now()
			if next.IsZero() {
				return nil
			} else if next.After(now) {
				bus.Pause(ctx, min(next.Sub(now), 10*time.Second)) // the wall clock can jump
				continue
			} else if now.Sub(next) > asleep {
				if caughtUp := catchUp(times, t.Spec.CatchUp, last, now); !times.Next(caughtUp).Equal(next) {
					last = caughtUp
					continue
				}
			}
			var err error
			if r.Paused {
				err = r.Queue.Advance(ctx, markName, uint64(next.Unix()))
			} else {
				_, err = r.Queue.Submit(ctx, r.tick(t, next, markName))
			}
			if err != nil {
				return err
			}
			last = next
		}
		return nil
	}, nil
}

// catchUp returns the time after which a timer is to fire, having missed all since last.
func catchUp(times *schedule.Schedule, policy string, last, now time.Time) time.Time {
	if policy == resource.CatchUpAll {
		return last
	}
	latest := times.Latest(last, now)
	switch {
	case latest.IsZero():
		return last
	case policy == resource.CatchUpNone && now.Sub(latest) > justMissed:
		return latest
	}
	return latest.Add(-time.Second)
}

func (r *runner) tick(t *resource.TimeTrigger, at time.Time, mark string) *backlog.Submission {
	at = at.UTC()
	s := &backlog.Submission{Mark: mark, Position: uint64(at.Unix()), Invocation: backlog.Invocation{
		Origin: r.origin, Function: t.Spec.FunctionRef.Name,
		Event: events.Event{
			ID: r.origin.UID + "-" + at.Format("20060102T150405Z"), Type: events.TypeTimerTick, Time: at.Format(time.RFC3339),
			Source: resource.KindTimeTrigger.Source(r.name.key),
		},
		Request: bus.Request{Method: t.Spec.Method, Target: t.Spec.Subpath, Header: bus.Header(bus.AppendHeader(nil, "X-Fission-Timer-Name", t.Name))},
	}}
	if !t.Spec.AllowOverlap {
		s.Order = "timer"
	}
	return s
}
