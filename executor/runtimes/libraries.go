package runtimes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// providers maps each module that Fission's Python functions may import
// without declaring it to the distribution that brings it.
var providers = map[string]string{
	"flask": "flask", "werkzeug": "flask", "jinja2": "flask", "markupsafe": "flask", "itsdangerous": "flask", "click": "flask", "blinker": "flask",
	"requests": "requests", "urllib3": "requests", "certifi": "requests", "idna": "requests", "charset_normalizer": "requests",
	"chardet": "chardet", "redis": "redis", "hiredis": "hiredis", "httplib2": "httplib2", "dateutil": "python-dateutil", "six": "six",
	"pyparsing": "pyparsing", "gevent": "gevent", "greenlet": "greenlet", "sentry_sdk": "sentry-sdk",
}

// retryInstallAfter keeps every cold start from waiting on an index that cannot be reached.
const retryInstallAfter = time.Minute

// libraries remembers what is known of Python's libraries.
type libraries struct {
	installing singleflight.Group

	mu        sync.Mutex
	onMachine map[string]bool     // by module
	failures  map[string]failure  // by distribution
	scans     map[string][]string // the modules that a folder imports, by path
}

type failure struct {
	at  time.Time
	err error
}

func (s *Set) libraryDir(distribution string) string {
	return filepath.Join(s.cfg.LibraryDir, s.python.Tag, distribution)
}

// PythonLibraries makes sure that the code at path can import the libraries that
// it takes for granted. It returns the private folders of those that the
// machine lacks, installing them if need be. An error is no reason not to try
// the code, whose import may be optional.
func (s *Set) PythonLibraries(ctx context.Context, path string) (dirs []string, err error) {
	l := &s.libraries
	var failed []string
	for _, module := range l.imports(path) {
		distribution := providers[module]
		dir := s.libraryDir(distribution)
		if slices.Contains(dirs, dir) || slices.Contains(failed, distribution) {
			continue
		}
		if _, statErr := os.Stat(dir); statErr != nil {
			if s.onMachine(ctx, module) {
				continue
			}
			if installErr := s.installOnce(ctx, distribution); installErr != nil {
				failed, err = append(failed, distribution), cmp.Or(err, installErr)
				continue
			}
		}
		dirs = append(dirs, dir)
	}
	if err != nil {
		err = fmt.Errorf("could not install %s (%w); on the server, run: %s -m pip install %[1]s", strings.Join(failed, " "), err, s.python.Path)
	}
	return dirs, err
}

func (s *Set) onMachine(ctx context.Context, module string) bool {
	l := &s.libraries
	l.mu.Lock()
	known := l.onMachine[module]
	l.mu.Unlock()
	if known {
		return true
	}
	const probe = `import importlib.util, sys
del sys.path[0]
print(*(name for name in sys.argv[1:] if importlib.util.find_spec(name)))`
	cmd := exec.CommandContext(ctx, s.python.Path, append([]string{"-c", probe}, slices.Collect(maps.Keys(providers))...)...)
	cmd.Env = s.pythonVariables()
	out, _ := s.output(cmd) // a probe that fails has found nothing
	found := map[string]bool{}
	for name := range strings.FieldsSeq(string(out)) {
		found[name] = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.onMachine = found
	return found[module]
}

func (s *Set) installOnce(ctx context.Context, distribution string) error {
	l := &s.libraries
	l.mu.Lock()
	last := l.failures[distribution]
	l.mu.Unlock()
	if time.Since(last.at) < retryInstallAfter {
		return last.err
	}
	result := l.installing.DoChan(distribution, func() (any, error) {
		// Others may be waiting for it too, so it outlasts the cold start that began it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 100*time.Second)
		defer cancel()
		err := s.install(ctx, distribution)
		if err != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			if l.failures == nil {
				l.failures = map[string]failure{}
			}
			l.failures[distribution] = failure{time.Now(), err}
		}
		return nil, err
	})
	select {
	case r := <-result:
		return r.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// install runs pip with the server's environment, where its index and proxy are set.
func (s *Set) install(ctx context.Context, distribution string) error {
	dir := s.libraryDir(distribution)
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	s.cfg.Log.Info("installing a Python library", "library", distribution)
	scratch := dir + ".partial"
	if err := errors.Join(os.RemoveAll(scratch), os.MkdirAll(scratch, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	python, err := s.PythonWithPip(ctx, scratch)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, python, "-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check", "--retries", "1", "--target", "target", distribution)
	cmd.Dir = scratch
	if _, err := s.output(cmd); err != nil {
		return fmt.Errorf("pip: %w", err)
	}
	return os.Rename(filepath.Join(scratch, "target"), dir)
}

// PythonWithPip returns the functions' interpreter or, if that lacks pip, one of a virtual environment that it makes in scratch.
func (s *Set) PythonWithPip(ctx context.Context, scratch string) (string, error) {
	if err := s.findPython(ctx); err != nil {
		return "", err
	}
	works := func(args ...string) bool {
		cmd := exec.CommandContext(ctx, s.python.Path, args...)
		cmd.Dir = scratch
		return s.Run(cmd) == nil
	}
	if works("-c", "import pip") {
		return s.python.Path, nil
	} else if !works("-m", "venv", "venv") {
		return "", errors.New("this Python has neither pip nor venv; on Debian they are python3-pip and python3-venv")
	}
	return filepath.Join(scratch, "venv", "bin", "python"), nil
}

var importStatement = regexp.MustCompile(`(?m)(?:^\x{FEFF}?|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+))`)

// imports lists the modules among providers that the code names and does not bring along.
func (l *libraries) imports(path string) []string {
	l.mu.Lock()
	modules, known := l.scans[path]
	l.mu.Unlock()
	if known {
		return modules
	}
	installed := installedFolders(path)
	_ = filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error { // what cannot be read will not be imported either
		if err == nil && entry.IsDir() && installed[file] {
			return filepath.SkipDir
		}
		if err != nil || entry.IsDir() || file != path && !strings.HasSuffix(file, ".py") {
			return nil
		}
		source, _ := os.ReadFile(file)
		for _, match := range importStatement.FindAllSubmatch(source, -1) {
			for name := range strings.SplitSeq(string(match[1])+string(match[2]), ",") {
				name, _, _ = strings.Cut(strings.TrimSpace(name), " ")
				name, _, _ = strings.Cut(name, ".")
				if providers[name] != "" && !slices.Contains(modules, name) && !brings(path, name) {
					modules = append(modules, name)
				}
			}
		}
		return nil
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.scans == nil || len(l.scans) > 10_000 { // paths are never used twice, so old ones are dead weight
		l.scans = map[string][]string{}
	}
	l.scans[path] = modules
	return modules
}

func brings(dir, module string) bool {
	_, folderErr := os.Stat(filepath.Join(dir, module))
	_, fileErr := os.Stat(filepath.Join(dir, module+".py"))
	return folderErr == nil || fileErr == nil
}

// installedFolders finds the libraries that pip put in a package. Their optional imports are not the author's.
func installedFolders(dir string) map[string]bool {
	folders := map[string]bool{}
	records, _ := fs.Glob(os.DirFS(dir), "*.dist-info/RECORD") // the pattern is well formed
	for _, record := range records {
		text, _ := os.ReadFile(filepath.Join(dir, record))
		for line := range strings.Lines(string(text)) {
			if top, _, nested := strings.Cut(line, "/"); nested {
				folders[filepath.Join(dir, top)] = true
			}
		}
	}
	delete(folders, dir)
	return folders
}
