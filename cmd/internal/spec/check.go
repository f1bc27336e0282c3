package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kaon-faas/kaon/executor/pack"
	"github.com/kaon-faas/kaon/storage/resource"
)

func (f *Folder) check() (err error) {
	for _, name := range slices.Sorted(maps.Keys(f.archives)) {
		a := f.archives[name]
		if a.matches, err = pack.Glob(a.RootDir, a.Include); err != nil {
			return fmt.Errorf("%s: %w under %s", a.doc.at("include"), err, a.RootDir)
		}
	}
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

// Advice lists what is valid but probably not meant. exists says whether the server has an object.
func (f *Folder) Advice(on resource.Platform, exists func(resource.Kind, resource.Key) bool) (advice []string) {
	used := map[string]bool{}
	for _, o := range f.objects {
		say := func(format string, args ...any) {
			advice = append(advice, fmt.Sprintf("%s: %s %q: ", o.doc.at(), o.ResourceKind().Singular(), o.GetName())+fmt.Sprintf(format, args...))
		}
		var needs []resource.Use
		switch obj := o.Object.(type) {
		case *resource.Package:
			used[obj.Spec.Source.URL], used[obj.Spec.Deployment.URL] = true, true
			if !slices.ContainsFunc(f.objects, func(other object) bool {
				fn, ok := other.Object.(*resource.Function)
				return ok && fn.PackageKey() == resource.KeyOf(obj)
			}) {
				say("no function uses it")
			}
		case *resource.Function:
			if needs = obj.Uses(nil); !obj.IsContainer() && resource.BuiltInEnvironment(obj.EnvironmentKey()) == nil {
				needs = append(needs, resource.Use{Kind: resource.KindEnvironment, Key: obj.EnvironmentKey()})
			}
		}
		for _, need := range needs {
			if f.find(need.Kind, need.Key) == nil && !exists(need.Kind, need.Key) {
				say("there is no %s %q", need.Kind.Singular(), need.Key.Name)
			}
		}
		for _, warning := range o.Warnings(on) {
			say("%s", warning)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.archives)) {
		if !used[archiveScheme+name] {
			advice = append(advice, fmt.Sprintf("%s: no package uses archive %q", f.archives[name].doc.at(), name))
		}
	}
	return advice
}
