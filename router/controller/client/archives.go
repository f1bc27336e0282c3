package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/storage/resource"
)

// A StoredArchive is one in the server's storage. Its ID is its SHA-256.
type StoredArchive struct {
	ID       string    `json:"id"`
	Size     int64     `json:"size"`
	StoredAt time.Time `json:"storedAt"`
}

// A Collection asks for unused archives to be deleted.
type Collection struct {
	// MinAge spares those stored or last used within it. Unset, it is one minute.
	MinAge *metav1.Duration `json:"minAge,omitempty"`
	DryRun bool             `json:"dryRun,omitempty"`
}

// Collected is what a Collection deleted.
type Collected struct {
	Count int   `json:"count"`
	Bytes int64 `json:"bytes"`
}

func archivePath(sum string) string { return "/v1/archives/" + url.PathEscape(sum) }

func measure(content io.ReadSeeker) (sum string, size int64, err error) {
	hash := sha256.New()
	if size, err = io.Copy(hash, content); err == nil {
		_, err = content.Seek(0, io.SeekStart)
	}
	return hex.EncodeToString(hash.Sum(nil)), size, err
}

// ArchiveOf returns what Archive would, and uploads nothing.
func ArchiveOf(content io.ReadSeeker) (resource.Archive, error) {
	sum, size, err := measure(content)
	if err != nil || size >= resource.MaxLiteral {
		return resource.StoredArchive(sum), err
	}
	literal, err := io.ReadAll(content)
	return resource.Archive{Type: "literal", Literal: literal}, err
}

// Archive turns content into a package's archive: inline if it is small, and otherwise uploaded.
func (c *Client) Archive(ctx context.Context, content io.ReadSeeker) (resource.Archive, error) {
	archive, err := ArchiveOf(content)
	if err == nil && archive.URL != "" {
		_, err = c.Upload(ctx, content)
	}
	return archive, err
}

// Upload stores content of any size, and returns its SHA-256.
func (c *Client) Upload(ctx context.Context, content io.ReadSeeker) (string, error) {
	sum, size, err := measure(content)
	if err != nil {
		return "", err
	}
	response, err := c.send(ctx, http.MethodPut, archivePath(sum), "application/octet-stream", io.NopCloser(content), size)
	if err != nil {
		return "", err
	}
	return sum, response.Body.Close()
}

// OpenArchive reads a stored archive by its SHA-256. The caller must close it.
func (c *Client) OpenArchive(ctx context.Context, sum string) (io.ReadCloser, error) {
	response, err := c.send(ctx, http.MethodGet, archivePath(sum), "", nil, 0)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// Archives lists the stored archives, oldest first.
func (c *Client) Archives(ctx context.Context) ([]StoredArchive, error) {
	return items[StoredArchive](ctx, c, "/v1/archives")
}

// DeleteArchive fails with ReasonConflict if the archive is in use.
func (c *Client) DeleteArchive(ctx context.Context, sum string) error {
	return c.call(ctx, http.MethodDelete, archivePath(sum), nil, nil)
}

// Collect deletes the archives that nothing uses.
func (c *Client) Collect(ctx context.Context, which Collection) (total Collected, err error) {
	err = c.call(ctx, http.MethodPost, "/v1/archives/collect", which, &total)
	return total, err
}

// Rebuild has a source package built again, whatever came of it before.
func (c *Client) Rebuild(ctx context.Context, pkg resource.Key) error {
	return c.call(ctx, http.MethodPost, objectPath(resource.KindPackage, pkg)+"/rebuild", nil, nil)
}

// BuildError means that a package has nothing to run.
type BuildError struct {
	Package resource.Key
	Message string
}

func (e *BuildError) Error() string {
	return fmt.Sprintf("package %q does not build: %s", e.Package.Name, e.Message)
}

// WaitBuilt blocks until a package's current spec has been built, or needs no build, and returns a
// *BuildError if that fails. progress, if set, is given the status and each new part of the log.
func (c *Client) WaitBuilt(ctx context.Context, key resource.Key, progress func(status, log string)) error {
	var shown int64
	var build string
	for wait := 5 * time.Millisecond; ; wait = min(wait+wait/2, 100*time.Millisecond) {
		pkg, err := Get[*resource.Package](ctx, c, key)
		if err != nil {
			return err
		}
		if s, ready := &pkg.Status, resource.Ready(pkg); ready != nil {
			end := s.BuildLogStart + int64(len(s.BuildLog))
			if s.BuildKey != build || end < shown { // it has begun again
				build, shown = s.BuildKey, 0
			}
			if progress != nil && s.BuildKey != "" {
				progress(s.BuildStatus, s.BuildLog[max(shown-s.BuildLogStart, 0):])
			}
			if shown = end; s.BuildStatus == resource.BuildFailed {
				return &BuildError{Package: key, Message: ready.Message}
			} else if ready.Status == metav1.ConditionTrue {
				return nil
			}
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
