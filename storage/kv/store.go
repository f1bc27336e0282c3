// Package kv keeps resources (store.go) and the server's own records
// (records.go) in the bus's key-value buckets.
package kv

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/resource"
)

// Store implements storage.Store. An object is JSON under the key
// "<plural>.<namespace>.<name>", and its resource version is the key's revision.
type Store struct {
	bus *bus.Bus
	kv  jetstream.KeyValue
	log *slog.Logger
	// patience ends a watch that waits for the last of what there was, which a compaction may have removed meanwhile.
	patience time.Duration
}

// Open creates the bucket if need be.
func Open(ctx context.Context, b *bus.Bus, log *slog.Logger) (*Store, error) {
	kv, err := openBucket(ctx, b, "kaon_resources")
	return &Store{bus: b, kv: kv, log: log, patience: 20 * time.Second}, err
}

func openBucket(ctx context.Context, b *bus.Bus, name string) (jetstream.KeyValue, error) {
	kv, err := b.Bucket(ctx, jetstream.KeyValueConfig{Bucket: name, Storage: jetstream.FileStorage})
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", name, err)
	}
	return kv, nil
}

// Compact removes the markers of old deletions, which every watch has long seen.
func (s *Store) Compact(ctx context.Context) error {
	return s.kv.PurgeDeletes(ctx, jetstream.DeleteMarkersOlderThan(time.Hour))
}

func keyOf(kind resource.Kind, key resource.Key) string {
	return kind.Plural() + "." + key.Namespace + "." + key.Name
}

func decode(kind resource.Kind, value []byte, revision uint64) (resource.Object, error) {
	obj := kind.New()
	if err := json.Unmarshal(value, obj); err != nil {
		return nil, fmt.Errorf("read a stored %s: %w", kind.Singular(), err)
	}
	obj.SetResourceVersion(strconv.FormatUint(revision, 10))
	return obj, nil
}

func (s *Store) entry(ctx context.Context, kind resource.Kind, key resource.Key) (jetstream.KeyValueEntry, error) {
	if resource.ValidName(key.Namespace) && resource.ValidName(key.Name) {
		if entry, err := s.kv.Get(ctx, keyOf(kind, key)); !errors.Is(err, jetstream.ErrKeyNotFound) {
			return entry, err
		}
	}
	return nil, storage.Describe(kind, key, storage.ErrNotFound)
}

// Get implements storage.Store.
func (s *Store) Get(ctx context.Context, kind resource.Kind, key resource.Key) (resource.Object, error) {
	entry, err := s.entry(ctx, kind, key)
	if err != nil {
		return nil, err
	}
	return decode(kind, entry.Value(), entry.Revision())
}

// List implements storage.Store.
func (s *Store) List(ctx context.Context, kind resource.Kind, namespace string) ([]resource.Object, error) {
	listing, done := context.WithTimeout(ctx, time.Minute)
	defer done()
	found, synced := map[resource.Key]resource.Object{}, false
	err := s.Watch(listing, kind, namespace, func(change storage.Change) {
		if change.Synced {
			synced = true
			done()
		} else if found[change.Key] = change.Object; change.Object == nil {
			delete(found, change.Key)
		}
	})
	if !synced {
		return nil, cmp.Or(err, listing.Err())
	}
	return slices.SortedFunc(maps.Values(found), func(a, b resource.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	}), nil
}

// Watch implements storage.Store. It ends with the connection, because a
// bucket's own watch takes many seconds to notice a restarted server.
func (s *Store) Watch(ctx context.Context, kind resource.Kind, namespace string, report func(storage.Change)) error {
	if namespace != "" && !resource.ValidName(namespace) {
		report(storage.Change{Synced: true})
		<-ctx.Done()
		return nil
	}
	connection, cancel := s.bus.UntilDisconnect(ctx)
	defer cancel()
	watch, err := s.kv.Watch(connection, keyOf(kind, resource.Key{Namespace: cmp.Or(namespace, "*"), Name: "*"}))
	if err != nil {
		return err
	}
	defer bus.StopWatch(watch)
	for synced := false; ; {
		var stalled <-chan time.Time
		if !synced {
			stalled = time.After(s.patience)
		}
		select {
		case entry, open := <-watch.Updates():
			if open && entry == nil {
				synced = true
				report(storage.Change{Synced: true})
			} else if open {
				report(s.change(kind, entry))
			}
			if open {
				continue
			}
		case <-stalled:
			return errors.New("the bus fell silent as it listed resources")
		case <-connection.Done():
		}
		if ctx.Err() != nil {
			return nil
		}
		return errors.New("the watch was cut off from the bus")
	}
}

func (s *Store) change(kind resource.Kind, entry jetstream.KeyValueEntry) (change storage.Change) {
	change.Key.Namespace, change.Key.Name, _ = strings.Cut(strings.TrimPrefix(entry.Key(), kind.Plural()+"."), ".")
	if entry.Operation() == jetstream.KeyValuePut {
		var err error
		if change.Object, err = decode(kind, entry.Value(), entry.Revision()); err != nil {
			s.log.Error("ignoring a damaged resource; delete it and create it again", "kind", kind, "name", change.Key, "error", err)
		}
	}
	return change
}

