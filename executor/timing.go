package executor

import "time"

// alarm calls ring once, at the earliest of the times that it has been given.
type alarm struct {
	ring  func()
	timer *time.Timer
	at    time.Time
}

func (a *alarm) by(now, at time.Time) {
	if a.at.After(now) && !at.Before(a.at) {
		return
	}
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(at.Sub(now), a.ring)
	} else {
		a.timer.Reset(at.Sub(now))
	}
}

// backoff counts failures in a row.
type backoff struct {
	failures int
	last     time.Time
}

func (b *backoff) fail()  { b.failures, b.last = b.failures+1, time.Now() }
func (b *backoff) reset() { b.failures = 0 }

// next is the time of the next try: first after one failure, doubling up to longest.
func (b *backoff) next(first, longest time.Duration) time.Time {
	if b.failures == 0 {
		return time.Time{}
	}
	return b.last.Add(min(first<<min(b.failures-1, 16), longest))
}
