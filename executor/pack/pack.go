// Package pack turns a user's files into a package's archive, by Fission's rules.
package pack

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/flate"

	"github.com/kaon-faas/kaon/executor/fetch"
)

// Glob expands patterns, which are relative to dir. A pattern that matches nothing is an error.
func Glob(dir string, patterns []string) (matches []string, err error) {
	for _, pattern := range patterns {
		root, relative := dir, filepath.Clean(pattern)
		if filepath.IsAbs(pattern) {
			root, relative = "/", relative[1:]
		}
		for !filepath.IsLocal(relative) && relative != "" { // fs.Glob takes no ..
			root, relative = filepath.Join(root, ".."), filepath.Clean("./"+relative[len(".."):])
		}
		found := []string{relative}
		if _, err := os.Stat(filepath.Join(root, relative)); err != nil {
			if found, err = fs.Glob(os.DirFS(root), relative); err != nil {
				return nil, fmt.Errorf("%q is not a valid pattern", pattern)
			}
		}
		if len(found) == 0 {
			if strings.Contains(pattern, "**") {
				return nil, fmt.Errorf("no file matches %q; ** goes no deeper than *, so name a folder to take all that is in it", pattern)
			}
			return nil, fmt.Errorf("no file matches %q", pattern)
		}
		for _, match := range found {
			if match = filepath.Join(root, match); !slices.Contains(matches, match) {
				matches = append(matches, match)
			}
		}
	}
	return matches, nil
}

// Inside returns the pattern of all that is in a folder, whatever its name.
func Inside(dir string) string {
	return filepath.Join(strings.NewReplacer(`\`, `\\`, "[", `\[`, "*", `\*`, "?", `\?`).Replace(dir), "*")
}

// Content is an archive's bytes. The caller must close it.
type Content struct {
	*os.File
	// Filename is set if the content is one file as it is.
	Filename string
}

// Open returns a single regular file as it is, unless zipSingle asks for a zip
// and it is not one already. Anything else is zipped, each match at the top
// under its base name. Equal files give equal bytes.
func Open(matches []string, zipSingle bool) (Content, error) {
	if info, err := os.Stat(matches[0]); len(matches) == 1 && err == nil && !info.IsDir() {
		file, err := os.Open(matches[0])
		if err != nil {
			return Content{}, err
		}
		if info.Size() == 0 {
			return Content{}, errors.Join(fmt.Errorf("%s is empty", matches[0]), file.Close())
		}
		if err := fetch.NoLimits.Check(file, false); err != nil {
			return Content{}, errors.Join(fmt.Errorf("%s: %w", matches[0], err), file.Close())
		} else if !zipSingle || fetch.IsZip(file) {
			return Content{File: file, Filename: info.Name()}, nil
		}
		if err := file.Close(); err != nil {
			return Content{}, err
		}
	}
	return Zip(matches)
}

// Result returns what a build has made: a zip of a folder's content, or of one file unless keep is set.
func Result(path string, keep bool) (Content, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		if keep {
			return Open([]string{path}, false)
		}
		return Zip([]string{path})
	}
	matches, err := Glob(path, []string{"*"})
	if err != nil {
		return Content{}, errors.New("the build left $DEPLOY_PKG empty")
	}
	return Zip(matches)
}

// Zip is Open for matches that are zipped whatever they are.
func Zip(matches []string) (Content, error) {
	file, err := os.CreateTemp("", "kaon-*.zip")
	if err != nil {
		return Content{}, err
	}
	if err = os.Remove(file.Name()); err == nil { // it lasts as long as it is open
		err = write(file, matches)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return Content{}, errors.Join(err, file.Close())
	}
	return Content{File: file}, nil
}

func write(w io.Writer, matches []string) error {
	archive, taken := zip.NewWriter(w), map[string]string{}
	// This one passes quickly over what does not compress, which large packages are mostly made of.
	compressor, _ := flate.NewWriter(nil, flate.BestSpeed) // the level is valid
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
		compressor.Reset(w)
		return compressor, nil
	})
	for _, match := range matches {
		whole, err := filepath.Abs(match) // so that . and .. have names
		if err != nil {
			return err
		}
		top := filepath.Base(whole)
		if other, clash := taken[top]; clash {
			return fmt.Errorf("%s and %s would both be %q in the archive; include their folders instead", other, match, top)
		}
		taken[top] = match
		real, err := filepath.EvalSymlinks(whole)
		if err != nil {
			return err
		}
		err = filepath.WalkDir(real, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			return add(archive, path, filepath.Join(top, path[len(real):]), entry)
		})
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

func add(archive *zip.Writer, path, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	link, err := os.Readlink(path)
	if err == nil && (filepath.IsAbs(link) || !filepath.IsLocal(filepath.Join(filepath.Dir(name), link))) {
		// What it points to would be missing from the archive, so that goes in its place.
		if info, err = os.Stat(path); err != nil || info.IsDir() {
			return fmt.Errorf("%s is a link that leads outside the archive, to something other than a file", path)
		}
		link = ""
	}
	header := &zip.FileHeader{Name: filepath.ToSlash(name), Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
	header.SetMode(info.Mode())
	if info.IsDir() {
		header.Name += "/"
	} else if link == "" && !info.Mode().IsRegular() {
		return nil // a socket, a pipe or a device
	}
	w, err := archive.CreateHeader(header)
	if err != nil || info.IsDir() {
		return err
	}
	if link != "" {
		_, err = io.WriteString(w, link)
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
