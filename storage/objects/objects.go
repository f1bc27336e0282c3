// Package objects keeps archives in the bus's object store, where every server can reach them.
package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/storage"
)

const bucket = "kaon_archives"

// Archives implements storage.Archives. Its bucket appears with the first archive.
type Archives struct {
	bus   *bus.Bus
	js    jetstream.JetStream
	blobs bus.Blobs
}

// New returns the archives of a bus.
func New(b *bus.Bus) *Archives { return &Archives{b, b.JetStream(), b.Blobs(bucket)} }

// Prepare readies the bus for them.
func (a *Archives) Prepare(ctx context.Context) error { return a.blobs.Prepare(ctx) }

// Put implements storage.Archives.
func (a *Archives) Put(ctx context.Context, sum string, content io.Reader) error {
	if !storage.ValidSum(sum) {
		return fmt.Errorf("%w: %q is not a SHA-256", storage.ErrChecksum, sum)
	}
	store, err := a.bus.ObjectStore(ctx, bucket)
	if err != nil {
		return err
	}
	content = storage.Verify(content, sum)
	// Replacing an object would break those who are reading it.
	if _, err := store.GetInfo(ctx, sum); err == nil {
		_, err = io.Copy(io.Discard, content)
		return err
	}
	ctx, cancel := bus.WithoutDefaultTimeout(ctx)
	defer cancel()
	if _, err = store.Put(ctx, jetstream.ObjectMeta{Name: sum}, content); bus.IsFull(err) {
		return fmt.Errorf("%w: %w", storage.ErrFull, err)
	}
	return err
}

// Open implements storage.Archives.
func (a *Archives) Open(ctx context.Context, sum string) (io.ReadCloser, error) {
	store, err := a.js.ObjectStore(ctx, bucket)
	if err == nil {
		var r io.ReadCloser
		ctx, cancel := bus.WithoutDefaultTimeout(ctx)
		if r, err = store.Get(ctx, sum); err == nil {
			return &reader{r, cancel}, nil
		}
		cancel()
	}
	if absent(err) {
		err = storage.NoArchive(sum)
	}
	return nil, err
}

func absent(err error) bool {
	return errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrObjectNotFound) || errors.Is(err, jetstream.ErrNoObjectsFound)
}

func describe(object *jetstream.ObjectInfo) storage.ArchiveInfo {
	return storage.ArchiveInfo{Sum: object.Name, Size: int64(object.Size), Stored: object.ModTime}
}

// Stat implements storage.Archives.
func (a *Archives) Stat(ctx context.Context, sum string) (storage.ArchiveInfo, error) {
	store, err := a.js.ObjectStore(ctx, bucket)
	if err == nil {
		var object *jetstream.ObjectInfo
		if object, err = store.GetInfo(ctx, sum); err == nil {
			return describe(object), nil
		}
	}
	if absent(err) || !storage.ValidSum(sum) {
		err = storage.NoArchive(sum)
	}
	return storage.ArchiveInfo{}, err
}

// List implements storage.Archives.
func (a *Archives) List(ctx context.Context) (all []storage.ArchiveInfo, _ error) {
	store, err := a.js.ObjectStore(ctx, bucket)
	var objects []*jetstream.ObjectInfo
	if err == nil {
		objects, err = store.List(ctx)
	}
	for _, object := range objects {
		all = append(all, describe(object))
	}
	if absent(err) {
		err = nil
	}
	return all, err
}

// Delete implements storage.Archives.
func (a *Archives) Delete(ctx context.Context, sum string) error {
	return a.blobs.Sweep(ctx, func(name string, _ time.Time) bool { return name == sum })
}

type reader struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (r *reader) Close() error {
	defer r.cancel()
	return r.ReadCloser.Close()
}
