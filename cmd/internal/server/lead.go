package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/bus/backlog"
	"github.com/kaon-faas/kaon/executor"
	"github.com/kaon-faas/kaon/router/controller"
	"github.com/kaon-faas/kaon/router/dispatcher"
	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/kv"
	"github.com/kaon-faas/kaon/storage/resource"
	"github.com/kaon-faas/kaon/triggers"
	"github.com/kaon-faas/kaon/triggers/broker"
	"github.com/kaon-faas/kaon/triggers/broker/azure"
	"github.com/kaon-faas/kaon/triggers/broker/kafka"
	"github.com/kaon-faas/kaon/triggers/broker/natsjs"
)

// leader is what only the holder of the lease does, for one term.
type leader struct {
	*Server
	term      bus.Term
	began     time.Time
	api       *controller.Controller
	platform  platform
	instances *executor.Executor
	archived  atomic.Pointer[[]storage.ArchiveInfo]
	// These are nil while the journal is being read.
	queue    atomic.Pointer[backlog.Queue]
	triggers atomic.Pointer[triggers.Set]
}

func (s *Server) lead(ctx context.Context, term bus.Term, api *controller.Controller) error {
	level := slog.LevelDebug
	if s.bus.Replicas() > 1 { // where an operator wants to know which server it is
		level = slog.LevelInfo
	}
	s.Log.Log(ctx, level, "holding the lease", "term", term.ID)
	l := &leader{Server: s, term: term, api: api, began: time.Now()}
	if s.cluster != nil {
		l.platform = s.onKubernetes()
	} else {
		l.platform = s.onThisMachine()
	}
	l.instances = executor.New(executor.Config{
		Backend: l.platform.instances, Store: s.store, Cache: s.cache, Revisions: s.revisions, Meter: s.recorder, Log: s.Log, MaxInstances: s.MaxInstances,
		Backlog: func(function resource.Key) int {
			if q := l.queue.Load(); q != nil {
				return q.Ready(function.Namespace, function.Name)
			}
			return 0
		},
	})
	calls := dispatcher.New(s.bus, l.instances, bus.QueueConfig{PerFunction: s.MaxQueue, Grace: s.ShutdownTimeout, Waiting: &s.waiting}, s.witnesses(), s.Log)

	// The executor outlasts those whose last calls need instances.
	lending, stopLending := context.WithCancel(term.Held)
	defer stopLending()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return l.instances.Run(lending) })
	g.Go(func() error { return api.Lead(ctx, l.instances, l.vitals) })
	g.Go(func() error { return l.serveRecords(ctx) })
	g.Go(func() error { return l.countArchives(ctx) })
	g.Go(func() error { l.platform.run(ctx); return nil })
	g.Go(func() error { return l.serveArchives(ctx) })
	g.Go(func() error {
		defer stopLending()
		ctx, cancel := context.WithCancel(ctx)
		var stored sync.WaitGroup
		defer stored.Wait()
		defer cancel()
		// Waiting calls do not depend on stored events, so those start over by themselves if they fail.
		stored.Go(func() { s.bus.Keep(ctx, "stored events", l.serveStored) })
		return calls.Run(ctx, term)
	})
	g.Go(func() error {
		for bus.Pause(ctx, time.Hour) {
			err := errors.Join(s.revisions.Compact(ctx), s.builds.Compact(ctx))
			if store, onBus := s.store.(*kv.Store); onBus {
				err = errors.Join(err, store.Compact(ctx))
			}
			if err != nil && ctx.Err() == nil {
				s.Log.Warn("could not compact the store", "error", err)
			}
		}
		return nil
	})
	return g.Wait()
}

// serveStored runs the triggers and delivers their events. The journal stops last, to store how the last attempts ended.
func (l *leader) serveStored(ctx context.Context) error {
	var trace func(*backlog.Invocation)
	if l.tracer != nil {
		trace = l.tracer.Trigger
	}
	q, err := backlog.Open(ctx, l.bus, backlog.Config{
		PerFunction: l.MaxBacklog, MaxBytes: l.topics.MaxBytes() / 2, Window: l.DuplicateWindow, History: l.History, Trace: trace, Log: l.Log,
		Steer: func(origin backlog.Origin, function string) backlog.Course {
			return triggers.Steer(l.cache, origin, function)
		},
	})
	if err != nil {
		return err
	}
	l.queue.Store(q)
	set := triggers.New(triggers.Config{
		Store: l.store, Cache: l.cache, Queue: q, Topics: l.topics, NewBroker: l.newBroker, Cluster: l.watchedCluster, Paused: l.PauseTriggers, Log: l.Log,
		MaxEventBytes: l.MaxEventBytes, History: l.History, HistoryBytes: l.HistoryBytes,
	})
	defer set.Close()
	l.triggers.Store(set)
	defer l.triggers.Store(nil)
	courier := &dispatcher.Courier{
		Witnesses: l.witnesses(), Queue: q, Instances: l.instances, Cache: l.cache, Send: set.Send, Log: l.Log,
		MaxDepth: l.MaxChain, MaxEventBytes: l.MaxEventBytes, Grace: l.ShutdownTimeout,
	}

	writing, stopWriting := context.WithCancel(l.term.Held)
	defer stopWriting()
	g, ctx := errgroup.WithContext(ctx)
	// A journal that cannot be written must not hold up a stop for ever.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(l.ShutdownTimeout+5*time.Second, stopWriting) })()
	g.Go(func() error {
		defer stopWriting()
		return q.Run(writing)
	})
	g.Go(func() error { return l.api.LeadTriggers(ctx, set) })
	taking := make(chan struct{})
	g.Go(func() error {
		defer close(taking)
		return set.Run(ctx)
	})
	g.Go(func() error {
		defer stopWriting()
		delivering, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(l.quiet, stop)()
		l.couriers.Add(1)
		courier.Run(delivering, writing)
		l.couriers.Add(-1)
		<-taking
		_ = q.Sync(writing) // if it fails, the next term repeats those attempts
		return nil
	})
	return g.Wait()
}

func (s *Server) newBroker(queueType string, cfg broker.Config) (broker.Broker, error) {
	switch queueType {
	case resource.QueueKafka:
		return kafka.New(cfg, s.KafkaBrokers)
	case resource.QueueJetStream:
		return natsjs.New(cfg)
	case resource.QueueAzure:
		return azure.New(cfg)
	}
	return nil, fmt.Errorf("the queue type %q is unsupported", queueType)
}
