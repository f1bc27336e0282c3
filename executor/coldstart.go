package executor

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrUnreachable is what an Instance's Specialize wraps if the runtime never got the request.
var ErrUnreachable = errors.New("the instance cannot be reached")

// specialize turns a claim into an instance that has loaded rev. It runs without the lock.
func (e *Executor) specialize(ctx context.Context, f *function, rev *Revision, c claim) (*instance, Traits, error) {
	timeout, asked := e.limitsOf(rev).specialize, time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the function did not load within its specialization timeout of %v", timeout))
	defer cancel()
	for {
		provided := *rev
		var missing error
		provided.Values, missing = valuesOf(e.Cache, rev)
		in, took, err := e.redeem(ctx, f, &provided, &c, missing)
		if err != nil {
			return nil, Traits{}, err
		}
		began := time.Now()
		var traits Traits
		if err = missing; err == nil {
			traits, err = in.Specialize(ctx, &provided)
		}

		e.mu.Lock()
		if err == nil && in.state != loading {
			err = errors.New("the instance exited right after loading the function")
		}
		if err == nil {
			f.load.started(took + time.Since(began))
			in.startTook = time.Since(asked)
			e.mu.Unlock()
			return in, traits, nil
		}
		in.stop(0)
		retry := (in.leaving || c.warm != nil && errors.Is(err, ErrUnreachable)) && ctx.Err() == nil // it was evicted, or died in the pool
		if retry {
			c = e.claim(f, rev)
		}
		e.mu.Unlock()
		if ctx.Err() != nil && !retry {
			return nil, Traits{}, context.Cause(ctx)
		} else if !retry {
			return nil, Traits{}, err
		}
	}
}

// redeem returns a claim's instance, and how long that took to start. If err is set, it starts none.
func (e *Executor) redeem(ctx context.Context, f *function, rev *Revision, c *claim, err error) (*instance, time.Duration, error) {
	if c.warm == nil {
		if err := e.awaitRoom(ctx, f, rev, c); err != nil {
			return nil, 0, err
		}
	}
	if c.warm != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		return c.warm, c.warm.pool.startTook, nil
	}
	began := time.Now()
	var started Instance
	if err == nil {
		started, err = e.Backend.Start(ctx, rev.Environment, rev)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err != nil {
		e.freeRoom()
		return nil, 0, err
	}
	return e.track(started), time.Since(began), nil
}
