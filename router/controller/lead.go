package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/events/topic"
	"github.com/kaon-faas/kaon/executor"
	"github.com/kaon-faas/kaon/logging"
	"github.com/kaon-faas/kaon/router/auth"
	"github.com/kaon-faas/kaon/router/canary"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/router/observe"
	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/resource"
	"github.com/kaon-faas/kaon/triggers"
)

// What servers ask the holder of the lease.
const (
	askInstances = "instances"
	askFlush     = "flush"
	askTake      = "take"
	askFlows     = "flows"
	askTraffic   = "traffic"
	askStatus    = "status"
	askSettle    = "settle"
	askUnread    = "unread"
	askReplay    = "replay"
	askUploaded  = "uploaded"
)

const askTimeout = 5 * time.Second

// subject names an object in a question between servers.
type subject struct {
	Kind resource.Kind `json:"kind"`
	Key  resource.Key  `json:"key"`
}

func (s subject) String() string { return s.Kind.Singular() + " " + s.Key.String() }

func (s subject) encode() []byte { return marshal(s) }

func marshal(question any) []byte {
	text, _ := json.Marshal(question) // text and numbers always marshal
	return text
}

// about turns a function of a subject into a bus.Responder that answers in JSON.
func about[Out any](answer func(context.Context, subject) (Out, error)) bus.Responder {
	return func(ctx context.Context, question []byte) ([]byte, error) {
		var s subject
		if err := json.Unmarshal(question, &s); err != nil {
			return nil, err
		} else if s.Kind.New() == nil {
			return nil, fmt.Errorf("this server does not know the kind %q", s.Kind)
		}
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		out, err := answer(ctx, s)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	}
}

// Join makes this server one of those that a change waits for, until ctx ends.
// It calls joined once that is so.
func (c *Controller) Join(ctx context.Context, joined func()) {
	catchUp := about(func(ctx context.Context, s subject) (struct{}, error) {
		return struct{}{}, c.Cache.CatchUp(ctx, s.Kind, s.Key)
	})
	c.Bus.Join(ctx, sync.OnceFunc(joined), func(ctx context.Context, question []byte) ([]byte, error) {
		if string(question) == reloadTokens {
			return nil, c.Tokens.Reload(ctx)
		}
		return catchUp(ctx, question)
	})
}

// everywhere blocks until every server's cache has the object as it is stored.
func (c *Controller) everywhere(ctx context.Context, s subject) error {
	return c.Bus.AskMembers(ctx, s.encode(), askTimeout)
}

// askLeader returns a handler that lists what the holder of the lease knows about an object.
func askLeader[Item any](c *Controller, name string, kind resource.Kind) func(http.ResponseWriter, *http.Request) (client.List[Item], error) {
	return func(_ http.ResponseWriter, r *http.Request) (list client.List[Item], _ error) {
		ctx, cancel := context.WithTimeout(r.Context(), askTimeout)
		defer cancel()
		if _, err := c.Store.Get(ctx, kind, keyOf(r)); err != nil {
			return list, err
		}
		answer, err := c.Bus.Ask(ctx, name, subject{kind, keyOf(r)}.encode())
		if err == nil {
			err = json.Unmarshal(answer, &list.Items)
		}
		list.Items = append([]Item{}, list.Items...)
		return list, err
	}
}

// Lead answers other servers' questions, keeps the status of routes and carries out
// canaries, until ctx ends. Only the holder of the lease runs it.
func (c *Controller) Lead(ctx context.Context, instances *executor.Executor, vitals func(context.Context) (*observe.Vitals, error)) error {
	g, ctx := errgroup.WithContext(ctx)
	c.respond(ctx, g, map[string]bus.Responder{
		askInstances: about(func(_ context.Context, s subject) ([]executor.InstanceInfo, error) {
			return instances.Instances(s.Kind, s.Key), nil
		}),
		askFlows: about(func(_ context.Context, s subject) ([]observe.Flow, error) {
			return c.Recorder.Flows(s.Key.Namespace), nil
		}),
		askTraffic: about(func(_ context.Context, s subject) ([]observe.Point, error) { return c.Recorder.Traffic(s.Key), nil }),
		askUploaded: func(_ context.Context, sum []byte) ([]byte, error) {
			instances.OnUpload(string(sum))
			return nil, nil
		},
		askFlush: func(ctx context.Context, _ []byte) ([]byte, error) {
			c.Logs.Feed.Flush(ctx)
			c.Recorder.Flush(ctx)
			return nil, nil
		},
		askTake: func(ctx context.Context, question []byte) ([]byte, error) {
			batch, err := logging.DecodeBatch(question)
			if err != nil {
				return nil, err
			}
			return nil, c.Logs.Take(ctx, batch)
		},
		askStatus: func(ctx context.Context, question []byte) ([]byte, error) {
			var asker auth.Grant
			v, err := vitals(ctx)
			if err = cmp.Or(err, json.Unmarshal(question, &asker.Namespaces)); err != nil {
				return nil, err
			}
			return marshal(c.diagnose(v, asker.Covers)), nil
		},
	})
	g.Go(func() error {
		(&canary.Controller{Store: c.Store, Cache: c.Cache, Totals: c.Recorder.Totals, Log: c.Log, Settle: func(ctx context.Context, route resource.Key) error {
			return c.everywhere(ctx, subject{resource.KindHTTPTrigger, route})
		}}).Run(ctx)
		return nil
	})

	var work storage.Worklist[subject]
	defer c.Cache.Subscribe(func(kind resource.Kind, key resource.Key) { work.Add(subject{kind, key}) })()
	for _, obj := range c.Cache.List(resource.KindHTTPTrigger) {
		work.Add(subject{resource.KindHTTPTrigger, resource.KeyOf(obj)})
	}
	exists := map[resource.Key]bool{}
	work.Run(ctx, c.Log, func(ctx context.Context, s subject) error {
		switch obj := c.Cache.Get(s.Kind, s.Key).(type) {
		case *resource.HTTPTrigger:
			return c.reportRoute(ctx, obj)
		default:
			if s.Kind == resource.KindFunction && (obj == nil || !exists[s.Key]) {
				if exists[s.Key] = true; obj == nil {
					delete(exists, s.Key)
				}
				c.routesTo(s.Key, work.Add)
				// A function from kubectl has passed no API. Its own environment may be just behind it.
				if fn, ok := obj.(*resource.Function); ok && c.Info.Platform == resource.Kubernetes {
					time.AfterFunc(time.Second, func() {
						if c.Cache.Get(s.Kind, s.Key) != nil && c.Cache.Get(resource.KindEnvironment, fn.EnvironmentKey()) == nil {
							_ = c.provideEnvironment(ctx, fn) // else its status says what is missing
						}
					})
				}
			}
			return nil
		}
	})
	return g.Wait()
}

