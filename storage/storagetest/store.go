// Package storagetest holds the suites that every back end of package storage must pass.
package storagetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/resource"
)

// RunStore checks a storage.Store. open returns an empty one.
func RunStore(t *testing.T, open func(*testing.T) storage.Store) {
	for name, test := range map[string]func(*testing.T, storage.Store){
		"CreateReadDelete":          createReadDelete,
		"SpecAndStatusAreApart":     specAndStatusAreApart,
		"OnlyOneOfRacingWritesWins": onlyOneOfRacingWritesWins,
		"ListsAreSortedAndScoped":   listsAreSortedAndScoped,
		"WatchListsAndThenFollows":  watchListsAndThenFollows,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

// Route returns a small object to store. It is invalid, which a store must not mind.
func Route(namespace, name, path string) *resource.HTTPTrigger {
	route := &resource.HTTPTrigger{Spec: resource.HTTPTriggerSpec{RelativeURL: path}}
	route.Namespace, route.Name = namespace, name
	return route
}

const routes = resource.KindHTTPTrigger

// stored returns a function that unwraps the result of a write or a read.
func stored(t *testing.T) func(resource.Object, error) *resource.HTTPTrigger {
	return func(obj resource.Object, err error) *resource.HTTPTrigger {
		t.Helper()
		wantError(t, err, nil)
		return obj.(*resource.HTTPTrigger)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func createReadDelete(t *testing.T, s storage.Store) {
	ctx, ok, route := t.Context(), stored(t), Route("a", "r", "/1")
	key := resource.KeyOf(route)
	route.Status.ObservedGeneration = 7
	created := ok(s.Create(ctx, route))
	if created.UID == "" || created.ResourceVersion == "" || created.Generation != 1 || created.CreationTimestamp.IsZero() || created.Status.ObservedGeneration != 0 {
		t.Errorf("created %+v", created)
	}
	if read := ok(s.Get(ctx, routes, key)); read.ResourceVersion != created.ResourceVersion || read.Spec.RelativeURL != "/1" {
		t.Errorf("read %+v", read)
	}
	_, err := s.Create(ctx, route)
	wantError(t, err, storage.ErrExists)
	_, err = s.Get(ctx, resource.KindFunction, key)
	wantError(t, err, storage.ErrNotFound)

	wantError(t, s.Delete(ctx, routes, key), nil)
	wantError(t, s.Delete(ctx, routes, key), storage.ErrNotFound)
	_, err = s.Update(ctx, created)
	wantError(t, err, storage.ErrNotFound)
	if again := ok(s.Create(ctx, route)); again.UID == created.UID {
		t.Error("an object made again has its old UID")
	}
}

func specAndStatusAreApart(t *testing.T, s storage.Store) {
	ctx, ok := t.Context(), stored(t)
	route := ok(s.Create(ctx, Route("a", "r", "/1")))
	describe := func() string {
		return fmt.Sprint(route.Spec.RelativeURL, " ", route.Generation, " ", route.Status.ObservedGeneration, " ", route.Labels)
	}
	for _, step := range []struct {
		write        func(context.Context, resource.Object) (resource.Object, error)
		path         string
		observed     int64
		label, wants string
	}{
		{s.UpdateStatus, "/ignored", 1, "ignored", "/1 1 1 map[]"},
		{s.Update, "/2", 9, "x", "/2 2 1 map[l:x]"},
		{s.Update, "/2", 9, "y", "/2 2 1 map[l:y]"},
	} {
		stale := resource.Clone(route)
		route.Spec.RelativeURL, route.Status.ObservedGeneration, route.Labels = step.path, step.observed, map[string]string{"l": step.label}
		if route = ok(step.write(ctx, route)); describe() != step.wants {
			t.Errorf("got %s, want %s", describe(), step.wants)
		}
		_, err := step.write(ctx, stale)
		wantError(t, err, storage.ErrConflict)
	}
}

func onlyOneOfRacingWritesWins(t *testing.T, s storage.Store) {
	route := stored(t)(s.Create(t.Context(), Route("a", "r", "/")))
	var writers sync.WaitGroup
	var wins atomic.Int32
	for i := range 20 {
		writers.Go(func() {
			mine := resource.Clone(route)
			mine.Spec.RelativeURL = fmt.Sprint("/", i)
			if _, err := s.Update(t.Context(), mine); err == nil {
				wins.Add(1)
			} else if !errors.Is(err, storage.ErrConflict) {
				t.Error(err)
			}
		})
	}
	if writers.Wait(); wins.Load() != 1 {
		t.Errorf("%d writes of one version won", wins.Load())
	}
}

func listsAreSortedAndScoped(t *testing.T, s storage.Store) {
	for _, route := range []*resource.HTTPTrigger{Route("b", "x", "/"), Route("a", "z", "/"), Route("a", "y", "/"), Route("a", "gone", "/")} {
		stored(t)(s.Create(t.Context(), route))
	}
	wantError(t, s.Delete(t.Context(), routes, resource.Key{Namespace: "a", Name: "gone"}), nil)
	for namespace, want := range map[string]string{"": "[a/y a/z b/x]", "a": "[a/y a/z]", "c": "[]"} {
		objects, err := s.List(t.Context(), routes, namespace)
		wantError(t, err, nil)
		var keys []resource.Key
		for _, obj := range objects {
			keys = append(keys, resource.KeyOf(obj))
		}
		if fmt.Sprint(keys) != want {
			t.Errorf("namespace %q has %v, want %s", namespace, keys, want)
		}
	}
}

func watchListsAndThenFollows(t *testing.T, s storage.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	ok := stored(t)
	route := ok(s.Create(ctx, Route("a", "r", "/1")))
	changes, ended := make(chan storage.Change, 10), make(chan error)
	go func() { ended <- s.Watch(ctx, routes, "a", func(change storage.Change) { changes <- change }) }()
	expect := func(want string) {
		t.Helper()
		got := "nothing"
		select {
		case change := <-changes:
			if got = "deleted " + change.Key.String(); change.Synced {
				got = "synced"
			} else if change.Object != nil {
				got = change.Key.String() + change.Object.(*resource.HTTPTrigger).Spec.RelativeURL
			}
		case <-time.After(time.Minute):
		}
		if got != want {
			t.Errorf("the watch reported %s, want %s", got, want)
		}
	}
	expect("a/r/1")
	expect("synced")
	ok(s.Create(ctx, Route("elsewhere", "r", "/")))
	route.Spec.RelativeURL = "/2"
	ok(s.Update(ctx, route))
	expect("a/r/2")
	wantError(t, s.Delete(ctx, routes, resource.KeyOf(route)), nil)
	expect("deleted a/r")
	cancel()
	wantError(t, <-ended, nil)
}
