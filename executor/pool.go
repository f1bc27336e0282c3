package executor

import (
	"context"
	"slices"
	"time"

	"github.com/kaon-faas/kaon/storage/resource"
)

const (
	// A pool without a set size has one instance, and one more for each cold
	// start in the last demandWindow, up to maxAdaptive.
	demandWindow = time.Minute
	maxAdaptive  = 8
	// refillDelay keeps a refill from competing with the cold start that caused it.
	refillDelay  = 25 * time.Millisecond
	startTimeout = 2 * time.Minute
)

// pool is the warm instances of one environment.
type pool struct {
	*Executor
	env       *resource.Environment
	runtimeID string
	closed    bool

	warm      []*instance
	starting  int
	starts    backoff
	startTook time.Duration
	taken     []time.Time // the latest cold starts
	alarm     alarm
}

// setPool gives an environment its pool, or takes it away if env is nil.
func (e *Executor) setPool(key resource.Key, env *resource.Environment) {
	p := e.pools[key]
	if p != nil && (env == nil || p.runtimeID != runtimeID(env)) {
		p.closed = true
		p.plan()
		delete(e.pools, key)
		p = nil
	}
	if env == nil {
		return
	}
	if p == nil {
		p = &pool{Executor: e, runtimeID: runtimeID(env)}
		p.alarm.ring = e.locked(p.plan)
		e.pools[key] = p
	}
	p.env = env
	p.plan()
}

func (p *pool) size(now time.Time) int {
	p.taken = slices.DeleteFunc(p.taken, func(at time.Time) bool { return now.Sub(at) >= demandWindow })
	switch spec := &p.env.Spec; {
	case p.closed:
		return 0
	case spec.Version < 3:
		return 3
	case spec.PoolSize != nil:
		return *spec.PoolSize
	case len(p.taken) > 0:
		p.alarm.by(now, p.taken[0].Add(demandWindow))
	}
	return 1 + len(p.taken)
}

func (p *pool) plan() {
	now := time.Now()
	size := p.size(now)
	for len(p.warm) > size {
		in := p.warm[len(p.warm)-1]
		p.remove(in)
		in.stop(0)
	}
	at := p.starts.next(100*time.Millisecond, time.Minute)
	if n := len(p.taken); n > 0 && at.IsZero() && len(p.warm) > 0 {
		at = p.taken[n-1].Add(refillDelay)
	}
	if now.Before(at) {
		p.alarm.by(now, at)
		return
	}
	for len(p.warm)+p.starting < size && p.starting < 2 && p.room.used < p.MaxInstances && !p.stopped() {
		p.starting++
		p.room.used++
		env := p.env
		p.spawn(func() { p.fill(env) })
	}
}

func (p *pool) fill(env *resource.Environment) {
	ctx, cancel := context.WithTimeout(p.ctx, startTimeout)
	defer cancel()
	began := time.Now()
	started, err := p.Backend.Start(ctx, env, ForPool)
	p.locked(func() {
		p.starting--
		if err != nil {
			p.Log.Warn("could not start a warm instance", "environment", resource.KeyOf(env), "error", err)
			p.starts.fail()
			p.freeRoom()
			return
		}
		if time.Since(p.starts.last) > 10*time.Second {
			p.starts.reset()
		}
		in := p.track(started)
		in.state, in.pool = warm, p
		p.warm, p.startTook = append(p.warm, in), time.Since(began)
		p.plan()
	})()
}

func (p *pool) remove(in *instance) {
	p.warm = slices.DeleteFunc(p.warm, func(other *instance) bool { return other == in })
}

// takeWarm notes a cold start, and returns a warm instance for it if there is one.
func (e *Executor) takeWarm(rev *Revision) (in *instance) {
	env := rev.Environment
	p := e.pools[resource.KeyOf(env)]
	if p == nil || rev.startsAlone() || p.env != env && p.runtimeID != runtimeID(env) {
		return nil
	}
	now := time.Now()
	p.taken = append(p.taken[max(0, len(p.taken)+2-maxAdaptive):], now)
	p.alarm.by(now, now.Add(refillDelay))
	if len(p.warm) > 0 {
		in, p.warm = p.warm[0], p.warm[1:]
		in.state = loading
	}
	return in
}
