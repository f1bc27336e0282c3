package kv

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kaon-faas/kaon/bus"
)

// Records is a durable map for state that only the holder of the lease writes.
// Keys are letters, digits, '-' and '_'.
type Records struct{ kv jetstream.KeyValue }

// OpenRecords opens the records of that name.
func OpenRecords(ctx context.Context, b *bus.Bus, name string) (*Records, error) {
	kv, err := openBucket(ctx, b, "kaon_"+name)
	return &Records{kv}, err
}

// All returns every record.
func (r *Records) All(ctx context.Context) (map[string][]byte, error) {
	watch, err := r.kv.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return nil, err
	}
	defer bus.StopWatch(watch)
	all := map[string][]byte{}
	for entry := range watch.Updates() {
		if entry == nil {
			return all, nil
		}
		all[entry.Key()] = entry.Value()
	}
	return nil, errors.Join(errors.New("the listing of records was cut short"), ctx.Err())
}

// Get returns a record, or nil if there is none.
func (r *Records) Get(ctx context.Context, key string) ([]byte, error) {
	entry, err := r.kv.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return entry.Value(), nil
}

// Put stores a record.
func (r *Records) Put(ctx context.Context, key string, value []byte) error {
	_, err := r.kv.Put(ctx, key, value)
	return err
}

// Delete removes a record, if there is one.
func (r *Records) Delete(ctx context.Context, key string) error { return r.kv.Delete(ctx, key) }

// Compact removes the markers of old deletions.
func (r *Records) Compact(ctx context.Context) error { return r.kv.PurgeDeletes(ctx) }
