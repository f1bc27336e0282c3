package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kaon-faas/kaon/logging"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

func (a *app) statusCommand() *cobra.Command {
	var format outputFormat
	cmd := command("status", "Say what is running, what is unhealthy, and what to do about it", func(ctx context.Context) error {
		s, err := a.client().Status(ctx)
		if err != nil {
			return err
		} else if format.structured() {
			err = a.encode(format, s)
		} else {
			a.describeStatus(&s)
		}
		if slices.ContainsFunc(s.Problems, func(p client.Problem) bool { return p.Namespace == "" }) {
			return errors.New("the platform itself is unhealthy")
		}
		return err
	}, "check")
	cmd.Long = cmd.Short + ".\n\nIt covers every namespace. It fails if the platform itself is unhealthy, and not for a function or a trigger that is."
	format.register(cmd)
	return cmd
}

func (a *app) describeStatus(s *client.Status) {
	var phases []string
	total := 0
	for _, phase := range slices.Sorted(maps.Keys(s.Functions)) {
		total, phases = total+s.Functions[phase], append(phases, fmt.Sprint(s.Functions[phase], " ", strings.ToLower(phase)))
	}
	a.say("Kaon %s on %s, with %s.\n", s.Version, map[resource.Platform]string{resource.OneMachine: "one machine", resource.Kubernetes: "Kubernetes"}[s.Platform], counted(s.Servers, "server"))
	a.say("  Gateway    %s", s.GatewayURL)
	a.say("  Functions  %s", strings.TrimSuffix(fmt.Sprint(total, " (", strings.Join(phases, ", "), ")"), " ()"))
	a.say("  Triggers   %d", s.Triggers)
	a.say("  Instances  %d running, %d warm", s.Instances, s.Warm)
	a.say("  Events     %d waiting, %s", s.Waiting, counted(s.DeadLetters, "dead letter"))
	a.say("  Logs       %s\n", map[string]string{"bus": "on the bus", "influxdb": "in InfluxDB"}[s.LogStore])
	if len(s.Problems) == 0 {
		a.say("All is well.")
		return
	}
	a.say("%s:", counted(len(s.Problems), "problem"))
	for _, p := range s.Problems {
		if p.Namespace != "" && p.Namespace != resource.DefaultNamespace {
			p.Subject += " in " + p.Namespace
		}
		a.say("\n  %s: %s\n    To do: %s", p.Subject, logging.Printable(strings.Join(strings.Fields(p.Message), " ")), p.Advice)
	}
}
