package executor_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kaon-faas/kaon/executor"
	"github.com/kaon-faas/kaon/logging"
	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/resource"
)

// These tests run in fake time, on a back end whose instances, like pods,
// outlive a term. The end-to-end suite has the real processes.

type world struct {
	storage.Store
	objects []resource.Object

	mu        sync.Mutex
	records   map[string][]byte
	instances []*pod
	load      func(context.Context) error
}

type pod struct {
	world  *world
	name   string
	loaded *executor.Revision
	done   chan struct{}
	exit   func()
}

func (p *pod) Name() string                      { return p.name }
func (p *pod) Addr() (string, string)            { return "", "" }
func (p *pod) Stop(time.Duration)                { p.exit() }
func (p *pod) Leaving() <-chan struct{}          { return nil }
func (*pod) Output(resource.Key) *logging.Output { return nil }
func (p *pod) Done() <-chan struct{}             { return p.done }

func (p *pod) Specialize(ctx context.Context, rev *executor.Revision) (executor.Traits, error) {
	p.world.mu.Lock()
	p.loaded = rev
	load := p.world.load
	p.world.mu.Unlock()
	return executor.Traits{}, load(ctx)
}

func (w *world) Start(context.Context, *resource.Environment, *executor.Revision) (executor.Instance, error) {
	time.Sleep(100 * time.Millisecond)
	w.mu.Lock()
	defer w.mu.Unlock()
	p := &pod{world: w, name: fmt.Sprint(len(w.instances)), done: make(chan struct{})}
	p.exit = sync.OnceFunc(func() { close(p.done) })
	w.instances = append(w.instances, p)
	return p, nil
}

func (w *world) Adopt(context.Context, []*executor.Revision, func(resource.Key)) (found []executor.Adopted, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.instances {
		select {
		case <-p.done:
		default:
			if p.loaded != nil {
				found = append(found, executor.Adopted{Instance: p, Function: resource.KeyOf(p.loaded.Function), Revision: p.loaded.ID})
			}
		}
	}
	return found, nil
}

func (*world) Check(context.Context, *resource.Environment) error { return nil }
func (*world) Forget(*executor.Revision)                          {}
func (*world) SizePool(*resource.Environment, int)                {}
func (*world) Spare(*executor.Revision) int                       { return 0 }
func (*world) Placement(*executor.Revision) executor.Placement    { return executor.Pooled }
func (*world) Release()                                           {}

func (*world) Get(context.Context, resource.Kind, resource.Key) (resource.Object, error) {
	return nil, storage.ErrNotFound // so no status is written
}

func (w *world) Watch(ctx context.Context, kind resource.Kind, _ string, report func(storage.Change)) error {
	for _, obj := range w.objects {
		if obj.ResourceKind() == kind {
			report(storage.Change{Key: resource.KeyOf(obj), Object: resource.Clone(obj)})
		}
	}
	report(storage.Change{Synced: true})
	<-ctx.Done()
	return nil
}

type records struct{ *world }

func (r records) All(context.Context) (map[string][]byte, error) { return maps.Clone(r.records), nil }
func (r records) Delete(context.Context, string) error           { return nil }

func (r records) Put(_ context.Context, key string, value []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records[key] = value
	return nil
}

func key(name string) resource.Key { return resource.Key{Namespace: "default", Name: name} }

func newWorld(functions ...string) *world {
	pkg := &resource.Package{Spec: resource.PackageSpec{Environment: key("node"), Deployment: resource.Archive{Literal: []byte("code")}}}
	pkg.Name, pkg.Namespace = "p", "default"
	w := &world{objects: []resource.Object{resource.BuiltInEnvironment(key("node")), pkg}, records: map[string][]byte{}, load: func(context.Context) error { return nil }}
	for _, name := range functions {
		fn := &resource.Function{Spec: resource.FunctionSpec{Environment: key("node"), Package: resource.FunctionPackage{PackageRef: resource.PackageRef{Name: "p"}}}}
		fn.Name, fn.Namespace, fn.UID, fn.Generation = name, "default", types.UID(name), 1
		w.objects = append(w.objects, fn)
	}
	return w
}

func (w *world) setLoad(load func(context.Context) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.load = load
}

func (w *world) started() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.instances)
}

// term runs an executor, and lets it settle.
func (w *world) term(t *testing.T, maxInstances int) (e *executor.Executor, end func()) {
	log := slog.New(slog.DiscardHandler)
	ctx, cancel := context.WithCancel(t.Context())
	cache := storage.NewCache(w, log)
	e = executor.New(executor.Config{Backend: w, Store: w, Cache: cache, Revisions: records{w}, Log: log, MaxInstances: maxInstances})
	var running sync.WaitGroup
	running.Go(func() { cache.Run(ctx) })
	running.Go(func() {
		if err := errors.Join(cache.WaitSynced(ctx), e.Run(ctx)); err != nil {
			t.Error(err)
		}
	})
	end = func() { cancel(); running.Wait() }
	t.Cleanup(end)
	time.Sleep(5 * time.Second)
	return e, end
}

