package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kaon-faas/kaon/logging"
	"github.com/kaon-faas/kaon/router/controller/client"
)

func (a *app) historyCommand() *cobra.Command {
	q := client.HistoryQuery{Limit: 20}
	var format outputFormat
	cmd := command("history", "List the latest attempts and waiting calls, newest first", func(ctx context.Context) error {
		found, err := a.client().History(ctx, a.namespace, q)
		if err != nil {
			return err
		}
		return table[client.Attempt]{"ID FUNCTION TRIGGER ATTEMPT STATE STATUS WAITED TOOK AGE MESSAGE", func(t client.Attempt) []any {
			return []any{t.InvocationID, t.Function, cmp.Or(t.Trigger, "-"), t.Number, t.State, t.Status, brief(t.Wait), brief(t.Duration), age(t.StartedAt), t.Message}
		}}.print(a, format, found)
	})
	a.ownerFlags(cmd, &q.Function, &q.Trigger, false)
	cmd.Flags().BoolVar(&q.Failed, "failed", false, "only those that failed")
	cmd.Flags().Var((*positive)(&q.Limit), "limit", "how many")
	format.register(cmd)
	return cmd
}

// brief gives three digits or so.
func brief(m client.Milliseconds) time.Duration {
	unit := time.Microsecond
	for unit*1000 < m.Duration() && unit < time.Second {
		unit *= 10
	}
	return m.Duration().Round(unit)
}

func (a *app) describeStory(s *client.Story) {
	const clock = "15:04:05.000"
	line := func(format string, args ...any) { a.say("%s", logging.Printable(fmt.Sprintf(format, args...))) }
	a.describeInvocation(&s.Invocation)
	if len(s.History) > 0 {
		a.say("History:")
	}
	for _, t := range s.History {
		waited := fmt.Sprint("waited ", brief(t.Wait))
		if t.ColdStart > 0 {
			waited += fmt.Sprint(", for a cold start of ", brief(t.ColdStart))
		}
		what, outcome := fmt.Sprint("attempt ", t.Number), t.State
		if t.Number == 0 {
			what = "no attempt"
		}
		if t.Instance != "" {
			waited += fmt.Sprint("; ran ", brief(t.Duration), " on ", t.Instance)
		}
		if t.Message != "" {
			outcome += ": " + t.Message
		} else if t.Status != 0 {
			outcome += fmt.Sprint(" with ", t.Status)
		}
		line("  %s  %s %s; %s", t.StartedAt.Format(clock), what, waited, outcome)
	}
	if i := slices.IndexFunc(s.History, func(t client.Attempt) bool { return t.TraceID != "" }); i >= 0 {
		a.field("Trace", "%s", s.History[i].TraceID)
	}
	if len(s.History) > 0 && s.History[0].CausationID != "" {
		a.field("Caused by", "event %s", s.History[0].CausationID)
	}
	if len(s.Logs) > 0 {
		a.say("Logs:")
	}
	for _, l := range s.Logs {
		line("  %s  %s", l.Time.Format(clock), l.Message)
	}
	deliveries := func(indent string, all []client.Delivery) {
		for _, d := range all {
			line("%s%s: %s, as invocation %s", indent, d.Function, d.State, d.InvocationID)
		}
	}
	if len(s.Caused) > 0 {
		a.say("Caused:")
	}
	for _, e := range s.Caused {
		line("  event %s (%s)%s", e.EventID, e.EventType, strings.TrimSuffix(" on topic "+e.Topic, " on topic "))
		deliveries("    ", e.Deliveries)
	}
	if len(s.Others) > 0 {
		a.say("With the same ID:")
	}
	deliveries("  ", s.Others)
}
