package spec

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/storage/resource"
)

// shortEnvironment is the form of Fission's earliest files.
type shortEnvironment struct {
	Type     string            `json:"type"`
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		RuntimeImage   string   `json:"runtimeImage"`
		BuilderImage   string   `json:"builderImage"`
		BuildCommand   []string `json:"buildCommand"`
		FileExtensions []string `json:"fileExtensions"`
		OldExtensions  []string `json:"fileExtentions"` // as those files have it
	} `json:"spec"`
}

// ReadEnvironment reads a file that has one Environment, in either form.
func ReadEnvironment(file string) (env *resource.Environment, warnings []string, err error) {
	documents, err := readDocuments(file)
	if err != nil {
		return nil, nil, err
	} else if len(documents) == 0 {
		return nil, nil, fmt.Errorf("%s is empty", file)
	} else if len(documents) > 1 {
		return nil, nil, fmt.Errorf(`%s has %d documents, not one Environment; several go in a spec folder, for "kaon spec apply"`, file, len(documents))
	}
	doc, env := documents[0], new(resource.Environment)
	says := func(key string) bool {
		node, _ := doc.find(key)
		return node != nil && strings.EqualFold(node.Value, string(resource.KindEnvironment))
	}
	switch {
	case says("kind"):
		warnings, err = doc.decode(env)
		anchor(env, filepath.Dir(file))
	case says("type"):
		var short shortEnvironment
		warnings, err = doc.decode(&short)
		s := &short.Spec
		env.ObjectMeta, env.Spec = short.Metadata, resource.EnvironmentSpec{
			Version: 3, Runtime: resource.Runtime{Image: s.RuntimeImage}, FileExtensions: append(s.FileExtensions, s.OldExtensions...),
			Builder: resource.Builder{Image: s.BuilderImage, Command: strings.Join(s.BuildCommand, " ")},
		}
	default:
		err = fmt.Errorf(`%s: this is not an Environment, which has "kind: Environment" or "type: Environment"`, doc.at())
	}
	return env, warnings, err
}

// anchor makes whole the paths in an environment's command that start with a dot, since its instances start elsewhere.
func anchor(env *resource.Environment, dir string) {
	env.Spec.Runtime.Command = Anchor(env.Spec.Runtime.Command, dir)
}

// Anchor returns a command with its ./ and ../ paths taken from dir.
func Anchor(command []string, dir string) []string {
	command = slices.Clone(command)
	for i, word := range command {
		if whole, err := filepath.Abs(filepath.Join(dir, word)); err == nil && (strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../")) {
			command[i] = whole
		}
	}
	return command
}
