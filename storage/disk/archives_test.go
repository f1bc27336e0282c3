package disk_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kaon-faas/kaon/storage/disk"
	"github.com/kaon-faas/kaon/storage/storagetest"
)

func TestContractLeavingNoPartialFile(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, ".partial-of-a-crash"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	archives, err := disk.OpenArchives(dir)
	if err != nil {
		t.Fatal(err)
	}
	storagetest.RunArchives(t, archives)
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("two archives left %v", entries)
	}
}
