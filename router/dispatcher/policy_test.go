package dispatcher

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/storage/resource"
)

func TestWaitsBetweenAttempts(t *testing.T) {
	seconds := func(n time.Duration) *metav1.Duration { return &metav1.Duration{Duration: n * time.Second} }
	for want, c := range map[string]struct {
		resource.Delivery
		resource.Retry
		maxAge     *metav1.Duration
		retryAfter string
	}{
		"1s 2s retries exhausted":               {},
		"retries exhausted":                     {Delivery: resource.Delivery{MaxRetries: new(0)}, Retry: resource.Retry{MaxAttempts: 9}},
		"3s 6s 7s retries exhausted":            {Retry: resource.Retry{MaxAttempts: 4, BackoffBase: seconds(3), BackoffCap: seconds(7)}},
		"2s 2s retries exhausted":               {Delivery: resource.Delivery{BackoffMax: seconds(2)}, Retry: resource.Retry{BackoffBase: seconds(3), BackoffCap: seconds(7)}},
		"1s 2s 4s 8s 5s expired":                {Delivery: resource.Delivery{RetryFor: seconds(20)}, Retry: resource.Retry{MaxAttempts: 2}, maxAge: seconds(1)},
		"1s retries exhausted":                  {Delivery: resource.Delivery{RetryFor: seconds(20), MaxRetries: new(1)}},
		"1s 2s expired":                         {Retry: resource.Retry{MaxAttempts: 9}, maxAge: seconds(5)},
		"30s 30s retries exhausted":             {retryAfter: "30"},
		"5m0s 5m0s retries exhausted":           {retryAfter: "86400"},
		"1h0m0s 1h0m0s retries exhausted":       {Delivery: resource.Delivery{BackoffMin: seconds(3600)}},
		"1s 2s 4s retries exhausted":            {Delivery: resource.Delivery{MaxRetries: new(3)}, retryAfter: "soon"},
		"2m0s 4m0s 5m0s 5m0s retries exhausted": {Delivery: resource.Delivery{BackoffMin: seconds(120), MaxRetries: new(4)}},
	} {
		c.Jitter = new(false)
		p, began := newPolicy(&c.Delivery, &resource.Invocation{Retry: &c.Retry, MaxAge: c.maxAge}), time.Unix(1e9, 0)
		var got []string
		for attempts, now := 1, began; !now.IsZero() && attempts < 20; attempts++ {
			due, reason := p.next(now, attempts, began, began, c.retryAfter)
			got, now = append(got, cmp.Or(reason, fmt.Sprint(due.Sub(now)))), due
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestJitterShortensAWaitByAtMostHalf(t *testing.T) {
	p, now, waits := newPolicy(&resource.Delivery{MaxRetries: new(5000)}, new(resource.Invocation)), time.Unix(1e9, 0), map[time.Duration]bool{}
	for attempts := 10; attempts < 1000; attempts++ {
		due, _ := p.next(now, attempts, now, now, "")
		if waits[due.Sub(now)] = true; due.Sub(now) < 150*time.Second || due.Sub(now) > 5*time.Minute {
			t.Fatalf("after %d attempts the wait is %v", attempts, due.Sub(now))
		}
	}
	if len(waits) < 100 {
		t.Errorf("there are only %d different waits", len(waits))
	}
}
