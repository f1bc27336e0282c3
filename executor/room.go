package executor

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// room counts instances against MaxInstances, from before they start until they are gone.
type room struct {
	used int
	// queue holds the starts that wait for an instance to go, first come first served.
	queue []chan struct{}
}

// A claim is how a cold start gets its instance: a warm one, or room for a new
// one, which it has once the channel is closed.
type claim struct {
	warm *instance
	room chan struct{}
}

// crowded reports whether so little room is left that it is kept for functions
// with no instance at all. That way one function's backlog cannot hold up another's.
func (e *Executor) crowded() bool {
	specialized := e.room.used + len(e.room.queue)
	for _, p := range e.pools {
		specialized -= len(p.warm) + p.starting
	}
	return specialized >= e.MaxInstances-e.MaxInstances/10
}

// roomToGrow reports whether f can have an instance that it could do without.
func (e *Executor) roomToGrow(f *function) bool {
	return !e.crowded() || len(e.room.queue) == 0 && f.starting == 0 && e.victim(f, false) != nil
}

func (e *Executor) claim(f *function, rev *Revision) claim {
	crowded := e.crowded()
	c := claim{warm: e.takeWarm(rev, rev.is(f.serving))}
	if c.warm == nil {
		c.room = make(chan struct{})
		e.room.queue = append(e.room.queue, c.room)
		e.admit()
	}
	if waits := slices.Contains(e.room.queue, c.room); waits || crowded {
		e.evict(f, waits && !crowded)
	}
	return c
}

func (e *Executor) admit() {
	for len(e.room.queue) > 0 && e.room.used < e.MaxInstances {
		e.room.used++
		close(e.room.queue[0])
		e.room.queue = e.room.queue[1:]
	}
}

func (e *Executor) freeRoom() {
	e.room.used--
	e.admit()
	for _, p := range e.pools {
		p.plan()
	}
}

// awaitRoom returns once c has its room or, in its place, a warm instance that has come meanwhile.
func (e *Executor) awaitRoom(ctx context.Context, f *function, rev *Revision, c *claim) error {
	ticker := time.NewTicker(2 * briefGrace)
	defer ticker.Stop()
	for c.warm == nil {
		select {
		case <-c.room:
			return nil
		case <-ticker.C:
			e.locked(func() {
				if c.warm = e.takeWarm(rev, false); c.warm != nil {
					e.giveUpRoom(c.room)
				} else {
					e.evict(f, true)
				}
			})()
		case <-ctx.Done():
			e.mu.Lock()
			defer e.mu.Unlock()
			e.giveUpRoom(c.room)
			return fmt.Errorf("all %d instances that --max-instances allows are in use: %w", e.MaxInstances, context.Cause(ctx))
		}
	}
	return nil
}

func (e *Executor) giveUpRoom(room chan struct{}) {
	if i := slices.Index(e.room.queue, room); i >= 0 {
		e.room.queue = slices.Delete(e.room.queue, i, i+1)
	} else {
		e.freeRoom()
	}
}

// evict makes room for f, if any instance has a weaker claim to it.
func (e *Executor) evict(f *function, orWarm bool) {
	in := e.victim(f, orWarm)
	if in == nil {
		return
	}
	in.unfit = true
	if in.state == warm {
		in.pool.remove(in)
		in.stop(0)
	} else {
		in.function.retire(in)
		in.function.alarm.by(time.Now(), time.Now())
	}
}

// victim picks the instance that is missed least. It never cuts a call short.
func (e *Executor) victim(f *function, orWarm bool) (best *instance) {
	const (
		never = iota
		last  // a function's only or guaranteed instance, for a function that has none
		share // busy, but its function has more than its share
		idle
		spare // warm, or already told to stop
	)
	live := map[*function]int{}
	for in := range e.instances {
		if in.state == serving {
			live[in.function]++
		}
	}
	starved := live[f] == 0 && len(f.waiters) > 0 || f.cancelTrial != nil
	bestRank := never
	for in := range e.instances {
		rank := never
		switch owner := in.function; {
		case in.state == warm && orWarm, in.state == stopping && owner != nil && !in.unfit:
			rank = spare
		case in.state != serving, owner == f && f.cancelTrial == nil:
		case live[owner] > owner.limits.keep && in.running == 0:
			rank = idle
		case live[owner] > owner.limits.keep && live[owner] > live[f]+f.starting+1 && len(f.waiters) > 0:
			rank = share
		case starved && orWarm && time.Since(in.since) > time.Second:
			rank = last
		}
		if rank > bestRank || rank == bestRank && rank != never && in.lastUsed.Before(best.lastUsed) {
			best, bestRank = in, rank
		}
	}
	return best
}
