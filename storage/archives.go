package storage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"
)

// ErrChecksum means that content is not what its checksum says.
var ErrChecksum = errors.New("checksum mismatch")

// Archives keeps content under its SHA-256, in lower-case hexadecimal.
type Archives interface {
	// Put stores content durably, or nothing if it fails. It fails with
	// ErrChecksum unless the content has that sum. It is safe to repeat.
	Put(ctx context.Context, sum string, content io.Reader) error
	// Open fails with ErrNotFound if there is no such archive.
	Open(ctx context.Context, sum string) (io.ReadCloser, error)
}

// ValidSum reports whether sum can name an archive.
func ValidSum(sum string) bool {
	return len(sum) == 2*sha256.Size && strings.Trim(sum, "0123456789abcdef") == ""
}

// Sum returns the name of content.
func Sum(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// Verify returns a reader of r that fails with ErrChecksum, in place of
// io.EOF, unless what it read has that sum.
func Verify(r io.Reader, sum string) io.Reader { return &verifier{r: r, sum: sum, hash: sha256.New()} }

type verifier struct {
	r    io.Reader
	sum  string
	hash hash.Hash
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.r.Read(p)
	v.hash.Write(p[:n])
	if errors.Is(err, io.EOF) {
		if got := hex.EncodeToString(v.hash.Sum(nil)); got != v.sum {
			err = fmt.Errorf("%w: the content has SHA-256 %s, not %s", ErrChecksum, got, v.sum)
		}
	}
	return n, err
}

// WithFallback returns archives that also open what only fallback has.
func WithFallback(archives, fallback Archives) Archives { return layers{archives, fallback} }

type layers struct {
	Archives
	fallback Archives
}

func (l layers) Open(ctx context.Context, sum string) (io.ReadCloser, error) {
	r, err := l.Archives.Open(ctx, sum)
	if errors.Is(err, ErrNotFound) {
		return l.fallback.Open(ctx, sum)
	}
	return r, err
}
