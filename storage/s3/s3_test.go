package s3_test

import (
	"strings"
	"testing"

	"github.com/kaon-faas/kaon/storage/s3"
	"github.com/kaon-faas/kaon/storage/storagetest"
)

func TestContract(t *testing.T) {
	cfg := s3.Config{Endpoint: storagetest.StartS3(t)}
	t.Setenv("AWS_ACCESS_KEY_ID", storagetest.S3Key)
	t.Setenv("AWS_SECRET_ACCESS_KEY", storagetest.S3Secret)
	// Each starts empty, so neither sees the other's.
	for _, cfg.URL = range []string{"s3://archives/a/prefix/", "s3://archives"} {
		archives, err := s3.Open(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		storagetest.RunArchives(t, archives)
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	if _, err := s3.Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "AWS_SECRET_ACCESS_KEY") {
		t.Errorf("a wrong secret gave %v", err)
	}
}