// call returns the name of the instance that it ran on.
func call(e *executor.Executor, function string, takes time.Duration) (instance string, err error) {
	err = e.WithInstance(context.Background(), key(function), time.Now().Add(time.Hour), func(slot *executor.Slot) {
		instance = slot.Instance()
		time.Sleep(takes)
	})
	return instance, err
}

func burst(t *testing.T, e *executor.Executor, function string, calls int, takes time.Duration) {
	var callers sync.WaitGroup
	for range calls {
		callers.Go(func() {
			if _, err := call(e, function, takes); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
}

func TestABurstOfShortCallsNeedsFewInstances(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, _ := newWorld("f").term(t, 1000)
		burst(t, e, "f", 500, time.Millisecond)
		if n := len(e.Instances(resource.KindFunction, key("f"))); n > 8 {
			t.Errorf("500 calls of 1 ms got %d instances", n)
		}
	})
}

func TestPoolsFollowDemandAndIdleInstancesGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, _ := newWorld("f").term(t, 1000)
		count := func() string {
			own := len(e.Instances(resource.KindFunction, key("f")))
			return fmt.Sprintf("%d running, %d warm", own, len(e.Instances(resource.KindEnvironment, key("node")))-own)
		}
		burst(t, e, "f", 20, 10*time.Second)
		for _, step := range []struct {
			after time.Duration
			want  string
		}{{0, "20 running, 8 warm"}, {100 * time.Second, "20 running, 1 warm"}, {21 * time.Second, "0 running, 1 warm"}} {
			if time.Sleep(step.after); count() != step.want {
				t.Errorf("got %s, want %s", count(), step.want)
			}
		}
	})
}

func TestTheNextTermAdoptsWhatIsRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld("f")
		e, end := w.term(t, 10)
		before, _ := call(e, "f", 0)
		end()
		e, _ = w.term(t, 10)
		if after, err := call(e, "f", 0); after != before || err != nil {
			t.Errorf("ran on %q and then on %q, with error %v", before, after, err)
		}
	})
}

func TestAColdStartThatHangsTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld("f")
		e, _ := w.term(t, 10)
		w.setLoad(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		began := time.Now()
		_, err := call(e, "f", 0)
		if !strings.Contains(fmt.Sprint(err), "specialization timeout of 2m0s") || time.Since(began) != 2*time.Minute {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestCodeThatDoesNotLoadIsRetriedWithPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, broken := newWorld("f"), errors.New("the database is down")
		w.setLoad(func(context.Context) error { return broken })
		e, _ := w.term(t, 10)
		for began := time.Now(); time.Since(began) < time.Minute; {
			if _, err := call(e, "f", 0); !errors.Is(err, broken) {
				t.Fatal(err)
			}
		}
		if w.started() > 100 {
			t.Errorf("a minute of calls started %d instances", w.started())
		}
		w.setLoad(func(context.Context) error { return nil })
		time.Sleep(11 * time.Minute)
		if stored, _ := (records{w}).All(t.Context()); len(stored) != 1 {
			t.Error("it was not tried again once nobody called it")
		}
	})
}

func TestAnUploadEndsThePauseOfWhatNeedsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, sum := newWorld("f"), storage.Sum([]byte("code"))
		w.objects[1].(*resource.Package).Spec.Deployment = resource.StoredArchive(sum)
		w.setLoad(func(context.Context) error { return storage.ErrNotFound })
		e, _ := w.term(t, 10)
		time.Sleep(time.Hour)
		w.setLoad(func(context.Context) error { return nil })
		for loaded, uploaded := range []string{storage.Sum([]byte("other")), sum} {
			e.OnUpload(uploaded)
			time.Sleep(time.Second)
			w.mu.Lock()
			if len(w.records) != loaded {
				t.Errorf("%d functions have loaded, not %d", len(w.records), loaded)
			}
			w.mu.Unlock()
		}
	})
}

func TestBusyFunctionsTakeTurnsAtTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, _ := newWorld("hog", "other").term(t, 1)
		hogged := make(chan struct{})
		go func() { burst(t, e, "hog", 1000, time.Second); close(hogged) }()
		time.Sleep(10 * time.Second)
		began := time.Now()
		if _, err := call(e, "other", 0); err != nil || time.Since(began) > 5*time.Second {
			t.Errorf("waited %v behind another function's backlog, with error %v", time.Since(began), err)
		}
		<-hogged
	})
}

func TestAtTheCapAColdStartTakesTheWarmInstanceThatIsOnItsWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld("f")
		e, _ := w.term(t, 1)
		before := w.started()
		w.instances[before-1].exit()
		time.Sleep(150 * time.Millisecond) // its replacement has all the room, and is half started
		if _, err := call(e, "f", 0); err != nil || w.started() != before+1 {
			t.Errorf("the call took %d starts, with error %v", w.started()-before, err)
		}
	})
}