type replayQuestion struct {
	Trigger resource.Key
	From    topic.Start
}

// LeadTriggers answers other servers' questions about triggers, until ctx ends. Only the holder of the lease runs it.
func (c *Controller) LeadTriggers(ctx context.Context, set *triggers.Set) error {
	g, ctx := errgroup.WithContext(ctx)
	c.respond(ctx, g, map[string]bus.Responder{
		askSettle: about(func(ctx context.Context, s subject) (struct{}, error) {
			return struct{}{}, set.Settle(ctx, s.Kind, s.Key)
		}),
		askUnread: about(func(ctx context.Context, s subject) (map[string]uint64, error) {
			unread, err := set.Unread(ctx, s.Key.Namespace)
			byName := map[string]uint64{}
			for key, count := range unread {
				byName[key.Name] = count
			}
			return byName, err
		}),
		askReplay: func(ctx context.Context, question []byte) ([]byte, error) {
			var replay replayQuestion
			if err := json.Unmarshal(question, &replay); err != nil {
				return nil, err
			}
			count, err := set.Replay(ctx, replay.Trigger, replay.From)
			return marshal(count), err
		},
	})
	return g.Wait()
}

func (c *Controller) respond(ctx context.Context, g *errgroup.Group, responders map[string]bus.Responder) {
	for name, responder := range responders {
		g.Go(func() error { return c.Bus.Respond(ctx, name, responder) })
	}
}

func (c *Controller) routesTo(function resource.Key, found func(subject)) {
	for _, t := range storage.AllCached[*resource.HTTPTrigger](c.Cache) {
		if t.Namespace == function.Namespace && slices.Contains(t.Spec.FunctionRef.Names(), function.Name) {
			found(subject{resource.KindHTTPTrigger, resource.KeyOf(t)})
		}
	}
}

// says reports whether an object's status already holds a verdict on its current spec.
func says(obj resource.Object, v storage.Verdict) bool {
	ready := resource.Ready(obj)
	return ready != nil && ready.Reason == v.Reason && ready.Message == v.Message
}

// reportRoute says that a route is admitted only once every gateway has it.
func (c *Controller) reportRoute(ctx context.Context, t *resource.HTTPTrigger) error {
	admitted := storage.Verdict{OK: true, Reason: "Admitted"}
	if err := t.Validate(); err != nil {
		admitted = storage.Verdict{Reason: "Invalid", Message: err.Error()}
	}
	ready := admitted
	if ready.OK && t.Spec.Paused {
		ready.Reason = "Paused"
	}
	for _, name := range t.Spec.FunctionRef.Names() {
		if ready.OK && c.Cache.Get(resource.KindFunction, resource.Key{Namespace: t.Namespace, Name: name}) == nil {
			ready = storage.Verdict{Reason: "FunctionMissing", Message: fmt.Sprintf("there is no function %q", name)}
		}
	}
	if says(t, ready) {
		return nil
	}
	if err := c.everywhere(ctx, subject{resource.KindHTTPTrigger, resource.KeyOf(t)}); err != nil {
		return err
	}
	return storage.SetStatus(ctx, c.Store, resource.KeyOf(t), func(stored *resource.HTTPTrigger) bool {
		s := &stored.Status
		s.ObservedGeneration = t.Generation
		admitted.Record(&s.Conditions, t.Generation, "RouteAdmitted")
		return stored.UID == t.UID && ready.Record(&s.Conditions, t.Generation, resource.ConditionReady)
	})
}
