package bus

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Bucket opens a key-value bucket, and creates it if there is none. The
// settings of an existing one are left as the operator has them.
func (b *Bus) Bucket(ctx context.Context, cfg jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	kv, err := b.js.KeyValue(ctx, cfg.Bucket)
	if cfg.Replicas = b.replicas; errors.Is(err, jetstream.ErrBucketNotFound) {
		kv, err = b.js.CreateKeyValue(ctx, cfg)
	}
	if err != nil || b.replicas == 1 {
		return kv, err
	} else if err := b.readFromLeader(ctx, "KV_"+cfg.Bucket); err != nil {
		return nil, err
	}
	return b.js.KeyValue(ctx, cfg.Bucket)
}

// ObjectStore opens an object store to write to, and creates it if there is none.
func (b *Bus) ObjectStore(ctx context.Context, bucket string) (jetstream.ObjectStore, error) {
	store, err := b.js.ObjectStore(ctx, bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		store, err = b.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: bucket, Replicas: b.replicas})
	}
	if err != nil {
		return nil, err
	}
	return store, b.readFromLeader(ctx, "OBJ_"+bucket)
}

// IsConflict reports whether a bucket refused a write because the key had
// another revision than the expected one.
func IsConflict(err error) bool {
	var api *jetstream.APIError
	return errors.Is(err, jetstream.ErrKeyExists) || errors.As(err, &api) &&
		(api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

// StopWatch ends a bucket's watch. Stopping alone would leave its goroutine
// blocked on updates that nobody reads.
func StopWatch(watch jetstream.KeyWatcher) {
	_ = watch.Stop() // fails only if it has stopped already
	go func() {
		for range watch.Updates() {
		}
	}()
}

// ErrFull means that there is no room for another event. Nothing was stored.
var ErrFull = errors.New("storage is full; resume paused triggers, let the backlog drain, purge dead letters, raise --max-storage, or make room on the disk")

// IsFull reports whether JetStream refused a write for want of room.
func IsFull(err error) bool {
	var api *jetstream.APIError
	if !errors.As(err, &api) {
		return false
	}
	const insufficientResources, storageExceeded, accountExceeded = 10023, 10047, 10002
	return api.ErrorCode == insufficientResources || api.ErrorCode == storageExceeded || api.ErrorCode == accountExceeded ||
		strings.Contains(api.Description, "no space left") || strings.Contains(api.Description, "maximum bytes exceeded")
}

// IsTransient reports whether a request failed for want of anybody to answer it in time.
func IsTransient(err error) bool {
	for _, cause := range []error{context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, jetstream.ErrNoStreamResponse, nats.ErrReconnectBufExceeded, nats.ErrDisconnected} {
		if errors.Is(err, cause) {
			return true
		}
	}
	const noLeader, batchIncomplete = 10008, 10176 // the last when a stream's leader changes during a batch
	var api *jetstream.APIError
	return errors.As(err, &api) && (api.ErrorCode == noLeader || api.ErrorCode == batchIncomplete)
}
