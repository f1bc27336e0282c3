// Package triggers turns ticks, messages and changes in Kubernetes into events, and puts them in the
// backlog. Delivering them is the dispatcher's work.
//
// Start with triggers.go, which keeps a runner for each trigger. timer.go,
// topic.go, queue.go and watch.go are the kinds of runner.
package triggers

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/bus/backlog"
	"github.com/kaon-faas/kaon/bus/topics"
	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/kube"
	"github.com/kaon-faas/kaon/storage/resource"
	"github.com/kaon-faas/kaon/triggers/broker"
)

// Config holds what a Set works with. Every field is required.
type Config struct {
	Store  storage.Store
	Cache  *storage.Cache
	Queue  *backlog.Queue
	Topics *topics.Topics
	// NewBroker makes a broker of one of resource's Queue types. It does no I/O.
	NewBroker func(queueType string, cfg broker.Config) (broker.Broker, error)
	// Cluster returns the one that watch triggers see.
	Cluster func() (*kube.Client, error)
	// Paused keeps every trigger from taking events in, while another platform still does.
	Paused bool
	// MaxEventBytes bounds a message's data.
	MaxEventBytes int64
	// History and HistoryBytes bound what topics keep once their triggers have it.
	History      time.Duration
	HistoryBytes int64
	Log          *slog.Logger
}

// Set runs every trigger but the routes, for one term of the lease.
type Set struct {
	Config
	changes, reports storage.Worklist[name]
	started          chan struct{}
	work             sync.WaitGroup

	// changing is held while a trigger's runner or marks change.
	changing sync.Mutex
	ctx      context.Context // of Run

	mu      sync.Mutex
	runners map[name]*runner
	kafka   broker.Broker // for functions' destinations
}

type name struct {
	kind resource.Kind
	key  resource.Key
}

func (n name) String() string { return n.kind.Singular() + " " + n.key.String() }

// A runner is one spec of one trigger at work.
type runner struct {
	*Set
	name    name
	trigger resource.Trigger
	origin  backlog.Origin
	// stamp changes when the runner must be replaced.
	stamp string
	stop  context.CancelFunc
	done  chan struct{}

	// connection is for an outside broker. The next runner keeps it if its settings are the same.
	connection *connection
	// Under mu: how reading is going, with no Reason until that is known, and why answers cannot be published.
	verdict    storage.Verdict
	publishing error
}

// New returns a Set, which starts nothing until it runs.
func New(cfg Config) *Set {
	return &Set{Config: cfg, started: make(chan struct{}), runners: map[name]*runner{}}
}

var kinds = []resource.Kind{resource.KindTimeTrigger, resource.KindMessageQueueTrigger, resource.KindKubernetesWatchTrigger}

// Find returns the trigger that an origin names, or nil if it has gone or the origin is none.
func Find(cache *storage.Cache, origin backlog.Origin) resource.Trigger {
	kind := resource.Kind(origin.Kind)
	if kind.New() == nil {
		return nil
	}
	t, _ := cache.Get(kind, resource.Key{Namespace: origin.Namespace, Name: origin.Name}).(resource.Trigger)
	if t == nil || string(t.GetUID()) != origin.UID {
		return nil
	}
	return t
}

// Steer is a backlog.Config's Steer: what waits on a trigger follows it to a new function, and is held while it is paused.
func Steer(cache *storage.Cache, origin backlog.Origin, function string) backlog.Course {
	course := backlog.Course{Function: function}
	if t := Find(cache, origin); t != nil {
		if ref := t.Target(); ref.Type == resource.RefByName && resource.ValidName(ref.Name) {
			course.Function = ref.Name
		}
		course.Held = t.Delivery().Paused && !t.Delivery().Draining
		if most := t.Delivery().BackoffMax; most != nil {
			course.MaxWait = most.Duration
		}
	}
	course.Gone = cache.Get(resource.KindFunction, resource.Key{Namespace: origin.Namespace, Name: course.Function}) == nil
	course.Held = course.Held && !course.Gone
	return course
}

