package resource

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AnnotationBuiltIn marks an environment that appeared on first use. Creating
// one of the same name replaces it.
const AnnotationBuiltIn = "kaon.dev/built-in"

// An Environment is a language runtime, and the warm pool of its instances.
type Environment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              EnvironmentSpec `json:"spec"`
	Status            Status          `json:"status,omitzero"`
}

// EnvironmentSpec is what a user asks of an Environment.
type EnvironmentSpec struct {
	// Version is 1, 2 or 3. It selects the specialize protocol, and cannot change.
	Version int     `json:"version"`
	Runtime Runtime `json:"runtime"`
	Builder Builder `json:"builder,omitzero"`
	// PoolSize is the number of warm instances. Unset, it follows recent
	// demand. Versions 1 and 2 always have 3.
	PoolSize  *int                        `json:"poolsize,omitempty"`
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// TerminationGracePeriod is the seconds from asking an idle instance to stop to killing it.
	// Zero, and Fission's defaults of 90 and 360, mean 5.
	TerminationGracePeriod int `json:"terminationGracePeriod,omitempty"`
	// KeepArchive leaves a zip packed.
	KeepArchive                  bool   `json:"keeparchive,omitempty"`
	AllowedFunctionsPerContainer string `json:"allowedFunctionsPerContainer,omitempty"`
	AllowAccessToExternalNetwork bool   `json:"allowAccessToExternalNetwork,omitempty"`
	ImagePullSecret              string `json:"imagepullsecret,omitempty"`
}

// Runtime describes the instances of an Environment.
type Runtime struct {
	Image     string            `json:"image"`
	Container *corev1.Container `json:"container,omitempty"`
	PodSpec   *corev1.PodSpec   `json:"podspec,omitempty"`
}

// Builder describes what builds an Environment's source packages.
type Builder struct {
	Image     string            `json:"image,omitempty"`
	Command   string            `json:"command,omitempty"`
	Container *corev1.Container `json:"container,omitempty"`
	PodSpec   *corev1.PodSpec   `json:"podspec,omitempty"`
}

// Language names one of the built-in runtimes.
type Language string

// The built-in runtimes.
const (
	Python Language = "python"
	Node   Language = "node"
	Binary Language = "binary"
)

var officialImage = regexp.MustCompile(`(?:^|/)(python|node|nodejs|binary)-(?:env|runtime)(?:-[a-z0-9.-]+)?(?:[:@][^/]*)?$`)

// Language returns the built-in runtime that the image selects, or "".
func (r *Runtime) Language() Language {
	if match := officialImage.FindStringSubmatch(r.Image); match != nil {
		return Language(strings.TrimSuffix(match[1], "js"))
	}
	return ""
}

// Variables returns the environment variables of the runtime's container. Later ones win.
func (r *Runtime) Variables() []corev1.EnvVar {
	var variables []corev1.EnvVar
	if r.PodSpec != nil && len(r.PodSpec.Containers) > 0 {
		variables = r.PodSpec.Containers[0].Env
	}
	if r.Container != nil {
		variables = slices.Concat(variables, r.Container.Env)
	}
	return variables
}

// BuiltInEnvironment returns the environment that appears when a name is first
// used, or nil if the name is not that of a built-in runtime.
func BuiltInEnvironment(key Key) *Environment {
	language, ok := map[string]Language{"python": Python, "node": Node, "nodejs": Node, "binary": Binary, "shell": Binary}[key.Name]
	if !ok {
		return nil
	}
	env := &Environment{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Annotations: map[string]string{AnnotationBuiltIn: "true"}},
		Spec:       EnvironmentSpec{Version: 3, Runtime: Runtime{Image: "fission/" + string(language) + "-env"}},
	}
	env.Default()
	return env
}

// ResourceKind implements Object.
func (*Environment) ResourceKind() Kind { return KindEnvironment }

// Conditions implements Object.
func (e *Environment) Conditions() []metav1.Condition { return e.Status.Conditions }

// Default implements Object.
func (e *Environment) Default() { setType(e) }

// Validate implements Object.
func (e *Environment) Validate() error {
	c, s := check(e), &e.Spec
	c.require(s.Version >= 1 && s.Version <= 3, "spec.version", "must be 1, 2 or 3, not %d", s.Version)
	c.require(strings.TrimSpace(s.Runtime.Image) != "", "spec.runtime.image", "is required")
	if s.PoolSize != nil {
		c.count("spec.poolsize", *s.PoolSize)
	}
	c.count("spec.terminationGracePeriod", s.TerminationGracePeriod)
	c.oneOf("spec.allowedFunctionsPerContainer", s.AllowedFunctionsPerContainer, "single", "infinite")
	c.variables("spec.runtime.container.env", s.Runtime.Variables())
	return c.err()
}

// Warnings implements Object.
func (e *Environment) Warnings() []string {
	var u unused
	s := &e.Spec
	u.add(s.Runtime.Language() == "", "spec.runtime.image",
		"images are not run, and only fission/python-env, fission/node-env and fission/binary-env select a built-in runtime")
	u.add(isSet(s.Builder), "spec.builder", whyNoBuilds)
	u.add(s.Version < 3 && s.PoolSize != nil && *s.PoolSize != 0 && *s.PoolSize != 3, "spec.poolsize", "versions 1 and 2 always keep 3 instances")
	u.add(isSet(s.Resources), "spec.resources", whyProcesses)
	u.add(s.AllowedFunctionsPerContainer == "infinite", "spec.allowedFunctionsPerContainer", "each function has instances of its own")
	u.add(s.AllowAccessToExternalNetwork, "spec.allowAccessToExternalNetwork", "instances can always reach the network")
	u.add(s.ImagePullSecret != "", "spec.imagepullsecret", whyProcesses)
	u.variables("spec.runtime.container.env", s.Runtime.Variables())

	beyondVariables := func(c corev1.Container) bool {
		c.Name, c.Env = "", nil
		return isSet(c)
	}
	u.add(s.Runtime.Container != nil && beyondVariables(*s.Runtime.Container), "spec.runtime.container, apart from env,", whyProcesses)
	if s.Runtime.PodSpec != nil {
		pod := *s.Runtime.PodSpec
		if len(pod.Containers) == 1 && !beyondVariables(pod.Containers[0]) {
			pod.Containers = nil
		}
		u.add(isSet(pod), "spec.runtime.podspec, apart from its first container's env,", whyProcesses)
	}
	return u
}
