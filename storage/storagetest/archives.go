package storagetest

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"
	"time"

	"github.com/kaon-faas/kaon/storage"
)

// RunArchives checks an empty storage.Archives.
func RunArchives(t *testing.T, archives storage.Archives) {
	ctx, content := t.Context(), bytes.Repeat([]byte("kaon\x00"), 300_000)
	sum, broken := storage.Sum(content), errors.New("the upload broke off")
	refusals := func() {
		t.Helper()
		wantError(t, archives.Put(ctx, sum, bytes.NewReader(content[1:])), storage.ErrChecksum)
		wantError(t, archives.Put(ctx, sum, io.MultiReader(bytes.NewReader(content[:200_000]), iotest.ErrReader(broken))), broken)
		wantError(t, archives.Put(ctx, "../escape", bytes.NewReader(nil)), storage.ErrChecksum)
	}

	refusals()
	for _, absent := range []string{sum, "../escape", "."} {
		_, err := archives.Open(ctx, absent)
		wantError(t, err, storage.ErrNotFound)
		_, err = archives.Stat(ctx, absent)
		wantError(t, err, storage.ErrNotFound)
		wantError(t, archives.Delete(ctx, absent), nil)
	}
	listed := func(n int) []storage.ArchiveInfo {
		t.Helper()
		all, err := archives.List(ctx)
		if len(all) != n || err != nil {
			t.Fatalf("the list is %v, not %d long; error %v", all, n, err)
		}
		return all
	}
	listed(0)

	wantError(t, archives.Put(ctx, sum, bytes.NewReader(content)), nil)
	r, err := archives.Open(ctx, sum)
	wantError(t, err, nil)
	defer r.Close()
	// Neither a repeat nor a failed upload may disturb a reader.
	wantError(t, archives.Put(ctx, sum, bytes.NewReader(content)), nil)
	refusals()
	if read, err := io.ReadAll(r); err != nil || !bytes.Equal(read, content) {
		t.Errorf("read %d of %d bytes, with error %v", len(read), len(content), err)
	}

	stat, err := archives.Stat(ctx, sum)
	for _, info := range append(listed(1), stat) {
		if info.Sum != sum || info.Size != int64(len(content)) || time.Since(info.Stored).Abs() > time.Hour || err != nil {
			t.Errorf("the archive is described as %+v, with error %v", info, err)
		}
	}
	wantError(t, archives.Put(ctx, storage.Sum(nil), bytes.NewReader(nil)), nil)
	wantError(t, archives.Delete(ctx, sum), nil)
	_, err = archives.Open(ctx, sum)
	wantError(t, err, storage.ErrNotFound)
	listed(1)
	wantError(t, archives.Put(ctx, sum, bytes.NewReader(content)), nil)
	listed(2)
}