// Run takes events in until ctx ends. The cache must be synced. Send works until Close.
func (s *Set) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	s.ctx = ctx
	defer s.Cache.Subscribe(s.onChange)()
	s.Queue.Resteer()
	if err := s.start(ctx); err != nil && ctx.Err() == nil {
		g.Go(func() error { return fmt.Errorf("start the triggers: %w", err) })
	}
	close(s.started)
	g.Go(func() error { s.changes.Run(ctx, s.Log, s.reconcile); return nil })
	g.Go(func() error { s.reports.Run(ctx, s.Log, s.report); return nil })
	g.Go(func() error { s.trim(ctx); return nil })
	err := g.Wait()
	s.changing.Lock() // after this, nothing starts
	defer s.changing.Unlock()
	s.work.Wait()
	return err
}

func (s *Set) start(ctx context.Context) error {
	exists := map[string]bool{}
	for _, kind := range kinds {
		for _, obj := range s.Cache.List(kind) {
			exists[string(obj.GetUID())] = true
			if err := s.reconcile(ctx, name{kind, resource.KeyOf(obj)}); err != nil {
				return err
			}
		}
	}
	for mark := range s.Queue.Marks("") { // whose names start with their trigger's UID and a slash
		if uid, _, _ := strings.Cut(mark, "/"); !exists[uid] {
			s.Queue.SetMark(mark, backlog.Mark{})
		}
	}
	return nil
}

func (s *Set) onChange(kind resource.Kind, key resource.Key) {
	switch kind {
	case resource.KindTimeTrigger, resource.KindMessageQueueTrigger, resource.KindKubernetesWatchTrigger, resource.KindHTTPTrigger:
		s.changes.Add(name{kind, key})
	case resource.KindFunction, resource.KindSecret:
		s.changes.Add(name{kind, key})
		for _, n := range s.dependents(kind, key) {
			s.changes.Add(n)
		}
	}
}

func (s *Set) dependents(kind resource.Kind, key resource.Key) (found []name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n, r := range s.runners {
		used := r.trigger.Target().Name
		if queue, ok := r.trigger.(*resource.MessageQueueTrigger); ok && kind == resource.KindSecret {
			used = queue.Spec.Secret
		}
		if n.key.Namespace == key.Namespace && used == key.Name {
			found = append(found, n)
		}
	}
	return found
}

