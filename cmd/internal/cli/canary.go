package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

type canaries = noun[*resource.CanaryConfig]

func (a *app) canaryCommand() *cobra.Command {
	n := canaries{app: a, word: "canary config", table: table[*resource.CanaryConfig]{
		"NAME TRIGGER FUNCTION-N FUNCTION-N-1 WEIGHT-INCREMENT INTERVAL FAILURE-THRESHOLD FAILURE-TYPE STATUS WEIGHT MESSAGE",
		func(c *resource.CanaryConfig) []any {
			s, state, message := &c.Spec, resource.CanaryPending, ""
			if ready := resource.Ready(c); ready != nil || len(c.Status.Conditions) == 0 {
				state, message = cmp.Or(c.Status.Status, state), cmp.Or(ready, new(metav1.Condition)).Message
			}
			return []any{c.Name, s.Trigger, s.NewFunction, s.OldFunction, s.WeightIncrement, s.Duration, s.FailureThreshold, s.FailureType, state, c.Status.Weight, message}
		},
	}}
	return group("canary", "Move a route's calls to a new function in steps, and back if they fail", []string{"canary-config", "canaryconfig"},
		writeCanary(n, true), writeCanary(n, false), n.show("get", "Show a rollout", nil), n.list(nil), n.remove(nil), n.wait())
}

func writeCanary(n canaries, isNew bool) *cobra.Command {
	var name string
	var f resource.CanaryConfigSpec
	var cmd *cobra.Command
	apply := func(c *resource.CanaryConfig) error {
		e := edits{cmd.Flags(), isNew}
		set(e, "increment-step", &c.Spec.WeightIncrement, f.WeightIncrement)
		set(e, "increment-interval", &c.Spec.Duration, f.Duration)
		set(e, "failure-threshold", &c.Spec.FailureThreshold, f.FailureThreshold)
		return nil
	}
	if isNew {
		cmd = command("create", "Start a rollout", func(ctx context.Context) error {
			c := &resource.CanaryConfig{ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: name}, Spec: f}
			route, err := client.Get[*resource.HTTPTrigger](ctx, n.client(), n.key(f.Trigger))
			for _, function := range []string{f.OldFunction, f.NewFunction} {
				if err == nil {
					_, err = n.client().Read(ctx, resource.KindFunction, n.key(function))
				}
			}
			if err == nil {
				_, err = c.Weight(route)
			}
			if err == nil {
				_, err = client.Create(ctx, n.client(), c)
			}
			if err == nil {
				n.say("canary config '%s' created", name)
			}
			return err
		})
		cmd.Example = "  kaon canary create --name v2 --httptrigger shop --oldfunction shop-v1 --newfunction shop-v2"
		cmd.Flags().StringVar(&f.Trigger, "httptrigger", "", "the route")
		cmd.Flags().StringVar(&f.NewFunction, "newfunction", "", "the function to move its calls to")
		cmd.Flags().StringVar(&f.OldFunction, "oldfunction", "", "the function that has them now")
		required(cmd, "httptrigger", "newfunction", "oldfunction")
		complete(cmd, "httptrigger", names[*resource.HTTPTrigger](n.app))
	} else {
		cmd = command("update", "Change a rollout's pace; one that has ended starts again", func(ctx context.Context) error {
			if !anyGiven(cmd, "name") {
				return nothingToUpdate(cmd)
			} else if _, err := client.Edit(ctx, n.client(), n.key(name), apply); err != nil {
				return err
			}
			n.say("canary config '%s' updated", name)
			return nil
		})
	}
	n.name(cmd, &name)
	f.WeightIncrement = 20
	cmd.Flags().Var((*positive)(&f.WeightIncrement), "increment-step", "the percentage of calls that each step moves")
	cmd.Flags().StringVar(&f.Duration, "increment-interval", "2m", "how long each step is watched")
	cmd.Flags().IntVar(&f.FailureThreshold, "failure-threshold", 10, "the percentage of the new function's calls in a step that may get a status of 400 or more")
	return cmd
}