// document is an object cut into the parts that are written separately.
type document struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            json.RawMessage   `json:"spec,omitempty"`
	Status          json.RawMessage   `json:"status,omitempty"`
	// A Secret and a ConfigMap have these in place of a spec.
	Type       json.RawMessage `json:"type,omitempty"`
	Data       json.RawMessage `json:"data,omitempty"`
	BinaryData json.RawMessage `json:"binaryData,omitempty"`
}

func split(obj resource.Object) (doc document, err error) {
	text, err := json.Marshal(obj)
	if err == nil {
		err = json.Unmarshal(text, &doc)
	}
	return doc, err
}

// write stores doc if the key is at that revision; 0 means that it must not exist.
func (s *Store) write(ctx context.Context, kind resource.Kind, doc document, revision uint64) (resource.Object, error) {
	key := resource.KeyOf(&doc.Metadata)
	doc.APIVersion, doc.Kind, doc.Metadata.ResourceVersion = kind.APIVersion(), string(kind), ""
	value, err := json.Marshal(doc)
	if err != nil {
		return nil, err
	}
	conflict := storage.ErrConflict
	if revision == 0 {
		conflict = storage.ErrExists
		revision, err = s.kv.Create(ctx, keyOf(kind, key), value)
	} else {
		revision, err = s.kv.Update(ctx, keyOf(kind, key), value, revision)
	}
	switch {
	case bus.IsConflict(err):
		return nil, storage.Describe(kind, key, conflict)
	case bus.IsFull(err):
		return nil, fmt.Errorf("%w; delete something, or raise --max-storage", storage.ErrFull)
	case errors.Is(err, nats.ErrMaxPayload):
		return nil, &resource.InvalidError{Kind: kind, Name: key.Name, Problems: []string{"spec: the object is larger than a bus message"}}
	case err != nil:
		return nil, fmt.Errorf("store %s %q: %w", kind.Singular(), key.Name, err)
	}
	return decode(kind, value, revision)
}

// Create implements storage.Store.
func (s *Store) Create(ctx context.Context, obj resource.Object) (resource.Object, error) {
	if key := resource.KeyOf(obj); !resource.ValidName(key.Namespace) || !resource.ValidName(key.Name) {
		return nil, fmt.Errorf("%q cannot name an object", key)
	}
	doc, err := split(obj)
	if err != nil {
		return nil, err
	}
	doc.Status = nil
	doc.Metadata.UID, doc.Metadata.Generation, doc.Metadata.CreationTimestamp = types.UID(newUID()), 1, metav1.Now()
	return s.write(ctx, obj.ResourceKind(), doc, 0)
}

// newUID sorts by time, which orders objects created within one second of each other.
func newUID() string { return uuid.Must(uuid.NewV7()).String() }

// Update implements storage.Store.
func (s *Store) Update(ctx context.Context, obj resource.Object) (resource.Object, error) {
	return s.update(ctx, obj, func(stored, given document) document {
		m := &given.Metadata
		m.UID, m.Generation, m.CreationTimestamp = stored.Metadata.UID, stored.Metadata.Generation, stored.Metadata.CreationTimestamp
		if !bytes.Equal(stored.Spec, given.Spec) || !bytes.Equal(stored.Data, given.Data) || !bytes.Equal(stored.BinaryData, given.BinaryData) {
			m.Generation++
		}
		given.Status = stored.Status
		return given
	})
}

// UpdateStatus implements storage.Store.
func (s *Store) UpdateStatus(ctx context.Context, obj resource.Object) (resource.Object, error) {
	return s.update(ctx, obj, func(stored, given document) document {
		stored.Status = given.Status
		return stored
	})
}

func (s *Store) update(ctx context.Context, obj resource.Object, merge func(stored, given document) document) (resource.Object, error) {
	kind, key := obj.ResourceKind(), resource.KeyOf(obj)
	entry, err := s.entry(ctx, kind, key)
	if err != nil {
		return nil, err
	}
	if obj.GetResourceVersion() != strconv.FormatUint(entry.Revision(), 10) {
		return nil, storage.Describe(kind, key, storage.ErrConflict)
	}
	var stored document
	given, err := split(obj)
	if err = errors.Join(err, json.Unmarshal(entry.Value(), &stored)); err != nil {
		return nil, err
	}
	return s.write(ctx, kind, merge(stored, given), entry.Revision())
}

// Delete implements storage.Store.
func (s *Store) Delete(ctx context.Context, kind resource.Kind, key resource.Key) error {
	for {
		entry, err := s.entry(ctx, kind, key)
		if err != nil {
			return err
		}
		if err := s.kv.Delete(ctx, entry.Key(), jetstream.LastRevision(entry.Revision())); bus.IsFull(err) {
			return s.deleteWhenFull(ctx, entry.Key())
		} else if !bus.IsConflict(err) {
			return err
		}
	}
}

// deleteWhenFull first frees the object's room, because the marker of a deletion needs some.
func (s *Store) deleteWhenFull(ctx context.Context, key string) error {
	stream, err := s.bus.JetStream().Stream(ctx, "KV_"+s.kv.Bucket())
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSubject("$KV."+s.kv.Bucket()+"."+key))
	}
	if err == nil {
		err = s.kv.Delete(ctx, key)
	}
	return err
}
