// Package spec reads Fission's spec folders, and applies them.
//
// Start with folder.go, then apply.go.
package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	ignore "github.com/sabhiram/go-gitignore"

	"github.com/kaon-faas/kaon/cmd/internal/pack"
	"github.com/kaon-faas/kaon/storage/resource"
)

const archiveScheme = "archive://"

// Folder is the content of a spec folder, found valid.
type Folder struct {
	// Warnings each start with a file and a line.
	Warnings []string

	dir      string
	config   *deploymentConfig
	archives map[string]*archiveSpec
	// objects are in the order of resource.Kinds.
	objects []object
}

type object struct {
	resource.Object
	doc document
}

type typeFields struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

type deploymentConfig struct {
	typeFields
	Name string `json:"name"`
	UID  string `json:"uid"`
}

type archiveSpec struct {
	typeFields
	Name    string   `json:"name"`
	RootDir string   `json:"rootdir"`
	Include []string `json:"include"`
	Exclude []string `json:"exclude"`

	doc     document
	matches []string
}

// Read reads every YAML file under dir, and checks all that can be checked
// without a server. Objects that name no namespace are put in the given one.
func Read(dir, namespace string) (*Folder, error) {
	f := &Folder{dir: dir, archives: map[string]*archiveSpec{}}
	files, err := specFiles(dir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		documents, err := readDocuments(file)
		for _, doc := range documents {
			if err == nil {
				err = f.add(doc, namespace)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if f.config == nil {
		return nil, fmt.Errorf("%s has no DeploymentConfig; add fission-deployment-config.yaml with \"kind: DeploymentConfig\", a name and a uid", dir)
	}
	kinds := resource.Kinds()
	slices.SortStableFunc(f.objects, func(a, b object) int {
		return slices.Index(kinds, a.ResourceKind()) - slices.Index(kinds, b.ResourceKind())
	})
	return f, f.check()
}

func specFiles(dir string) (files []string, _ error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("there is no spec folder %s; name the folder that has \"specs\" in it", dir)
	}
	var patterns []string
	for _, where := range []string{filepath.Dir(dir), dir} {
		text, _ := os.ReadFile(filepath.Join(where, ".specignore")) // it is optional
		patterns = append(patterns, strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n")...)
	}
	ignored := ignore.CompileIgnoreLines(patterns...)
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("read %s: %w", dir, err)
		}
		// Editors and macOS leave their own files beside a spec, under its extension.
		litter := strings.HasPrefix(entry.Name(), ".#") || strings.HasPrefix(entry.Name(), "._")
		extension := strings.ToLower(filepath.Ext(path))
		if !entry.IsDir() && (extension == ".yaml" || extension == ".yml") && !litter &&
			!ignored.MatchesPath(path) && !ignored.MatchesPath(filepath.Base(dir)+"/"+path) {
			files = append(files, filepath.Join(dir, path))
		}
		return nil
	})
	return files, err
}

func (f *Folder) add(doc document, namespace string) error {
	kindNode, _ := doc.find("kind")
	if kindNode == nil {
		f.warn(doc.at(), "a document with no kind is skipped")
		return nil
	}
	var into any
	switch kind := kindNode.Value; {
	case strings.EqualFold(kind, "DeploymentConfig"):
		into = new(deploymentConfig)
	case strings.EqualFold(kind, "ArchiveUploadSpec"):
		into = &archiveSpec{doc: doc}
	default:
		known := slices.IndexFunc(resource.Kinds(), func(k resource.Kind) bool { return strings.EqualFold(string(k), kind) })
		if known < 0 {
			f.warn(doc.at("kind"), "Kaon does not have the kind %q, so it is skipped", kind)
			return nil
		}
		into = resource.Kinds()[known].New()
		if values, ok := into.(resource.Values); ok {
			f.warn(doc.at("kind"), "a %s in a spec folder is skipped, as in Fission; make it with \"kaon %[1]s create\"", values.ResourceKind().Singular())
			return nil
		}
	}
	warnings, err := doc.decode(into)
	if f.Warnings = append(f.Warnings, warnings...); err != nil {
		return err
	}

	switch read := into.(type) {
	case *deploymentConfig:
		if read.UID == "" || f.config != nil && f.config.UID != read.UID {
			return fmt.Errorf("%s: a spec folder needs exactly one DeploymentConfig, with a uid", doc.at())
		}
		f.config = read
	case *archiveSpec:
		return f.addArchive(read)
	case resource.Object:
		if read.GetNamespace() == "" {
			read.SetNamespace(namespace)
		}
		read.Default()
		if other := f.find(read.ResourceKind(), resource.KeyOf(read)); other != nil {
			return fmt.Errorf("%s: %s %q is already defined at %s", doc.at(), read.ResourceKind().Singular(), read.GetName(), other.doc.at())
		}
		f.objects = append(f.objects, object{read, doc})
	}
	return nil
}

