package executor

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/resource"
)

// sources identifies the specs that a revision is made from.
type sources struct {
	generation         int64
	pkg, env           resource.Key
	pkgStamp, envStamp string // empty if the object is missing
	valuesStamp        string
}

func (e *Executor) onChange(kind resource.Kind, key resource.Key) {
	if kind == resource.KindEnvironment {
		e.reports.Add(subject{kind: kind, key: key})
	}
	e.locked(func() {
		switch kind {
		case resource.KindFunction:
			e.reconcile(key)
		case resource.KindPackage, resource.KindEnvironment:
			for _, f := range e.functions {
				if f.seen.pkg == key || f.seen.env == key {
					e.reconcile(f.key)
				}
			}
		case resource.KindSecret, resource.KindConfigMap:
			for _, f := range e.functions {
				if f.key.Namespace == key.Namespace {
					e.reconcile(f.key)
				}
			}
		}
	})()
}

// reconcile works out which revision a function should have.
func (e *Executor) reconcile(key resource.Key) {
	fn, f := storage.Cached[*resource.Function](e.Cache, key), e.functions[key]
	if f != nil && (fn == nil || f.uid != string(fn.UID)) {
		f.deleted = true // the calls that it has already taken are still served
		delete(e.functions, key)
		e.reports.Add(subject{deletedUID: f.uid})
		f.plan()
		f = nil
	}
	if fn == nil {
		return
	} else if f == nil {
		f = e.addFunction(fn)
	}

	seen := sources{generation: fn.Generation, pkg: fn.PackageKey(), env: fn.EnvironmentKey()}
	pkg, env := storage.Cached[*resource.Package](e.Cache, seen.pkg), storage.Cached[*resource.Environment](e.Cache, seen.env)
	if pkg != nil {
		seen.pkgStamp = pkg.CodeStamp()
	}
	if env != nil {
		seen.envStamp = resource.Stamp(env)
	}
	if seen.valuesStamp = valuesStamp(e.Cache, fn.Uses(env)); seen == f.seen {
		return
	}
	f.seen = seen
	rev, verdict := newRevision(fn, pkg, env, seen.valuesStamp)
	f.want(rev)
	f.trialFailures.reset()
	if rev == nil || rev.is(f.serving) {
		f.judge(verdict)
	}
	f.plan()
}

func (f *function) want(rev *Revision) {
	previous := f.wanted
	if rev.is(previous) {
		return
	}
	if f.wanted = rev; rev.is(f.serving) {
		f.wanted = f.serving
	}
	if f.cancelTrial != nil {
		f.cancelTrial()
		f.cancelTrial = nil
	}
	f.forget(previous)
}

// planTrial tries the wanted revision, and tries it again now and then if it
// failed, since the cause may have been outside its code.
func (f *function) planTrial(now time.Time) {
	if f.wanted == nil || f.wanted.is(f.serving) || f.cancelTrial != nil {
		return
	}
	at := f.trialFailures.next(10*time.Second, 10*time.Minute)
	if f.serving == nil && len(f.waiters) > 0 {
		at = f.trialFailures.next(100*time.Millisecond, time.Second)
	}
	if now.Before(at) {
		f.alarm.by(now, at)
		return
	}
	ctx, cancel := context.WithCancel(f.ctx)
	f.cancelTrial = cancel
	rev := f.wanted
	f.spawn(func() {
		defer cancel()
		in, traits, err := f.try(ctx, rev)
		f.locked(func() {
			if ctx.Err() == nil {
				f.conclude(rev, in, traits, err)
				return
			}
			if in != nil {
				in.stop(0)
			}
			f.forget(rev)
		})()
	})
}

// OnUpload tries at once the revisions that may have failed for want of that archive.
func (e *Executor) OnUpload(sum string) {
	e.locked(func() {
		for _, f := range e.functions {
			if f.trialFailures.failures > 0 && f.wanted != nil && f.wanted.Archive.URL != "" && f.wanted.Archive.Sum() == sum {
				f.trialFailures.reset()
				f.plan()
			}
		}
	})()
}

// try loads rev into an instance and, if that works, stores it as the last good revision.
func (f *function) try(ctx context.Context, rev *Revision) (*instance, Traits, error) {
	select {
	case f.trials <- struct{}{}:
	case <-ctx.Done():
		return nil, Traits{}, ctx.Err()
	}
	// A slow trial is waiting rather than working, and must not hold up others.
	leave := sync.OnceFunc(func() { <-f.trials })
	defer leave()
	defer time.AfterFunc(time.Second, leave).Stop()

	if err := f.Backend.Check(ctx, rev.Environment); err != nil && !rev.Function.IsContainer() {
		return nil, Traits{}, err
	} else if _, err := valuesOf(f.Cache, rev); err != nil { // before an instance is spent on it
		return nil, Traits{}, err
	}
	f.mu.Lock()
	c := f.claim(f, rev)
	f.mu.Unlock()
	in, traits, err := f.specialize(ctx, f, rev, c)
	if err != nil {
		return nil, traits, err
	}
	record, err := json.Marshal(rev)
	if err == nil {
		err = f.Revisions.Put(ctx, f.uid, record)
	}
	if err != nil {
		err = fmt.Errorf("store the revision: %w", err)
	}
	return in, traits, err
}

// conclude ends a trial. On success the new revision serves from here on, and
// the old one's instances finish the calls that they have.
func (f *function) conclude(rev *Revision, in *instance, traits Traits, err error) {
	defer f.plan()
	f.cancelTrial = nil
	if err != nil {
		if in != nil {
			in.stop(0)
		}
		if f.trialFailures.fail(); f.trialFailures.failures == 1 {
			f.Log.Warn("a function does not load", "function", f.key, "error", err)
		}
		f.judge(storage.Verdict{Reason: "LoadFailed", Message: err.Error()})
		if f.serving == nil {
			f.failWaiters(&StartError{err})
		}
		return
	}

	previous, inUse := f.serving, len(f.waiters)+f.live()+f.starting > 0
	f.serving, f.limits = rev, f.limitsOf(rev)
	f.starts.reset()
	f.forget(previous)
	for _, old := range f.instances {
		f.retire(old)
	}
	if in.state == loading && (inUse || f.limits.min > 0) {
		f.enlist(in, rev, traits)
	} else if f.limits.managed { // as if it were idle, so that the back end can scale it away
		in.stop(gracePeriod(rev.Environment))
	} else {
		in.stop(briefGrace)
	}
	f.judge(storage.Verdict{OK: true, Reason: "Loaded"})
}
