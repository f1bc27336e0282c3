package crd

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/kaon-faas/kaon/storage/kube"
	"github.com/kaon-faas/kaon/storage/resource"
)

const applyDefinitions = `apply Kaon's with "kubectl apply --server-side --force-conflicts -f deploy/chart/crds"`

// A Definition is what matters here of a CustomResourceDefinition.
type Definition struct {
	Spec struct {
		Versions []struct {
			Name   string
			Schema struct{ OpenAPIV3Schema node }
		}
	}
}

type node struct {
	Properties map[string]*node
	Items      *node
	KeepsAll   bool `json:"x-kubernetes-preserve-unknown-fields"`
}

// Pruned lists the fields of a kind that Kubernetes would drop under this definition.
func (d *Definition) Pruned(kind resource.Kind) (paths []string) {
	for _, version := range d.Spec.Versions {
		if version.Name == "v1" {
			version.Schema.OpenAPIV3Schema.compare(reflect.TypeOf(kind.New()), "", &paths)
		}
	}
	return paths
}

func (n *node) compare(t reflect.Type, path string, pruned *[]string) {
	switch {
	case n == nil:
	case t.Kind() == reflect.Pointer:
		n.compare(t.Elem(), path, pruned)
	case t.Kind() == reflect.Slice:
		n.Items.compare(t.Elem(), path, pruned)
	case t.Kind() == reflect.Struct && t.PkgPath() == reflect.TypeFor[resource.Key]().PkgPath(): // Kubernetes's own types grow with its releases
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if inner := n.Properties[name]; inner == nil && name != "" && !n.KeepsAll {
				*pruned = append(*pruned, path+name)
			} else if name == "" {
				n.compare(field.Type, path, pruned)
			} else {
				inner.compare(field.Type, path+name+".", pruned)
			}
		}
	}
}

// Pruning returns a warning for each kind whose installed definition would drop some of Kaon's fields.
func (s *Store) Pruning(ctx context.Context) (warnings map[resource.Kind]string, failure error) {
	warnings = map[resource.Kind]string{}
	for _, kind := range resource.Kinds() {
		if kind.APIVersion() != resource.APIVersion {
			continue
		}
		var installed Definition
		failure = cmp.Or(failure, s.client.Get(ctx, kube.Definitions.Path("", kind.Plural()+".fission.io"), &installed))
		if pruned := installed.Pruned(kind); len(pruned) > 0 {
			warnings[kind] = fmt.Sprintf("the installed definition of %s prunes %s; %s", kind.Plural(), strings.Join(pruned, ", "), applyDefinitions)
		}
	}
	return warnings, failure
}
