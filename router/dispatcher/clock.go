package dispatcher

import (
	"fmt"
	"sync"
	"time"

	"github.com/kaon-faas/kaon/router"
	"github.com/kaon-faas/kaon/storage/resource"
)

// clock holds a function to its timeout by the deadline of its connection. It
// stands still while the exchange waits for the caller, whom the gateway times.
type clock struct {
	conn interface{ SetDeadline(time.Time) error }
	spec *resource.FunctionSpec

	mu       sync.Mutex
	left     time.Duration
	since    time.Time
	end      time.Time // which no pause moves; zero if there is none
	deadline time.Time
	pauses   int
	stopped  bool
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func startClock(conn interface{ SetDeadline(time.Time) error }, spec *resource.FunctionSpec) *clock {
	c := &clock{conn: conn, spec: spec, left: seconds(spec.FunctionTimeout), since: time.Now()}
	if c.streaming() {
		c.left = seconds(spec.Streaming.IdleTimeoutSeconds)
		if limit := spec.Streaming.MaxDurationSeconds; limit > 0 {
			c.end = c.since.Add(seconds(limit))
		}
	}
	c.apply()
	return c
}

func (c *clock) streaming() bool { return c.spec.Streaming != nil }

func (c *clock) apply() {
	if c.stopped {
		return
	}
	c.deadline = c.end
	if due := c.since.Add(c.left); c.pauses == 0 && (c.end.IsZero() || due.Before(c.end)) {
		c.deadline = due
	}
	_ = c.conn.SetDeadline(c.deadline) // fails only on a closed connection
}

// pause and resume surround each wait for the caller. They nest, because the
// request and the answer may flow at the same time.
func (c *clock) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses++; c.pauses == 1 {
		c.left -= time.Since(c.since)
		c.apply()
	}
}

func (c *clock) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streaming() { // bytes have moved, so it is not idle
		c.left = seconds(c.spec.Streaming.IdleTimeoutSeconds)
	}
	c.pauses--
	c.since = time.Now()
	c.apply()
}

// cut leaves the exchange at most d more.
func (c *clock) cut(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end = time.Now().Add(d)
	c.apply()
}

// stop lets go of the connection, which the next call may be about to use.
func (c *clock) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
}

func (c *clock) expired() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.deadline.IsZero() && !time.Now().Before(c.deadline)
}

// explain names the limit that an expired clock ran into.
func (c *clock) explain() (reason, message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch s := c.spec.Streaming; {
	case s == nil:
		return router.ReasonTimeout, fmt.Sprintf("the function ran past its timeout of %d s (--fntimeout)", c.spec.FunctionTimeout)
	case c.deadline.Equal(c.end):
		return router.ReasonStreamDuration, fmt.Sprintf("the stream ran past its limit of %d s (--streamingmaxduration)", s.MaxDurationSeconds)
	default:
		return router.ReasonStreamIdle, fmt.Sprintf("the stream was idle for its limit of %d s (--streamingidletimeout)", s.IdleTimeoutSeconds)
	}
}
