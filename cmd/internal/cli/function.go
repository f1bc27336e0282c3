package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kaon-faas/kaon/logging"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

type functions = noun[*resource.Function]

func (a *app) functionCommand() *cobra.Command {
	refs := func(list []resource.MountRef) string {
		var names []string
		for _, ref := range list {
			names = append(names, ref.Name)
		}
		return strings.Join(names, ",")
	}
	n := functions{app: a, word: "function", fate: a.functionFate, table: table[*resource.Function]{
		"NAME ENV EXECUTORTYPE MINSCALE MAXSCALE MINCPU MAXCPU MINMEMORY MAXMEMORY SECRETS CONFIGMAPS READY NAMESPACE",
		func(fn *resource.Function) []any {
			s, strategy := &fn.Spec, &fn.Spec.InvokeStrategy.ExecutionStrategy
			row := append([]any{fn.Name, s.Environment.Name, strategy.ExecutorType, strategy.MinScale, strategy.MaxScale}, resourceColumns(&s.Resources)...)
			return append(row, refs(s.Secrets), refs(s.ConfigMaps), ready(fn), fn.Namespace)
		},
	}}
	get := n.show("get", "Print a function's code", func(ctx context.Context, _ outputFormat, fn *resource.Function) error {
		if fn.IsContainer() {
			return fmt.Errorf("%q is a container function, which has no code; -o yaml shows its image", fn.Name)
		}
		pkg, err := client.Get[*resource.Package](ctx, a.client(), fn.PackageKey())
		if err != nil {
			return err
		}
		if pkg.Spec.Source.HasContent() {
			return a.writeArchive(ctx, pkg.Spec.Source, "")
		}
		return a.writeArchive(ctx, pkg.Spec.Deployment, "")
	})
	getMeta := n.show("getmeta", "Show a function's metadata", func(_ context.Context, _ outputFormat, fn *resource.Function) error {
		a.describeMeta(fn)
		return nil
	})
	describe, pods := n.show("describe", "Show a function's settings, status, triggers, backlog and instances", a.describeFunction), n.pods()
	for _, cmd := range []*cobra.Command{get, describe, pods} {
		unsupported(cmd.Flags(), whyAbsent, "version", "alias")
	}
	return group("function", "Deploy, call and inspect functions", []string{"fn"},
		createFunction(n), updateFunction(n), writeContainer(n, true), writeContainer(n, false), get, getMeta, describe, n.list(nil), n.remove(nil), testFunction(n), functionLogs(n), pods, n.wait(), a.deadLetterCommand())
}

func (a *app) field(name string, format string, args ...any) {
	a.say("%s: %s", name, logging.Printable(fmt.Sprintf(format, args...)))
}

func (a *app) describeMeta(fn *resource.Function) {
	a.field("Name", "%s", fn.Name)
	a.field("Environment", "%s", fn.Spec.Environment.Name)
	for i, entries := range []map[string]string{fn.Labels, fn.Annotations} {
		if len(entries) > 0 {
			a.say("%s:", [...]string{"Labels", "Annotations"}[i])
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			a.say("  %s=%s", key, logging.Printable(entries[key]))
		}
	}
}

func (a *app) describeFunction(ctx context.Context, _ outputFormat, fn *resource.Function) error {
	routes, err := a.routesTo(ctx, fn.Name)
	if err != nil {
		return err
	}
	instances, err := a.client().Instances(ctx, resource.KindFunction, resource.KeyOf(fn))
	if err != nil {
		return err
	}
	s, strategy := &fn.Spec, &fn.Spec.InvokeStrategy.ExecutionStrategy
	a.describeMeta(fn)
	a.field("Namespace", "%s", fn.Namespace)
	a.field("Status", "%s", status(fn))
	a.field("Package", "%s", fn.PackageKey().Name)
	if s.Package.FunctionName != "" {
		a.field("Entry point", "%s", s.Package.FunctionName)
	}
	least, most := 0, s.Concurrency
	if strategy.ExecutorType != resource.ExecutorPool {
		least, most = strategy.MinScale, strategy.MaxScale
	}
	a.field("Executor", "%s, %d to %d instances, requests per instance: %d", strategy.ExecutorType, least, most, s.RequestsPerPod)
	a.field("Timeouts", "call %d s, idle %d s, cold start %d s", s.FunctionTimeout, s.IdleTimeout, strategy.SpecializationTimeout)
	for _, route := range routes {
		a.field("Route", "%s %s%s (%s)", strings.Join(route.Spec.AllMethods(), ","), route.Spec.Host, route.Spec.Path(), route.Name)
	}
	if err := a.describeTriggers(ctx, fn.Name); err != nil {
		return err
	}
	if a.field("Instances", "%d", len(instances)); len(instances) == 0 {
		return nil
	}
	return instanceTable.print(a, "", instances)
}

func (a *app) describeTriggers(ctx context.Context, function string) error {
	timers, timersErr := client.All[*resource.TimeTrigger](ctx, a.client(), a.namespace)
	for _, t := range timers {
		if t.Spec.FunctionRef.Name == function {
			a.field("Timer", "%s (%s)", strings.TrimSpace(t.Spec.Cron+" "+t.Spec.TimeZone), t.Name)
		}
	}
	queues, queuesErr := client.All[*resource.MessageQueueTrigger](ctx, a.client(), a.namespace)
	for _, t := range queues {
		if t.Spec.FunctionRef.Name == function {
			a.field("Topic", "%s on %s (%s)", t.Spec.Topic, t.Spec.MessageQueueType, t.Name)
		}
	}
	watching, watchesErr := client.All[*resource.KubernetesWatchTrigger](ctx, a.client(), a.namespace)
	for _, t := range watching {
		if t.Spec.FunctionRef.Name == function {
			a.field("Watch", "%s (%s)", t.Spec.Type, t.Name)
		}
	}
	b, err := a.waiting(ctx, func(b client.Backlog) bool { return b.Function == function })
	if b != (client.Backlog{}) {
		a.field("Backlog", "%d unread, %d queued, %d running, %d retrying, %d dead", b.Unread, b.Queued, b.Running, b.Retrying, b.Dead)
	}
	return cmp.Or(timersErr, queuesErr, watchesErr, err)
}
