package disk

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// kept is what a backup has, in this order. The rest of a data folder is made again when it is needed.
var kept = []string{formatFile, tokenFile, BusDir, ArchivesDir}

// Backup writes a stopped server's data folder as a gzipped tar file. It holds the folder's lock meanwhile.
func Backup(dir string, out io.Writer) error {
	if record, err := readFormat(dir); err != nil {
		return err
	} else if record.Format == 0 {
		return fmt.Errorf("%s is not a Kaon data folder; name it with --data-dir", dir)
	} else if _, err := os.Stat(filepath.Join(dir, BusDir)); err != nil {
		return errors.New("this server keeps its data on another's bus (--nats-url); back that up instead")
	}
	lock, err := takeLock(dir)
	if err != nil {
		return fmt.Errorf("the server must be stopped for a backup to be consistent: %w", err)
	}
	defer lock.Close()

	packed, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // the level is valid
	w, folder := tar.NewWriter(packed), os.DirFS(dir)
	for _, name := range kept {
		if _, err := fs.Stat(folder, name); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err := fs.WalkDir(folder, name, func(path string, entry fs.DirEntry, err error) error {
			return cmp.Or(err, addToBackup(w, folder, path))
		}); err != nil {
			return err
		}
	}
	return errors.Join(w.Close(), packed.Close())
}

func addToBackup(w *tar.Writer, folder fs.FS, path string) error {
	file, err := folder.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	} else if info.IsDir() {
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path + "/", Mode: 0o700, ModTime: info.ModTime()})
	} else if err = w.WriteHeader(&tar.Header{Name: path, Size: info.Size(), Mode: 0o600, ModTime: info.ModTime()}); err == nil {
		_, err = io.Copy(w, file)
	}
	return err
}

// Restore fills a folder that is new or empty. It leaves it empty unless the whole backup is sound.
func Restore(dir string, in io.Reader) (err error) {
	const staging = "restoring"
	entries, _ := os.ReadDir(dir) // making it tells of any trouble but its absence
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return e.Name() != staging && e.Name() != lockFile && e.Name() != "lost+found"
	}) {
		return fmt.Errorf("%s is not empty; move it away, or restore to another with --data-dir", dir)
	} else if err := os.MkdirAll(dir, 0o700); err != nil {
		return unusable(dir, err)
	}
	lock, err := takeLock(dir)
	if err != nil {
		return err
	}
	partial := filepath.Join(dir, staging)
	defer func() { err = errors.Join(err, os.RemoveAll(partial), os.Remove(lock.Path()), lock.Close()) }()
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o700)); err != nil {
		return unusable(dir, err)
	} else if err := unpackBackup(partial, in); err != nil {
		return fmt.Errorf("the backup cannot be restored, and nothing was: %w", err)
	}
	// Until the format is there, which is last, no server takes the folder for its own.
	for _, name := range slices.Backward(kept) {
		if err := os.Rename(filepath.Join(partial, name), filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	syscall.Sync()
	return nil
}

func unpackBackup(dir string, in io.Reader) error {
	foreign := errors.New(`it was not made by "kaon backup"`)
	packed, err := gzip.NewReader(in)
	if err != nil {
		return foreign
	}
	for r, first := tar.NewReader(packed), true; ; first = false {
		header, err := r.Next()
		if errors.Is(err, io.EOF) && !first {
			break
		} else if err != nil {
			return fmt.Errorf("it is damaged or cut short: %w", err)
		}
		name := path.Clean(header.Name)
		if top, _, _ := strings.Cut(name, "/"); first != (name == formatFile) || !first && !slices.Contains(kept, top) || header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeDir {
			return foreign
		} else if err := unpackFile(filepath.Join(dir, name), header, r); err != nil {
			return err
		} else if !first {
			continue
		} else if _, err := readFormat(dir); err != nil {
			return errors.New(strings.Replace(err.Error(), "data folder "+dir, "it", 1))
		}
	}
	if _, err := io.Copy(io.Discard, packed); err != nil { // at whose end is the checksum
		return fmt.Errorf("it is damaged or cut short: %w", err)
	}
	return nil
}

func unpackFile(path string, header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeDir {
		return os.MkdirAll(path, 0o700)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err != nil && !errors.As(err, new(*fs.PathError)) {
		err = fmt.Errorf("it is damaged or cut short: %w", err)
	}
	return cmp.Or(err, file.Close())
}
