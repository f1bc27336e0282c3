package kv

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kaon-faas/kaon/bus"
)

// Records is a durable map for state that only the holder of the lease writes.
// Keys are letters, digits, '-' and '_'.
type Records struct {
	bus *bus.Bus
	kv  jetstream.KeyValue
}

// OpenRecords opens the records of that name.
func OpenRecords(ctx context.Context, b *bus.Bus, name string) (*Records, error) {
	kv, err := openBucket(ctx, b, "kaon_"+name)
	return &Records{b, kv}, err
}

// All returns every record.
func (r *Records) All(ctx context.Context) (map[string][]byte, error) {
	name, all := "KV_"+r.kv.Bucket(), map[string][]byte{}
	stream, err := r.bus.JetStream().Stream(ctx, name)
	if err != nil || stream.CachedInfo().State.Msgs == 0 {
		return all, err
	}
	// Not by the bucket's watch, which in a cluster may be served by a follower that lags, or has gone.
	return all, r.bus.Read(ctx, bus.Span{Stream: name, Until: stream.CachedInfo().State.LastSeq}, func(m *bus.Stored) error {
		key := strings.TrimPrefix(m.Subject, "$KV."+r.kv.Bucket()+".")
		if all[key] = m.Data; m.Header.Get("KV-Operation") != "" {
			delete(all, key)
		}
		return nil
	})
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
