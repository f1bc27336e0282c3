package kv

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kaon-faas/kaon/bus/bustest"
	"github.com/kaon-faas/kaon/storage/resource"
)

// endless has watches that never say that they have caught up.
type endless struct{ jetstream.KeyValue }

func (e endless) Watch(ctx context.Context, keys string, _ ...jetstream.WatchOpt) (jetstream.KeyWatcher, error) {
	return e.KeyValue.Watch(ctx, keys, jetstream.UpdatesOnly())
}

func TestAWatchThatNeverCatchesUpEnds(t *testing.T) {
	s, err := Open(t.Context(), bustest.Start(t), slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	s.kv, s.patience = endless{s.kv}, time.Millisecond
	if _, err := s.List(t.Context(), resource.KindFunction, ""); err == nil || !strings.Contains(err.Error(), "fell silent") {
		t.Errorf("listing gave %v", err)
	}
}
