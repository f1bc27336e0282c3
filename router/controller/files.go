package controller

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kaon-faas/kaon/executor/fetch"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/resource"
)

const maxText, maxFiles = 256 << 10, 500

// A File is one of a package's. Only the one that was asked for has its text, and only if that is UTF-8.
type File struct {
	Path      string  `json:"path"`
	Size      int64   `json:"size"`
	Text      *string `json:"text,omitempty"`
	Truncated bool    `json:"truncated,omitempty"`
}

func (f *File) read(r io.Reader) error {
	start, err := io.ReadAll(io.LimitReader(r, maxText))
	if text := strings.ToValidUTF8(string(start), ""); len(start)-len(text) < utf8.UTFMax && !strings.Contains(text, "\x00") {
		f.Text, f.Truncated = &text, f.Size > maxText
	}
	return err
}

// listFiles has none for code that is at a URL of somebody else's.
func (c *Controller) listFiles(_ http.ResponseWriter, r *http.Request) (client.List[File], error) {
	list := client.List[File]{Items: []File{}}
	pkg, err := storage.Get[*resource.Package](r.Context(), c.Store, keyOf(r))
	if err != nil {
		return list, err
	}
	code := pkg.Spec.Deployment
	if pkg.Spec.Source.HasContent() {
		code = pkg.Spec.Source
	}
	var content io.ReaderAt = bytes.NewReader(code.Literal)
	size := int64(len(code.Literal))
	if size == 0 {
		if !strings.HasPrefix(code.URL, resource.StoredScheme) {
			return list, nil
		}
		stored, err := c.Archives.Open(r.Context(), code.Sum())
		if err != nil {
			return list, err
		}
		defer stored.Close()
		file, info, err := storage.Spool(stored)
		if err != nil {
			return list, err
		}
		defer file.Close()
		content, size = file, info.Size
	}
	archive, err := zip.NewReader(content, size)
	if !fetch.IsZip(content) || err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		list.Items = []File{{Path: pkg.Name, Size: size}}
		return list, list.Items[0].read(io.NewSectionReader(content, 0, size))
	}
	// The shallowest are the user's own, and dependencies come last.
	entries := slices.DeleteFunc(archive.File, func(f *zip.File) bool { return f.Mode().IsDir() })
	slices.SortFunc(entries, func(a, b *zip.File) int {
		return cmp.Or(strings.Count(a.Name, "/")-strings.Count(b.Name, "/"), strings.Compare(a.Name, b.Name))
	})
	wanted := r.URL.Query().Get("path")
	for i, entry := range entries[:min(len(entries), maxFiles)] {
		list.Items = append(list.Items, File{Path: entry.Name, Size: int64(min(entry.UncompressedSize64, math.MaxInt64))})
		if entry.Name == wanted || wanted == "" && i == 0 {
			if text, err := entry.Open(); err == nil { // one that is damaged shows as not being text
				_ = errors.Join(list.Items[i].read(text), text.Close())
			}
		}
	}
	return list, nil
}
