package cli

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kaon-faas/kaon/executor/pack"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// name suggests a function's name, or returns "".
func (f *codeFlags) name() string {
	if !f.given() {
		return ""
	}
	base := lastPart(f.first())
	if strings.Contains(base, "*") {
		base = lastPart(filepath.Dir(f.first()))
	}
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(strings.TrimSuffix(base, path.Ext(base))), "-"), "-")
	if !resource.ValidName(name) {
		return ""
	}
	return name
}

// builtInFor maps manifests and extensions to built-in environments, the most telling first.
var builtInFor = [][2]string{
	{"go.mod", "go"}, {"composer.json", "php"}, {"requirements.txt", "python"}, {"package.json", "node"},
	{".go", "go"}, {".py", "python"}, {".php", "php"}, {".js", "node"}, {".mjs", "node"}, {".cjs", "node"}, {".sh", "binary"}, {".bash", "binary"},
}

// environment suggests one that claims an extension of the code's, or else a built-in one, or returns "".
func (f *codeFlags) environment(environments []*resource.Environment) string {
	names := f.topNames()
	has := func(suffix string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(strings.ToLower(name), strings.ToLower(suffix)) })
	}
	for _, env := range environments {
		if slices.ContainsFunc(env.Spec.FileExtensions, func(extension string) bool { return has("." + strings.TrimPrefix(extension, ".")) }) {
			return env.Name
		}
	}
	for _, rule := range builtInFor {
		if has(rule[0]) {
			return rule[1]
		}
	}
	file, err := os.Open(f.first())
	if err != nil {
		return ""
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 4)) // what cannot be read suggests nothing
	if bytes.HasPrefix(start, []byte("#!")) || string(start) == "\x7fELF" || string(start) == "\xcf\xfa\xed\xfe" {
		return string(resource.Binary)
	}
	return ""
}

// topNames lists the files at the top of the code, inside any one folder or zip that wraps them.
func (f *codeFlags) topNames() (names []string) {
	items := f.source.items
	if f.file != "" {
		items = []string{f.file}
	} else if len(items) == 0 {
		items = f.deploy.items
	}
	matches, err := pack.Glob(".", items)
	if err != nil || len(matches) == 0 {
		return []string{lastPart(f.first())}
	} else if len(matches) > 1 {
		return matches
	}
	inside := os.DirFS(matches[0])
	if archive, err := zip.OpenReader(matches[0]); err == nil && strings.EqualFold(filepath.Ext(matches[0]), ".zip") {
		defer archive.Close()
		inside = archive
	}
	for _, pattern := range []string{"*.*", "*/*.*"} {
		names, _ = fs.Glob(inside, pattern) // the patterns are well formed
		if names = slices.DeleteFunc(names, func(name string) bool { return path.Base(name)[0] == '.' }); len(names) > 0 {
			return names
		}
	}
	return matches
}

// environments lists the namespace's: the server's or, for --spec, the spec folder's.
func (a *app) environments(ctx context.Context) (all []*resource.Environment, _ error) {
	if !a.offline() {
		return client.All[*resource.Environment](ctx, a.client(), a.namespace)
	}
	for _, obj := range a.specObjects() {
		if env, ok := obj.(*resource.Environment); ok && env.Namespace == a.namespace {
			all = append(all, env)
		}
	}
	return all, nil
}

// useEnvironment checks that an environment exists, and tells code what it needs to know of it.
func (a *app) useEnvironment(ctx context.Context, name string, code *codeFlags) error {
	environments, err := a.environments(ctx)
	env, available := resource.BuiltInEnvironment(a.key(name)), strings.Fields("binary go node php python")
	for _, other := range environments {
		if available = append(available, other.Name); other.Name == name {
			env = other
		}
	}
	switch slices.Sort(available); {
	case env != nil:
		code.compiled = env.Spec.Runtime.Language() == resource.Go
	case a.offline():
		a.warn(fmt.Sprintf("the spec folder has no environment %q", name))
	case err == nil:
		err = fmt.Errorf("no environment %q; available: %s", name, strings.Join(slices.Compact(available), ", "))
	}
	return err
}
