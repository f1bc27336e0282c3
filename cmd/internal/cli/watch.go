package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kaon-faas/kaon/storage/resource"
)

type watches = noun[*resource.KubernetesWatchTrigger]

func (a *app) watchCommand() *cobra.Command {
	n := watches{app: a, word: "trigger", table: table[*resource.KubernetesWatchTrigger]{
		"NAME NAMESPACE OBJTYPE LABELS FIELDS FUNCTION_NAME READY",
		func(t *resource.KubernetesWatchTrigger) []any {
			return []any{t.Name, t.Namespace, t.Spec.Type, labels.Set(t.Spec.LabelSelector), t.Spec.FieldSelector, t.Spec.FunctionRef.Name, ready(t)}
		},
	}}
	n.fate = n.triggerFate
	return group("watch", "Call functions when Kubernetes objects change", []string{"w"},
		triggerCommands(n, writeWatch(n, true), writeWatch(n, false), n.list(nil), n.remove(nil))...)
}

func writeWatch(n watches, isNew bool) *cobra.Command {
	var kind, selector, fields, namespace string
	cmd := writeTrigger(n, isNew, func(_ context.Context, e edits, t *resource.KubernetesWatchTrigger) error {
		if namespace != "" && namespace != t.Namespace {
			return fmt.Errorf("a trigger sees its own namespace only; create it, and its function, with -n %s", namespace)
		}
		matching, err := pairs("labels", strings.FieldsFunc(selector, func(r rune) bool { return r == ',' }))
		set(e, "type", &t.Spec.Type, kind)
		set(e, "labels", &t.Spec.LabelSelector, matching)
		set(e, "fields", &t.Spec.FieldSelector, fields)
		return err
	})
	flags := cmd.Flags()
	flags.StringVar(&kind, "type", "pod", "the kind to watch, as kubectl takes it: pod, deployments.apps, or a custom resource")
	flags.StringVar(&selector, "labels", "", "only objects with these labels, as a=b,c=d")
	flags.StringVar(&fields, "fields", "", "only objects that match this field selector, such as status.phase=Running")
	flags.StringVar(&namespace, "ns", "", "the namespace to watch, which must be the trigger's")
	return cmd
}
