package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kaon-faas/kaon/storage/resource"
)

// byLanguage does what the script in Fission's builder image would: it installs dependencies into the source, which is then the result.
func (b *build) byLanguage(ctx context.Context) (err error) {
	switch language := b.Environment.Spec.Runtime.Language(); {
	case language == resource.Go:
		return b.compileGo(ctx)
	case language == resource.Python && b.has("requirements.txt"):
		err = b.pip(ctx)
	case language == resource.Node && b.has("package.json"):
		err = b.npm(ctx)
	case language == resource.PHP && b.has("composer.json") && !b.has("vendor"):
		if _, err = exec.LookPath("composer"); err != nil {
			return errors.New("composer.json needs composer on the server; install it, or put vendor/ in the source")
		}
		err = b.run(ctx, "composer install", "composer", "install", "--no-interaction", "--no-dev", "--no-progress")
	case language == resource.Binary && b.has("build.sh") && isDir(b.source):
		err = b.runScript(ctx, []string{"./build.sh"})
	case language == "" && b.Environment.Spec.Builder.Image != "":
		return fmt.Errorf("the builder image %s cannot run as a process; give a command of this machine with --buildcmd", b.Environment.Spec.Builder.Image)
	default:
		fmt.Fprintln(b.log, "There are no dependencies to install.")
	}
	if _, absent := os.Stat(b.deploy); err != nil || absent == nil {
		return err
	}
	return os.Rename(b.source, b.deploy)
}

func (b *build) pip(ctx context.Context) error {
	python, err := b.Runtimes.PythonWithPip(ctx, b.dir)
	if err != nil {
		return err
	}
	// Compiled files would be stale once unpacked, since an archive keeps no times.
	return b.run(ctx, "pip install -r requirements.txt", python, "-m", "pip", "install", "--no-input", "--no-compile", "--no-warn-conflicts", "--progress-bar", "off", "--target", ".", "-r", "requirements.txt")
}

func (b *build) npm(ctx context.Context) error {
	folders := b.Runtimes.Folders(ctx, resource.Node)
	npm, err := exec.LookPath(filepath.Join(append(folders, "npm")...))
	if err != nil {
		if npm, err = exec.LookPath("npm"); err != nil {
			return errors.New("package.json needs npm on the server; install it, or give the code with its node_modules to --deploy")
		}
	}
	b.variables = append(b.variables, "PATH="+strings.Join(append(folders, os.Getenv("PATH")), ":"), "npm_config_update_notifier=false")
	if registry, token := b.Variables["NPM_REGISTRY"], b.Variables["NPM_TOKEN"]; registry != "" && token != "" {
		// In a file of the source, the token would become part of the result.
		if !strings.Contains(registry, "://") {
			registry = "https://" + strings.TrimPrefix(registry, "//")
		}
		_, place, _ := strings.Cut(strings.TrimSuffix(registry, "/"), "://")
		config := filepath.Join(b.dir, "npmrc")
		if err := os.WriteFile(config, []byte("//"+place+"/:_authToken=${NPM_TOKEN}\n"), 0o600); err != nil {
			return err
		}
		b.variables = append(b.variables, "npm_config_userconfig="+config, "npm_config_registry="+registry)
	}
	return b.run(ctx, "npm install", npm, "install", "--no-audit", "--no-fund", "--prefer-offline")
}

// writeDefaultScript stands in for the command "build" of Fission's images, which users' scripts may end with. It returns its folder.
func (b *build) writeDefaultScript() (string, error) {
	install := map[resource.Language]string{
		resource.Python: "[ ! -f requirements.txt ] || python3 -m pip install --no-input --no-compile --target . -r requirements.txt",
		resource.Node:   "[ ! -f package.json ] || npm install --no-audit --no-fund",
		resource.Go:     "echo 'Go is built with no --buildcmd' >&2; exit 1",
	}[b.Environment.Spec.Runtime.Language()]
	dir := filepath.Join(b.dir, "bin")
	script := "#!/bin/sh -e\n[ ! -d \"$SRC_PKG\" ] || cd \"$SRC_PKG\"\n" + install + "\ncp -R \"$SRC_PKG\" \"$DEPLOY_PKG\"\n"
	return dir, errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "build"), []byte(script), 0o700))
}
