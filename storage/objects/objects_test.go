package objects_test

import (
	"testing"

	"github.com/kaon-faas/kaon/bus/bustest"
	"github.com/kaon-faas/kaon/storage/objects"
	"github.com/kaon-faas/kaon/storage/storagetest"
)

func TestContract(t *testing.T) { storagetest.RunArchives(t, objects.New(bustest.Start(t))) }
