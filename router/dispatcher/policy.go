package dispatcher

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/storage/resource"
)

// policy says how often and how soon a failed event is tried again. A zero limit is none.
type policy struct {
	attempts         int
	retryFor, maxAge time.Duration
	first, longest   time.Duration
	jitter           bool
}

// newPolicy lets the trigger's settings win over the function's.
func newPolicy(trigger *resource.Delivery, function *resource.Invocation) policy {
	retry := cmp.Or(function.Retry, new(resource.Retry))
	first := func(fallback time.Duration, given ...*metav1.Duration) time.Duration {
		if d := cmp.Or(given...); d != nil && d.Duration > 0 {
			return d.Duration
		}
		return fallback
	}
	p := policy{retryFor: first(0, trigger.RetryFor), first: first(time.Second, trigger.BackoffMin, retry.BackoffBase), jitter: retry.Jitter == nil || *retry.Jitter}
	p.longest = first(max(5*time.Minute, p.first), trigger.BackoffMax, retry.BackoffCap)
	if p.retryFor == 0 {
		p.attempts, p.maxAge = cmp.Or(retry.MaxAttempts, 3), first(0, function.MaxAge)
	}
	if trigger.MaxRetries != nil {
		p.attempts = *trigger.MaxRetries + 1
	}
	return p
}

// next returns when to try again after so many attempts, or else why not to.
// began is when the first of them ended, and retryAfter the last answer's header.
func (p policy) next(now time.Time, attempts int, began, eligible time.Time, retryAfter string) (due time.Time, reason string) {
	if p.attempts > 0 && attempts >= p.attempts {
		return due, reasonExhausted
	}
	wait := p.first
	for range min(attempts-1, 62) {
		wait = min(2*wait, p.longest)
	}
	if wait = min(wait, p.longest); p.jitter {
		wait -= rand.N(wait/2 + 1)
	}
	if seconds, err := strconv.ParseUint(retryAfter, 10, 31); err == nil {
		wait = max(wait, min(time.Duration(seconds)*time.Second, p.longest))
	}
	due = now.Add(wait)
	switch end := began.Add(p.retryFor); {
	case p.retryFor > 0 && !now.Before(end), p.maxAge > 0 && due.Sub(eligible) > p.maxAge:
		return time.Time{}, reasonExpired
	case p.retryFor > 0 && due.After(end):
		return end, ""
	}
	return due, ""
}
