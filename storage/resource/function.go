package resource

import (
	"path/filepath"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A Function is an entry point in a Package, and the rules for running it.
//
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Environment,type=string,JSONPath=`.spec.environment.name`
// +kubebuilder:printcolumn:name=Executor,type=string,JSONPath=`.spec.InvokeStrategy.ExecutionStrategy.ExecutorType`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Function struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              FunctionSpec   `json:"spec"`
	Status            FunctionStatus `json:"status,omitzero"`
}

// FunctionSpec is what a user asks of a Function. Times are in seconds.
type FunctionSpec struct {
	Environment    Key                         `json:"environment"`
	Package        FunctionPackage             `json:"package"`
	Secrets        []MountRef                  `json:"secrets,omitempty"`
	ConfigMaps     []MountRef                  `json:"configmaps,omitempty"`
	Env            []corev1.EnvVar             `json:"env,omitempty"`
	EnvFrom        []corev1.EnvFromSource      `json:"envFrom,omitempty"`
	Resources      corev1.ResourceRequirements `json:"resources,omitzero"`
	InvokeStrategy InvokeStrategy              `json:"InvokeStrategy"`

	// FunctionTimeout limits one call, from when it has an instance. Zero means 60.
	FunctionTimeout int `json:"functionTimeout,omitempty"`
	// IdleTimeout is how long an unused instance is kept. Zero means 120.
	IdleTimeout int `json:"idletimeout,omitempty"`
	// Concurrency is the most instances of a poolmgr function. Zero means 500.
	Concurrency int `json:"concurrency,omitempty"`
	// RequestsPerPod is the most simultaneous calls in one instance. Zero means 1.
	RequestsPerPod int `json:"requestsPerPod,omitempty"`
	// OnceOnly gives every call a fresh instance.
	OnceOnly bool `json:"onceOnly,omitempty"`
	// RetainPods is how many instances are kept however long they are idle.
	RetainPods int `json:"retainPods,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec    *corev1.PodSpec `json:"podspec,omitempty"`
	Streaming  *Streaming      `json:"streaming,omitempty"`
	Invocation *Invocation     `json:"invocation,omitempty"`

	// These are kept as they were written, so that Fission's specs survive a round trip.
	Tool                   *runtime.RawExtension `json:"tool,omitempty"`
	ProvisionedConcurrency *runtime.RawExtension `json:"provisionedConcurrency,omitempty"`
	Versioning             *runtime.RawExtension `json:"versioning,omitempty"`
	State                  *runtime.RawExtension `json:"state,omitempty"`
}

// FunctionPackage says where a Function's code is.
type FunctionPackage struct {
	PackageRef PackageRef `json:"packageref"`
	// FunctionName is the entry point, whose form depends on the language.
	FunctionName string `json:"functionName,omitempty"`
}

// PackageRef names a Package. A Function follows its Package whatever ResourceVersion says.
type PackageRef struct {
	Namespace       string `json:"namespace"`
	Name            string `json:"name"`
	ResourceVersion string `json:"resourceversion,omitempty"`
}

// MountRef names a Secret or a ConfigMap.
type MountRef struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	MountPath string `json:"mountPath,omitempty"`
}

// InvokeStrategy says how a Function is given instances.
type InvokeStrategy struct {
	StrategyType      string            `json:"StrategyType,omitempty"`
	ExecutionStrategy ExecutionStrategy `json:"ExecutionStrategy"`
}

// Values of ExecutionStrategy.ExecutorType.
const (
	ExecutorPool      = "poolmgr"
	ExecutorNewDeploy = "newdeploy"
	ExecutorContainer = "container"
)

// ExecutionStrategy picks the executor, and holds its settings.
type ExecutionStrategy struct {
	ExecutorType string `json:"ExecutorType,omitempty"`
	// MinScale and MaxScale bound the instances of a newdeploy function.
	MinScale         int                                            `json:"MinScale"`
	MaxScale         int                                            `json:"MaxScale"`
	TargetCPUPercent int                                            `json:"TargetCPUPercent,omitempty"`
	Metrics          []autoscalingv2.MetricSpec                     `json:"hpaMetrics,omitempty"`
	Behavior         *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"hpaBehavior,omitempty"`
	// SpecializationTimeout limits a cold start. Less than 120 means 120.
	SpecializationTimeout int `json:"SpecializationTimeout,omitempty"`
}

