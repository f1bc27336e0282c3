//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// Each script in testdata/cli reads like a terminal, and has a server of its own.
func TestCLI(t *testing.T) {
	t.Parallel()
	for _, file := range must(filepath.Glob("testdata/cli/*.txtar")) {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			k := start(t)
			testscript.Run(t, testscript.Params{Files: []string{file}, Setup: func(env *testscript.Env) error {
				variables := k.cliVariables()
				env.Vars = append(env.Vars, variables[len(variables)-4:]...)
				env.Setenv("PATH", filepath.Dir(binary)+":"+os.Getenv("PATH"))
				return nil
			}})
		})
	}
}