func (f *Folder) addArchive(a *archiveSpec) (err error) {
	if other := f.archives[a.Name]; other != nil {
		return fmt.Errorf("%s: archive %q is already defined at %s", a.doc.at(), a.Name, other.doc.at())
	} else if a.Name == "" || len(a.Include) == 0 {
		return fmt.Errorf("%s: an ArchiveUploadSpec needs a name and an include list", a.doc.at())
	}
	if !filepath.IsAbs(a.RootDir) {
		a.RootDir = filepath.Join(f.dir, "..", a.RootDir)
	}
	if a.matches, err = pack.Glob(a.RootDir, a.Include); err != nil {
		return fmt.Errorf("%s: %w under %s", a.doc.at("include"), err, a.RootDir)
	}
	if len(a.Exclude) > 0 {
		f.warn(a.doc.at("exclude"), "exclude has no effect, as in Fission; narrow the include list instead")
	}
	f.archives[a.Name] = a
	return nil
}

func (f *Folder) warn(at, format string, args ...any) {
	f.Warnings = append(f.Warnings, at+": "+fmt.Sprintf(format, args...))
}

func (f *Folder) find(kind resource.Kind, key resource.Key) *object {
	for i, o := range f.objects {
		if o.ResourceKind() == kind && resource.KeyOf(o) == key {
			return &f.objects[i]
		}
	}
	return nil
}

func (f *Folder) check() error {
	for _, o := range f.objects {
		checked := o.Object
		if pkg, ok := checked.(*resource.Package); ok {
			pkg = resource.Clone(pkg)
			for _, archive := range []*resource.Archive{&pkg.Spec.Source, &pkg.Spec.Deployment} {
				if name, local := strings.CutPrefix(archive.URL, archiveScheme); local && f.archives[name] == nil {
					return fmt.Errorf("%s: package %q needs the archive %q, which no ArchiveUploadSpec defines", o.doc.at("spec"), pkg.Name, name)
				} else if local {
					archive.URL = "" // it is packed later
				}
			}
			checked = pkg
		}
		if invalid := new(resource.InvalidError); errors.As(checked.Validate(), &invalid) {
			field, _, _ := strings.Cut(invalid.Problems[0], ":")
			return fmt.Errorf("%s: %w", o.doc.at(strings.Split(field, ".")...), invalid)
		}
		if err := f.checkReferences(o); err != nil {
			return err
		}
	}
	return nil
}

func (f *Folder) checkReferences(o object) error {
	need := func(kind resource.Kind, name string, path ...string) error {
		if name == "" || f.find(kind, resource.Key{Namespace: o.GetNamespace(), Name: name}) != nil {
			return nil
		}
		return fmt.Errorf("%s: %s %q refers to %s %q, which is not in the folder", o.doc.at(path...), o.ResourceKind().Singular(), o.GetName(), kind.Singular(), name)
	}
	switch obj := o.Object.(type) {
	case *resource.Function:
		return need(resource.KindPackage, obj.PackageKey().Name, "spec", "package")
	case resource.Trigger:
		for _, name := range obj.Target().Names() {
			if err := need(resource.KindFunction, name, "spec", "functionref"); err != nil {
				return err
			}
		}
	}
	return nil
}

// Routes returns the folder's HTTP triggers.
func (f *Folder) Routes() (routes []*resource.HTTPTrigger) {
	for _, o := range f.objects {
		if route, ok := o.Object.(*resource.HTTPTrigger); ok {
			routes = append(routes, route)
		}
	}
	return routes
}

// Fingerprint changes when a spec file does, or a file that an archive includes.
func (f *Folder) Fingerprint() string {
	roots := []string{f.dir + "/"}
	for _, a := range f.archives {
		matches, _ := pack.Glob(a.RootDir, a.Include) // no match is a change too
		roots = append(roots, matches...)
	}
	slices.Sort(roots)
	var all strings.Builder
	for _, root := range roots {
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error { // what cannot be read is reported when it is applied
			if info, err := os.Stat(path); err == nil && !info.IsDir() {
				fmt.Fprintln(&all, path, info.Size(), info.ModTime().UnixNano(), info.Mode())
			}
			return nil
		})
	}
	return all.String()
}