// Streaming replaces a Function's timeout with two that suit long answers.
type Streaming struct {
	Protocol string `json:"protocol,omitempty"`
	// IdleTimeoutSeconds limits the time between two writes. Zero means 60.
	IdleTimeoutSeconds int `json:"idleTimeoutSeconds,omitempty"`
	// MaxDurationSeconds limits the whole call. Zero means no limit.
	MaxDurationSeconds int `json:"maxDurationSeconds,omitempty"`
}

// Invocation holds a Function's settings for stored events. The destinations apply to asynchronous calls only.
type Invocation struct {
	Retry     *Retry           `json:"retry,omitempty"`
	MaxAge    *metav1.Duration `json:"maxAge,omitempty"`
	OnSuccess *Destination     `json:"onSuccess,omitempty"`
	OnFailure *Destination     `json:"onFailure,omitempty"`
}

// Retry says how often and how soon a failed event is tried again.
type Retry struct {
	MaxAttempts int              `json:"maxAttempts,omitempty"`
	BackoffBase *metav1.Duration `json:"backoffBase,omitempty"`
	BackoffCap  *metav1.Duration `json:"backoffCap,omitempty"`
	Jitter      *bool            `json:"jitter,omitempty"`
}

// Destination is a function or a topic that is told the outcome of an asynchronous call.
type Destination struct {
	Function *FunctionRef `json:"function,omitempty"`
	Topic    *TopicRef    `json:"topic,omitempty"`
}

// TopicRef names a topic.
type TopicRef struct {
	MessageQueueType string `json:"messageQueueType,omitempty"`
	Topic            string `json:"topic"`
}

// Values of FunctionStatus.Phase.
const (
	// PhaseBuilding means that its package is being built. An earlier version may still serve.
	PhaseBuilding = "Building"
	// PhaseFailed means that the current spec does not load. An earlier one may still serve.
	PhaseFailed = "Failed"
	// PhaseDeployed means that the function is ready and nothing is running.
	PhaseDeployed = "Deployed"
	// PhaseAvailable means that instances are running.
	PhaseAvailable = "Available"
)

// FunctionStatus says whether a Function's current code has been loaded.
//
// +kubebuilder:pruning:PreserveUnknownFields
type FunctionStatus struct {
	Status `json:",inline"`
	Phase  string `json:"phase,omitempty"`
	// ObservedPackage and ObservedEnvironment are the CodeStamp and the Stamp that the conditions speak of.
	ObservedPackage     string `json:"observedPackage,omitempty"`
	ObservedEnvironment string `json:"observedEnvironment,omitempty"`
	// ObservedValues is the Stamps of its Uses, with commas between them. A missing one's is empty.
	ObservedValues string `json:"observedValues,omitempty"`
}

// ResourceKind implements Object.
func (*Function) ResourceKind() Kind { return KindFunction }

// Conditions implements Object.
func (f *Function) Conditions() []metav1.Condition { return f.Status.Conditions }

// PackageKey returns the key of the function's Package.
func (f *Function) PackageKey() Key { return Key{f.Namespace, f.Spec.Package.PackageRef.Name} }

// EnvironmentKey returns the key of the function's Environment.
func (f *Function) EnvironmentKey() Key { return Key{f.Namespace, f.Spec.Environment.Name} }

// IsContainer reports whether the function is an image of its own, with no environment or package.
func (f *Function) IsContainer() bool {
	return f.Spec.InvokeStrategy.ExecutionStrategy.ExecutorType == ExecutorContainer
}

