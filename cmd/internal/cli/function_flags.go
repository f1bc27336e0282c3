package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kaon-faas/kaon/storage/resource"
)

// functionFlags are what "fn create" and "fn update" share.
type functionFlags struct {
	name, env, pkg, entryPoint, executor    string
	timeout, idleTimeout, specializeTimeout int
	concurrency, requestsPerPod, retainPods int
	minScale, maxScale, targetCPU           int
	onceOnly, streaming                     bool
	streamProtocol                          string
	streamIdleTimeout, streamMaxDuration    int
	variables                               []string
	uses                                    useFlags
	async                                   asyncFlags
	code                                    codeFlags
	resources                               resourceFlags
	meta                                    metaFlags
}

func (f *functionFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.code.register(cmd)
	flags.StringVar(&f.env, "env", "", "its environment; a new function's follows from the file's extension")
	flags.StringVar(&f.pkg, "pkgname", "", "an existing package to take the code from, or the name of the new one")
	flags.StringVar(&f.entryPoint, "entrypoint", "", "what to call in the code")
	flags.StringVar(&f.executor, "executortype", resource.ExecutorPool, "poolmgr or newdeploy")
	flags.IntVar(&f.concurrency, "concurrency", 500, "most instances")
	flags.IntVar(&f.requestsPerPod, "requestsperpod", 1, "most calls at once in one instance")
	flags.BoolVar(&f.onceOnly, "onceonly", false, "give every call a fresh instance")
	flags.IntVar(&f.retainPods, "retainpods", 0, "instances to keep however long they are idle")
	f.registerRunning(flags, 120)
	unsupported(flags, whyAbsent,
		"expose-as-mcp!", "tool-description", "tool-input-schema", "tool-name",
		"versioning", "retain-versions", "provisioned-concurrency", "provisioned-schedule",
		"state!", "state-keyspace", "state-max-keys", "state-max-value-bytes", "state-ttl", "state-sticky-source", "state-sticky-name")
}

// registerRunning adds the flags that a container function has too.
func (f *functionFlags) registerRunning(flags *pflag.FlagSet, idle int) {
	flags.IntVar(&f.timeout, "fntimeout", 60, "seconds that one call may run")
	flags.IntVar(&f.idleTimeout, "idletimeout", idle, "seconds that an unused instance is kept")
	flags.IntVar(&f.specializeTimeout, "specializationtimeout", 120, "seconds that a cold start may take; at least 120")
	flags.IntVar(&f.minScale, "minscale", 1, "fewest instances of a newdeploy function")
	flags.IntVar(&f.maxScale, "maxscale", 0, "most instances of a newdeploy function (default --minscale)")
	flags.IntVar(&f.targetCPU, "targetcpu", 80, "on Kubernetes, the percent of its CPU request at which a newdeploy function gains pods")
	flags.BoolVar(&f.streaming, "streaming", false, "time the pauses of an answer, not the whole call")
	flags.StringVar(&f.streamProtocol, "streamingprotocol", "auto", "auto, sse, chunked or websocket, which all stream alike")
	flags.IntVar(&f.streamIdleTimeout, "streamingidletimeout", 60, "seconds that a stream may pause")
	flags.IntVar(&f.streamMaxDuration, "streamingmaxduration", 0, "seconds that a stream may last; 0 is no limit")
	flags.StringArrayVarP(&f.variables, "env-var", "e", nil, "a variable, as KEY=VALUE; repeatable")
	f.uses.register(flags)
	f.async.register(flags)
	f.resources.register(flags)
	f.meta.register(flags)
}

// apply sets all but the function's environment and package.
func (f *functionFlags) apply(e edits, fn *resource.Function) error {
	s := &fn.Spec
	set(e, "entrypoint", &s.Package.FunctionName, f.entryPoint)
	set(e, "concurrency", &s.Concurrency, f.concurrency)
	set(e, "requestsperpod", &s.RequestsPerPod, f.requestsPerPod)
	set(e, "onceonly", &s.OnceOnly, f.onceOnly)
	set(e, "retainpods", &s.RetainPods, f.retainPods)
	return f.applyRunning(e, fn)
}

func (f *functionFlags) applyRunning(e edits, fn *resource.Function) error {
	s := &fn.Spec
	set(e, "fntimeout", &s.FunctionTimeout, f.timeout)
	set(e, "idletimeout", &s.IdleTimeout, f.idleTimeout)
	return errors.Join(
		f.applyStrategy(e, &s.InvokeStrategy.ExecutionStrategy), f.applyStreaming(e, s), f.uses.apply(e, fn), f.async.apply(e, s),
		mergeVariables("env-var", &s.Env, f.variables), f.resources.apply(e, &s.Resources), f.meta.apply(&fn.ObjectMeta))
}

func (f *functionFlags) applyStrategy(e edits, s *resource.ExecutionStrategy) error {
	if f.specializeTimeout < 120 {
		return fmt.Errorf("--specializationtimeout must be at least 120, not %d", f.specializeTimeout)
	}
	set(e, "specializationtimeout", &s.SpecializationTimeout, f.specializeTimeout)
	if e.has("executortype") && s.ExecutorType != f.executor {
		if f.executor != resource.ExecutorPool && f.executor != resource.ExecutorNewDeploy && e.given("executortype") {
			return fmt.Errorf(`--executortype must be poolmgr or newdeploy, not %q; "kaon fn run-container" runs an image`, f.executor)
		}
		*s = resource.ExecutionStrategy{ExecutorType: f.executor, SpecializationTimeout: s.SpecializationTimeout}
		e.isNew = true // the new executor's settings start from their defaults
	}
	if s.ExecutorType == resource.ExecutorPool {
		if e.given("minscale", "maxscale", "targetcpu") {
			return errors.New("--minscale, --maxscale and --targetcpu need --executortype newdeploy; a poolmgr function has --concurrency and --retainpods")
		}
		return nil
	}
	set(e, "minscale", &s.MinScale, f.minScale)
	set(e, "targetcpu", &s.TargetCPUPercent, f.targetCPU)
	if e.given("maxscale") {
		s.MaxScale = f.maxScale
	} else if e.isNew {
		s.MaxScale = max(s.MinScale, 1)
	}
	return nil
}

func (f *functionFlags) applyStreaming(e edits, s *resource.FunctionSpec) error {
	if e.has("streaming") {
		if !f.streaming {
			s.Streaming = nil
		} else {
			s.Streaming = cmp.Or(s.Streaming, new(resource.Streaming))
		}
	}
	if s.Streaming == nil {
		if e.given("streamingprotocol", "streamingidletimeout", "streamingmaxduration") {
			return errors.New("the --streaming… settings need --streaming")
		}
		return nil
	}
	set(e, "streamingprotocol", &s.Streaming.Protocol, f.streamProtocol)
	set(e, "streamingidletimeout", &s.Streaming.IdleTimeoutSeconds, f.streamIdleTimeout)
	set(e, "streamingmaxduration", &s.Streaming.MaxDurationSeconds, f.streamMaxDuration)
	return nil
}
