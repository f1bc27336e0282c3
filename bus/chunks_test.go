package bus

import (
	"bytes"
	"io"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func someBlobs(t *testing.T) (Blobs, jetstream.ObjectStore) {
	b := sure(Open(t.Context(), Config{Addr: "127.0.0.1:0", Dir: t.TempDir()}, slog.New(slog.DiscardHandler)))
	t.Cleanup(b.Close)
	return b.Blobs("test"), sure(b.ObjectStore(t.Context(), "test"))
}

func (b Blobs) mustHold(t *testing.T, store jetstream.ObjectStore, name string, want []byte) {
	t.Helper()
	r := b.Read(t.Context(), sure(store.GetInfo(t.Context(), name)))
	defer r.Close()
	if !bytes.Equal(sure(io.ReadAll(r)), want) || !bytes.Equal(sure(store.GetBytes(t.Context(), name)), want) {
		t.Errorf("%q of %d bytes is not read as it was written", name, len(want))
	}
}

func TestObjectsAreInTheFormatOfNATSsOwnClient(t *testing.T) {
	blobs, store := someBlobs(t)
	for _, size := range []int{0, 1, chunkSize - 1, chunkSize, chunkSize + 1, 9 * chunkSize} {
		data := make([]byte, size)
		sure(rand.NewChaCha8([32]byte{}).Read(data))
		if err := blobs.Write(t.Context(), "ours é.*", bytes.NewReader(data)); err != nil {
			t.Fatal(err)
		}
		sure(store.PutBytes(t.Context(), "theirs", data))
		blobs.mustHold(t, store, "ours é.*", data)
		blobs.mustHold(t, store, "theirs", data)
	}
}

// watched calls look before each read.
type watched struct {
	*bytes.Reader
	look func()
}

func (w watched) Read(p []byte) (int, error) { w.look(); return w.Reader.Read(p) }

func TestAWriteNeverRunsAheadOfTheStream(t *testing.T) {
	blobs, _ := someBlobs(t)
	content := bytes.NewReader(make([]byte, 20*chunkSize))
	if err := blobs.Write(t.Context(), "o", watched{content, func() {
		if ahead := content.Size() - int64(content.Len()) - sure(blobs.Size(t.Context())); ahead > chunkSize {
			t.Errorf("%d bytes have been read and not stored", ahead)
		}
	}}); err != nil {
		t.Fatal(err)
	}
}

func TestASweepTakesOnlyOldChunksOfNoObject(t *testing.T) {
	blobs, store := someBlobs(t)
	ctx, data := t.Context(), bytes.Repeat([]byte("x"), chunkSize+1)
	stream := sure(blobs.bus.js.Stream(ctx, blobs.stream()))
	sure(store.PutBytes(ctx, "theirs", data))
	for _, name := range []string{"whole", "replaced", "replaced"} {
		if err := blobs.Write(ctx, name, bytes.NewReader(data)); err != nil {
			t.Fatal(err)
		}
	}
	if err := blobs.writeChunks(ctx, &jetstream.ObjectInfo{ObjectMeta: jetstream.ObjectMeta{Name: "cut short"}, NUID: "n"}, bytes.NewReader(data)); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		before time.Duration
		left   int
	}{{-time.Hour, 5}, {time.Hour, 3}} {
		// No object is listed, as by a replica that has only begun to catch up.
		err := blobs.sweepChunks(ctx, store, stream, nil, time.Now().Add(step.before))
		if left := len(sure(stream.Info(ctx, jetstream.WithSubjectFilter(blobs.chunkSubject("*")))).State.Subjects); err != nil || left != step.left {
			t.Errorf("the chunks of %d writes are left, not of %d; error %v", left, step.left, err)
		}
	}
	for _, name := range []string{"theirs", "whole", "replaced"} {
		blobs.mustHold(t, store, name, data)
	}
}