// HasDeployment reports whether, on Kubernetes, the function has a Deployment of its own.
func (f *Function) HasDeployment() bool {
	return f.IsContainer() || f.Spec.InvokeStrategy.ExecutionStrategy.ExecutorType == ExecutorNewDeploy
}

// Default implements Object.
func (f *Function) Default() {
	setType(f)
	s := &f.Spec
	fill(&s.Environment.Namespace, f.Namespace)
	fill(&s.Package.PackageRef.Namespace, f.Namespace)
	fill(&s.InvokeStrategy.StrategyType, "execution")
	fill(&s.InvokeStrategy.ExecutionStrategy.ExecutorType, ExecutorPool)
	strategy := &s.InvokeStrategy.ExecutionStrategy
	if strategy.SpecializationTimeout >= 0 {
		strategy.SpecializationTimeout = max(strategy.SpecializationTimeout, 120)
	}
	fill(&s.FunctionTimeout, 60)
	fill(&s.IdleTimeout, 120)
	fill(&s.Concurrency, 500)
	fill(&s.RequestsPerPod, 1)
	if s.Streaming != nil {
		fill(&s.Streaming.Protocol, "auto")
		fill(&s.Streaming.IdleTimeoutSeconds, 60)
	}
}

// Validate implements Object.
func (f *Function) Validate() error {
	c, s := check(f), &f.Spec
	const path = "spec.InvokeStrategy.ExecutionStrategy."
	strategy := &s.InvokeStrategy.ExecutionStrategy
	c.oneOf("spec.InvokeStrategy.StrategyType", s.InvokeStrategy.StrategyType, "execution")
	c.oneOf(path+"ExecutorType", strategy.ExecutorType, ExecutorPool, ExecutorNewDeploy, ExecutorContainer)
	if strategy.ExecutorType == ExecutorContainer {
		c.require(s.PodSpec != nil && len(s.PodSpec.Containers) > 0 && len(s.PodSpec.Containers[0].Ports) == 1,
			"spec.podspec", "is required for a container function, and its first container must declare exactly one port")
	} else {
		c.reference("spec.environment", s.Environment.Namespace, s.Environment.Name)
		c.reference("spec.package.packageref", s.Package.PackageRef.Namespace, s.Package.PackageRef.Name)
	}
	c.count(path+"MinScale", strategy.MinScale)
	c.count(path+"MaxScale", strategy.MaxScale)
	if strategy.ExecutorType == ExecutorNewDeploy || strategy.ExecutorType == ExecutorContainer {
		c.require(strategy.MaxScale >= max(1, strategy.MinScale), path+"MaxScale", "must be at least 1 and at least MinScale (%d), not %d", strategy.MinScale, strategy.MaxScale)
	}
	c.require(strategy.TargetCPUPercent >= 0 && strategy.TargetCPUPercent <= 100, path+"TargetCPUPercent", "must be between 0 and 100, not %d", strategy.TargetCPUPercent)
	c.count(path+"SpecializationTimeout", strategy.SpecializationTimeout)
	c.count("spec.functionTimeout", s.FunctionTimeout)
	c.count("spec.idletimeout", s.IdleTimeout)
	c.count("spec.concurrency", s.Concurrency)
	c.count("spec.requestsPerPod", s.RequestsPerPod)
	c.count("spec.retainPods", s.RetainPods)
	c.mounts("spec.secrets", s.Secrets)
	c.mounts("spec.configmaps", s.ConfigMaps)
	for _, from := range s.EnvFrom {
		c.require((from.SecretRef == nil) != (from.ConfigMapRef == nil), "spec.envFrom", "needs either a secretRef or a configMapRef")
		c.require(!strings.ContainsAny(from.Prefix, "=\x00"), "spec.envFrom", "the prefix %q cannot start a variable's name", from.Prefix)
	}
	if s.Invocation != nil {
		c.invocation(s.Invocation)
	}
	c.variables("spec.env", s.Env)
	for _, v := range s.Env {
		c.require(!ReservedVariable(v.Name), "spec.env", "%s is reserved; pick another name, or set it on the environment", v.Name)
	}
	if s.Streaming != nil {
		c.oneOf("spec.streaming.protocol", s.Streaming.Protocol, "auto", "sse", "chunked", "websocket")
		c.count("spec.streaming.idleTimeoutSeconds", s.Streaming.IdleTimeoutSeconds)
		c.count("spec.streaming.maxDurationSeconds", s.Streaming.MaxDurationSeconds)
	}
	return c.err()
}