// Settle returns once a trigger takes and holds events as the cache's copy of it says.
func (s *Set) Settle(ctx context.Context, kind resource.Kind, key resource.Key) error {
	select {
	case <-s.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.reconcile(ctx, name{kind, key}); err != nil {
		return err
	}
	return s.Queue.Sync(ctx)
}

func (s *Set) reconcile(ctx context.Context, n name) error {
	select {
	case <-s.started:
		s.Queue.Resteer()
	default:
	}
	if !slices.Contains(kinds, n.kind) {
		return nil
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.replace(ctx, n, false)
}

// replace gives a trigger the runner that it should have. The caller holds changing.
func (s *Set) replace(ctx context.Context, n name, force bool) error {
	if s.ctx.Err() != nil {
		return bus.ErrNobody
	}
	t, _ := s.Cache.Get(n.kind, n.key).(resource.Trigger)
	old, stamp := s.runner(n), s.stampOf(t)
	if old == nil && t == nil || old != nil && old.stamp == stamp && !force {
		return nil
	}
	if old != nil {
		old.stamp = "" // in case this fails half way
		// A broker may be slow to let go, and has no marks to wait for.
		if old.stop(); old.connection == nil {
			<-old.done
		}
		if t == nil || string(t.GetUID()) != old.origin.UID {
			for mark := range s.Queue.Marks(old.origin.UID + "/") {
				s.Queue.SetMark(mark, backlog.Mark{})
			}
		}
	}

	var r *runner
	if t != nil {
		r = &runner{Set: s, name: n, trigger: t, origin: storage.OriginOf(t), stamp: stamp, done: make(chan struct{})}
		run, err := r.prepare(ctx, old)
		if err != nil {
			return err
		}
		r.launch(run, old)
	}
	if old != nil && old.connection != nil && (r == nil || r.connection != old.connection) {
		s.work.Go(func() { <-old.done; old.connection.Close() })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runners[n] = r; r == nil {
		delete(s.runners, n)
	} else if s.stampOf(t) != stamp { // what it depends on changed before onChange could know of it
		s.changes.Add(n)
	}
	s.reports.Add(n)
	return nil
}

func (s *Set) runner(n name) *runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runners[n]
}

func (s *Set) stampOf(t resource.Trigger) string {
	if t == nil {
		return ""
	}
	stamp := fmt.Sprint(resource.Stamp(t), s.hasFunction(t))
	if queue, ok := t.(*resource.MessageQueueTrigger); ok {
		if secret := s.secretOf(queue); secret != nil {
			stamp += resource.Stamp(secret)
		}
	}
	return stamp
}

func (s *Set) hasFunction(t resource.Trigger) bool {
	return s.Cache.Get(resource.KindFunction, resource.Key{Namespace: t.GetNamespace(), Name: t.Target().Name}) != nil
}

// prepare sets the trigger's marks and first verdict. It returns what takes its events in, or nil if nothing is to.
func (r *runner) prepare(ctx context.Context, old *runner) (run func(context.Context) error, err error) {
	if err := r.trigger.Validate(); err != nil {
		r.verdict = storage.Verdict{Reason: "Invalid", Message: err.Error()}
		return nil, nil
	}
	switch t := r.trigger.(type) {
	case *resource.TimeTrigger:
		run, err = r.prepareTimer(t)
	case *resource.KubernetesWatchTrigger:
		run = r.prepareWatch(t)
	case *resource.MessageQueueTrigger:
		if t.Spec.Broker() == resource.QueueBus {
			run, err = r.prepareTopic(ctx, t)
		} else {
			run = r.prepareQueue(t, old)
		}
	}
	switch {
	case run == nil:
	case !r.hasFunction(r.trigger):
		run, r.verdict = nil, storage.Verdict{Reason: "FunctionMissing", Message: fmt.Sprintf("there is no function %q; the trigger takes nothing in until there is", r.trigger.Target().Name)}
	case r.Paused:
		if r.verdict = (storage.Verdict{OK: true, Reason: "Paused", Message: "the server has --pause-triggers"}); r.name.kind != resource.KindTimeTrigger {
			run = nil // a timer runs, to pass over the times that the other platform fires
		}
	case r.trigger.Delivery().Paused:
		run, r.verdict = nil, storage.Verdict{OK: true, Reason: "Paused"}
	}
	return run, err
}

// launch keeps run running, once the runner before has ended.
func (r *runner) launch(run func(context.Context) error, old *runner) {
	var ctx context.Context
	ctx, r.stop = context.WithCancel(r.ctx)
	r.work.Go(func() {
		defer close(r.done)
		if old != nil {
			<-old.done
		}
		const shortest = 250 * time.Millisecond
		for wait := shortest; run != nil; wait = min(2*wait, 10*time.Second) {
			began := time.Now()
			err := run(ctx)
			if ctx.Err() != nil || err == nil {
				return
			} else if time.Since(began) > time.Minute {
				wait = shortest
			}
			r.judge(storage.Verdict{Reason: "Unreachable", Message: err.Error() + "; trying again"})
			bus.Pause(ctx, wait)
		}
	})
}

// began is when a trigger with no mark is taken to have started. One that was
// there before this term may have been waiting for a holder of the lease.
func (r *runner) began() (at time.Time, justNow bool) {
	select {
	case <-r.started:
		return time.Now(), true
	default:
		return r.created(), false
	}
}

func (r *runner) created() time.Time {
	if id, err := uuid.Parse(r.origin.UID); err == nil && id.Version() == 7 { // which is finer than the timestamp
		return time.Unix(id.Time().UnixTime())
	}
	return r.trigger.GetCreationTimestamp().Time
}

// Close lets go of the brokers. It must follow Run, and the last Send.
func (s *Set) Close() {
	var closing sync.WaitGroup
	for _, r := range s.runners {
		if r.connection != nil {
			closing.Go(r.connection.Close)
		}
	}
	if s.kafka != nil {
		closing.Go(s.kafka.Close)
	}
	closing.Wait()
}
