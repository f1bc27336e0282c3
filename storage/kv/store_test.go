package kv_test

import (
	"log/slog"
	"testing"

	"github.com/kaon-faas/kaon/bus/bustest"
	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/kv"
	"github.com/kaon-faas/kaon/storage/storagetest"
)

func TestContract(t *testing.T) {
	storagetest.RunStore(t, func(t *testing.T) storage.Store {
		store, err := kv.Open(t.Context(), bustest.Start(t), slog.Default())
		if err != nil {
			t.Fatal(err)
		}
		return store
	})
}