func (c *checker) mounts(field string, refs []MountRef) {
	for _, ref := range refs {
		c.reference(field, ref.Namespace, ref.Name)
		c.require(ref.MountPath == "" || filepath.IsLocal(ref.MountPath) && !strings.Contains(ref.MountPath, "\x00"), field+".mountPath", "%q must be a relative path that stays within its folder", ref.MountPath)
	}
}

// ReservedVariable reports whether a function may not set a variable: it is Kaon's, or acts only before an interpreter starts.
func ReservedVariable(name string) bool {
	return strings.HasPrefix(name, "KAON_") || strings.HasPrefix(name, "FISSION_") ||
		slices.Contains([]string{"LD_PRELOAD", "NODE_OPTIONS", "PYTHONPATH"}, name)
}

// Warnings implements Object.
func (f *Function) Warnings(on Platform) []string {
	var u unused
	s := &f.Spec
	const path = "spec.InvokeStrategy.ExecutionStrategy."
	strategy := &s.InvokeStrategy.ExecutionStrategy
	if strategy.ExecutorType == ExecutorNewDeploy {
		u.add(s.Concurrency != 0 && s.Concurrency != 500, "spec.concurrency", "MaxScale bounds a newdeploy function")
	} else if strategy.ExecutorType != ExecutorContainer {
		u.add(strategy.MinScale != 0 || strategy.MaxScale != 0, path+"MinScale and MaxScale", "they are for newdeploy functions")
	}
	whyBacklog := map[Platform]string{OneMachine: "processes scale on their backlog", Kubernetes: "a poolmgr function scales on its backlog"}[on]
	noAutoscaler := on == OneMachine || !f.HasDeployment()
	u.add(noAutoscaler && strategy.TargetCPUPercent != 0 && strategy.TargetCPUPercent != 80, path+"TargetCPUPercent", whyBacklog)
	u.add(noAutoscaler && len(strategy.Metrics) > 0, path+"hpaMetrics", whyBacklog)
	u.add(noAutoscaler && strategy.Behavior != nil, path+"hpaBehavior", whyBacklog)
	u.add(s.OnceOnly && s.RequestsPerPod > 1, "spec.requestsPerPod", "onceOnly gives an instance one call")
	whyNoPod := map[Platform]string{OneMachine: whyProcesses, Kubernetes: "a poolmgr function has its environment's pods; use newdeploy"}[on]
	if on == OneMachine {
		u.resources("spec.resources", s.Resources)
	}
	u.add(on == Kubernetes && noAutoscaler && isSet(s.Resources), "spec.resources", whyNoPod)
	u.add(noAutoscaler && s.PodSpec != nil, "spec.podspec", whyNoPod)
	u.add(!noAutoscaler && s.OnceOnly, "spec.onceOnly", "it is for poolmgr functions")
	if noAutoscaler {
		u.variables("spec.env", s.Env)
	}
	u.add(s.Tool != nil, "spec.tool", whyAbsent)
	u.add(s.ProvisionedConcurrency != nil, "spec.provisionedConcurrency", "use retainPods, or newdeploy with MinScale")
	u.add(s.Versioning != nil, "spec.versioning", whyAbsent)
	u.add(s.State != nil, "spec.state", whyAbsent)
	return u
}
