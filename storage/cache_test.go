package storage_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/resource"
	"github.com/kaon-faas/kaon/storage/storagetest"
)

// listings is a store whose every watch of routes lists what it is handed, and is then cut off.
type listings struct {
	storage.Store
	next chan []string
}

func (l listings) Watch(ctx context.Context, kind resource.Kind, _ string, report func(storage.Change)) error {
	if kind != resource.KindHTTPTrigger {
		<-ctx.Done()
		return nil
	}
	select {
	case names := <-l.next:
		for _, name := range names {
			route := storagetest.Route("a", name, "/")
			report(storage.Change{Key: resource.KeyOf(route), Object: route})
		}
		report(storage.Change{Synced: true})
	case <-ctx.Done():
	}
	return errors.New("cut off")
}

func TestCacheNoticesDeletionsThatItMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := listings{next: make(chan []string)}
		cache := storage.NewCache(store, slog.Default())
		go cache.Run(t.Context())
		has := func(name string) bool {
			return cache.Get(resource.KindHTTPTrigger, resource.Key{Namespace: "a", Name: name}) != nil
		}

		store.next <- []string{"kept", "deleted"}
		time.Sleep(time.Minute)
		if !has("kept") || !has("deleted") {
			t.Error("the cache lost objects while the store was away")
		}
		before := cache.Version(resource.KindHTTPTrigger)
		store.next <- []string{"kept"}
		synctest.Wait()
		if !has("kept") || has("deleted") || cache.Version(resource.KindHTTPTrigger) != before+1 {
			t.Errorf("after listing again the cache has %v", cache.List(resource.KindHTTPTrigger))
		}
	})
}
