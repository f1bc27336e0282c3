package executor

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/resource"
)

// Values is what a function gets from Secrets and ConfigMaps. It is looked up
// for each new instance, and never stored with a revision.
type Values struct {
	// Env is all the function's variables, literal ones too.
	Env map[string]string
	// Secrets and Configs map paths within those folders to content.
	Secrets, Configs map[string][]byte
}

// valuesStamp changes whenever anything that a function reads does.
func valuesStamp(cache *storage.Cache, uses []resource.Use) string {
	stamps := make([]string, len(uses))
	for i, use := range uses {
		if obj := cache.Get(use.Kind, use.Key); obj != nil {
			stamps[i] = resource.Stamp(obj)
		}
	}
	return strings.Join(stamps, ",")
}

// lookup gathers Values, and keeps the first thing that was missing. No error of its holds a value.
type lookup struct {
	Values
	cache     *storage.Cache
	namespace string
	err       error
}

func valuesOf(cache *storage.Cache, rev *Revision) (Values, error) {
	spec := &rev.Function.Spec
	l := lookup{Values: Values{Env: map[string]string{}}, cache: cache, namespace: rev.Function.Namespace}
	l.Secrets, l.Configs = l.files(resource.KindSecret, spec.Secrets), l.files(resource.KindConfigMap, spec.ConfigMaps)
	// The environment's literal variables are there from the start of the instance.
	l.variables(slices.DeleteFunc(slices.Clone(rev.Environment.Spec.Runtime.Variables()), func(v corev1.EnvVar) bool { return v.ValueFrom == nil }))
	for _, from := range spec.EnvFrom {
		var entries map[string][]byte
		if ref := from.SecretRef; ref != nil {
			entries = l.entries(resource.KindSecret, ref.Name, ref.Optional)
		} else if ref := from.ConfigMapRef; ref != nil {
			entries = l.entries(resource.KindConfigMap, ref.Name, ref.Optional)
		}
		for key, value := range entries {
			if name := from.Prefix + key; !resource.ReservedVariable(name) {
				l.set(name, value)
			}
		}
	}
	l.variables(spec.Env)
	return l.Values, l.err
}

func (l *lookup) fail(format string, args ...any) { l.err = cmp.Or(l.err, fmt.Errorf(format, args...)) }

func (l *lookup) entries(kind resource.Kind, name string, optional *bool) map[string][]byte {
	values, found := l.cache.Get(kind, resource.Key{Namespace: l.namespace, Name: name}).(resource.Values)
	if found {
		l.err = cmp.Or(l.err, values.Validate())
		return values.Entries()
	} else if optional == nil || !*optional {
		l.fail("there is no %s %q; create it with \"kaon %[1]s create\"", kind.Singular(), name)
	}
	return nil
}

func (l *lookup) files(kind resource.Kind, refs []resource.MountRef) map[string][]byte {
	files := map[string][]byte{}
	for _, ref := range refs {
		for key, value := range l.entries(kind, ref.Name, nil) {
			files[path.Join(cmp.Or(ref.MountPath, l.namespace+"/"+ref.Name), key)] = value
		}
	}
	return files
}

func (l *lookup) variables(variables []corev1.EnvVar) {
	key := func(variable string, kind resource.Kind, name, key string, optional *bool) {
		if value, found := l.entries(kind, name, optional)[key]; found {
			l.set(variable, value)
		} else if optional == nil || !*optional {
			l.fail("%s %q has no key %q, which the variable %s needs", kind.Singular(), name, key, variable)
		}
	}
	for _, v := range variables {
		if v.ValueFrom == nil {
			l.Env[v.Name] = v.Value
		} else if ref := v.ValueFrom.SecretKeyRef; ref != nil {
			key(v.Name, resource.KindSecret, ref.Name, ref.Key, ref.Optional)
		} else if ref := v.ValueFrom.ConfigMapKeyRef; ref != nil {
			key(v.Name, resource.KindConfigMap, ref.Name, ref.Key, ref.Optional)
		}
	}
}

// maxVariable is just under what Linux lets one variable of a new process be.
const maxVariable = 127 << 10

func (l *lookup) set(name string, value []byte) {
	if !utf8.Valid(value) || bytes.IndexByte(value, 0) >= 0 || len(value) > maxVariable {
		l.fail("the value for the variable %s is not text of at most %d KiB; give it to the function as a file, with --secret or --configmap", name, maxVariable>>10)
	}
	l.Env[name] = string(value)
}

// VariablesOf returns the values of variables, some of which may come from a namespace's secrets and config maps.
func VariablesOf(cache *storage.Cache, namespace string, variables []corev1.EnvVar) (map[string]string, error) {
	l := lookup{Values: Values{Env: map[string]string{}}, cache: cache, namespace: namespace}
	l.variables(variables)
	return l.Env, l.err
}

// Write puts the files in the folders secrets and configs of dir, which must exist. mode is that of the folders that it makes.
func (v Values) Write(dir string, mode os.FileMode) error {
	for folder, files := range map[string]map[string][]byte{"secrets": v.Secrets, "configs": v.Configs} {
		if len(files) == 0 {
			continue
		}
		root, err := os.OpenRoot(filepath.Join(dir, folder))
		if err != nil {
			return err
		}
		defer root.Close()
		for name, content := range files {
			if err := cmp.Or(root.MkdirAll(filepath.Dir(name), mode), root.WriteFile(name, content, mode&0o666)); err != nil {
				return fmt.Errorf("write the function's %s: %w", folder, err)
			}
		}
	}
	return nil
}
