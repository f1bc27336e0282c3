// Package runtimes holds the built-in language runtimes, and finds the
// interpreters for them. Each runtime is an HTTP server that speaks Fission's
// specialize protocol, and lives in the folder of its language.
package runtimes

import (
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kaon-faas/kaon/storage/resource"
)

//go:embed node/*.js python/*.py python/kaon_runtime/*.py
var sources embed.FS

// Config says how runtimes are run.
type Config struct {
	// Python and Node name the interpreters, by path or as found on PATH.
	Python, Node string
	// Binary is the command that runs binary.Serve.
	Binary []string
	// LibraryDir is where Python libraries are installed on first use.
	LibraryDir string
	Log        *slog.Logger
}

// Set is the runtimes, unpacked. An interpreter is looked for on first use, and
// again each time until it is found.
type Set struct {
	// Run runs the commands that probe interpreters and install libraries.
	Run func(*exec.Cmd) error

	dir       string
	cfg       Config
	python    interpreter
	node      interpreter
	libraries libraries
}

// interpreter is what an interpreter says of itself.
type interpreter struct {
	mu sync.Mutex
	// Path is the real program, past the shims of version managers, which are
	// slow and need the user's environment.
	Path     string `json:"path"`
	Major    int    `json:"major"`
	Minor    int    `json:"minor"`
	Tag      string `json:"tag"`
	UserBase string `json:"userBase"`
}

// Unpack writes the runtimes' sources to dir, which must not exist.
func Unpack(dir string, cfg Config) (*Set, error) {
	if err := os.CopyFS(dir, sources); err != nil {
		return nil, fmt.Errorf("unpack the runtimes: %w", err)
	}
	return &Set{Run: (*exec.Cmd).Run, dir: dir, cfg: cfg}, nil
}

// Command returns the command that starts an environment's runtime. Its Env has
// only what the runtime itself needs.
func (s *Set) Command(ctx context.Context, runtime *resource.Runtime) (cmd *exec.Cmd, err error) {
	switch runtime.Language() {
	case resource.Python:
		if err := s.findPython(ctx); err != nil {
			return nil, err
		}
		cmd = exec.Command(s.python.Path, filepath.Join(s.dir, "python", "start.py"))
		cmd.Env = s.pythonVariables()
	case resource.Node:
		const probe = `const [major, minor] = process.versions.node.split(".").map(Number);
			console.log(JSON.stringify({path: process.execPath, major, minor}))`
		if err := s.find(ctx, &s.node, "Node.js", "--node", 20, 0, s.cfg.Node, "-e", probe); err != nil {
			return nil, err
		}
		cmd = exec.Command(s.node.Path, filepath.Join(s.dir, "node", "server.js"))
	case resource.Binary:
		cmd = exec.Command(s.cfg.Binary[0], s.cfg.Binary[1:]...)
		cmd.Args[0] = "kaon" // which is what ps shows
	default:
		return nil, fmt.Errorf("image %q has no built-in runtime; use fission/python-env, fission/node-env or fission/binary-env", runtime.Image)
	}
	return cmd, nil
}

// PreloadFlask returns the variable that makes the Python runtime import Flask as
// it starts, which takes several times as long as starting does.
func (s *Set) PreloadFlask() string { return "KAON_PRELOAD_FLASK=" + s.libraryDir("flask") }

func (s *Set) findPython(ctx context.Context) error {
	const probe = `import json, site, sys
print(json.dumps(dict(path=sys.executable, major=sys.version_info[0], minor=sys.version_info[1],
	tag=sys.implementation.cache_tag, userBase=site.getuserbase())))`
	return s.find(ctx, &s.python, "Python", "--python", 3, 9, s.cfg.Python, "-I", "-c", probe)
}

// pythonVariables keeps the libraries in the user's own site folder in reach, although HOME is the instance's.
func (s *Set) pythonVariables() []string {
	return []string{"PYTHONUNBUFFERED=1", "PYTHONUTF8=1", "PYTHONUSERBASE=" + s.python.UserBase}
}

func (s *Set) find(ctx context.Context, found *interpreter, language, flag string, major, minor int, name string, probe ...string) error {
	found.mu.Lock()
	defer found.mu.Unlock()
	if found.Path != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	out, err := s.output(exec.CommandContext(ctx, name, probe...))
	if err == nil {
		err = json.Unmarshal(out[bytes.LastIndexByte(out, '\n')+1:], found)
	}
	if err == nil && (found.Major < major || found.Major == major && found.Minor < minor) {
		err = fmt.Errorf("%s is version %d.%d", found.Path, found.Major, found.Minor)
	}
	if err != nil {
		found.Path = ""
		return fmt.Errorf("%s functions cannot run (%w); install %s %d.%d or later on the server, or name it with \"kaon up %s\"", language, err, language, major, minor, flag)
	}
	return nil
}

// output runs cmd and returns what it printed. An error has the first and last lines of its stderr.
func (s *Set) output(cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := s.Run(cmd)
	if lines := strings.Split(strings.TrimSpace(stderr.String()), "\n"); err != nil && lines[0] != "" {
		err = fmt.Errorf("%w: %.400s", err, strings.Join(slices.Compact([]string{lines[len(lines)-1], lines[0]}), "; "))
	}
	return bytes.TrimSpace(stdout.Bytes()), err
}
