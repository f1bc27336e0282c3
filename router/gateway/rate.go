package gateway

import (
	"cmp"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/storage/resource"
)

// maxCallers bounds those of whom a limiter keeps count. Any more share one allowance.
const maxCallers = 20_000

// A limiter is a token bucket for each caller, kept as the time at which that is full again.
type limiter struct {
	interval, burst time.Duration
	perCaller       bool

	mu    sync.Mutex
	full  map[string]time.Time
	swept time.Time
}

// newLimiter returns nil for no limit.
func newLimiter(limit *resource.RateLimit) *limiter {
	if limit == nil {
		return nil
	}
	interval := cmp.Or(limit.Period, &metav1.Duration{Duration: time.Second}).Duration / time.Duration(limit.Requests)
	burst := min(float64(interval)*float64(cmp.Or(limit.Burst, limit.Requests)), 1<<62)
	return &limiter{interval: interval, burst: time.Duration(burst), perCaller: limit.PerCaller, full: map[string]time.Time{}}
}

// take returns 0 if a call is allowed, and otherwise how long it is until one will be.
func (l *limiter) take(caller string, now time.Time) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.full) > 64 && now.Sub(l.swept) > time.Second {
		l.swept = now
		maps.DeleteFunc(l.full, func(_ string, full time.Time) bool { return full.Before(now) })
	}
	if _, known := l.full[caller]; !l.perCaller || !known && len(l.full) >= maxCallers {
		caller = ""
	}
	owed := max(l.full[caller].Sub(now), 0) + l.interval
	if owed > l.burst {
		return owed - l.burst
	}
	l.full[caller] = now.Add(owed)
	return 0
}

func (l *limiter) giveBack(caller string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if full, known := l.full[caller]; known {
		l.full[caller] = full.Add(-l.interval)
	}
}
