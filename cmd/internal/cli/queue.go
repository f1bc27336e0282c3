package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kaon-faas/kaon/events/topic"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

type queues = noun[*resource.MessageQueueTrigger]

const filterUsage = "only events whose attribute matches, as type=order.*; repeatable, and all must match"

func (a *app) queueCommand() *cobra.Command {
	n := queues{app: a, word: "trigger", table: table[*resource.MessageQueueTrigger]{
		"NAME FUNCTION_NAME MESSAGE_QUEUE_TYPE TOPIC RESPONSE_TOPIC ERROR_TOPIC MAX_RETRIES PUB_MSG_CONTENT_TYPE PAUSED READY NAMESPACE",
		func(t *resource.MessageQueueTrigger) []any {
			s := &t.Spec
			var retries any = "-"
			if s.MaxRetries != nil {
				retries = *s.MaxRetries
			}
			return []any{
				t.Name, s.FunctionRef.Name, s.MessageQueueType, s.Topic, cmp.Or(s.ResponseTopic, "-"), cmp.Or(s.ErrorTopic, "-"),
				retries, s.ContentType, s.Paused, ready(t), t.Namespace,
			}
		},
	}}
	n.fate = n.triggerFate
	return group("mqtrigger", "Send functions the messages of a topic or a broker", []string{"mqt"},
		triggerCommands(n, writeQueue(n, true), writeQueue(n, false), n.list(nil), n.remove(nil))...)
}

type queueFlags struct {
	resource.MessageQueueTriggerSpec
	filter, metadata                            []string
	polling, cooldown, minReplicas, maxReplicas int
}

func writeQueue(n queues, isNew bool) *cobra.Command {
	var f queueFlags
	cmd := writeTrigger(n, isNew, func(ctx context.Context, e edits, t *resource.MessageQueueTrigger) error {
		if err := f.apply(e, &t.Spec); err != nil || !isNew {
			return err
		}
		return n.completeQueue(ctx, &f, t)
	})
	flags := cmd.Flags()
	flags.StringVar(&f.Topic, "topic", "", "the topic, subject or queue to read")
	flags.StringArrayVar(&f.filter, "filter", nil, filterUsage+`; "" removes them`)
	flags.StringVarP(&f.ContentType, "contenttype", "c", "application/json", "the content type of plain messages that give none")
	flags.StringArrayVar(&f.metadata, "metadata", nil, "a broker's setting, as KEY=VALUE; repeatable, and KEY= removes one")
	flags.StringVar(&f.Secret, "secret", "", "a secret with more of the broker's settings")
	flags.StringVar(&f.MqtKind, "mqtkind", "", "whose headers and error messages to use: fission or keda (default: keda for an outside broker)")
	flags.IntVar(&f.polling, "pollinginterval", 0, "most seconds between looks at an empty Azure queue (default 1)")
	flags.IntVar(&f.cooldown, "cooldownperiod", 300, "no effect without KEDA")
	flags.IntVar(&f.minReplicas, "minreplicacount", 0, "no effect without KEDA")
	flags.IntVar(&f.maxReplicas, "maxreplicacount", 100, "no effect without KEDA")
	complete(cmd, "mqtkind", choices("fission", "keda"))
	if isNew {
		flags.StringVar(&f.MessageQueueType, "mqtype", "", "bus, kafka, nats-jetstream or azure-storage-queue (default: bus, unless a broker's settings are given)")
		flags.StringVar(&f.From, "from", "", "where to begin: end or start; on the bus also a cursor, a time, or an age such as 2h (default end)")
		complete(cmd, "mqtype", choices(resource.QueueBus, resource.QueueKafka, resource.QueueJetStream, resource.QueueAzure))
		required(cmd, "topic")
		cmd.Example = "  kaon mqt create --name bill --function bill --topic orders --resptopic invoices --retry-for 24h"
	}
	return cmd
}

func (f *queueFlags) apply(e edits, s *resource.MessageQueueTriggerSpec) error {
	set(e, "topic", &s.Topic, f.Topic)
	set(e, "contenttype", &s.ContentType, f.ContentType)
	set(e, "secret", &s.Secret, f.Secret)
	set(e, "mqtkind", &s.MqtKind, f.MqtKind)
	optional := edits{flags: e.flags}
	set(optional, "pollinginterval", &s.PollingInterval, &f.polling)
	set(optional, "cooldownperiod", &s.CooldownPeriod, &f.cooldown)
	set(optional, "minreplicacount", &s.MinReplicaCount, &f.minReplicas)
	set(optional, "maxreplicacount", &s.MaxReplicaCount, &f.maxReplicas)

	filter, filterErr := parseFilter(f.filter)
	set(e, "filter", &s.Filter, filter)
	metadata, err := pairs("metadata", f.metadata)
	if err = cmp.Or(filterErr, err); err != nil {
		return err
	}
	for key, value := range s.Metadata {
		if _, given := metadata[key]; !given {
			metadata[key] = value
		}
	}
	maps.DeleteFunc(metadata, func(_, value string) bool { return value == "" })
	s.Metadata = metadata
	return nil
}

func parseFilter(texts []string) (map[string]string, error) {
	texts = slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" })
	filter, err := pairs("filter", texts)
	if err == nil && len(filter) < len(texts) {
		err = fmt.Errorf("--filter names an attribute twice, in %s; give each one pattern, or use one trigger for each", strings.Join(texts, " "))
	}
	return filter, err
}

// completeQueue settles what a new trigger's flags leave open.
func (a *app) completeQueue(ctx context.Context, f *queueFlags, t *resource.MessageQueueTrigger) error {
	s := &t.Spec
	if s.MessageQueueType = f.MessageQueueType; s.MessageQueueType == "" && (len(s.Metadata) > 0 || s.Secret != "") {
		settings := slices.Collect(maps.Keys(s.Metadata))
		if s.Secret != "" && !a.offline() {
			if secret, err := client.Get[*resource.Secret](ctx, a.client(), a.key(s.Secret)); err == nil { // else the trigger's status says so
				settings = slices.AppendSeq(settings, maps.Keys(secret.Data))
			}
		}
		s.MessageQueueType = cmp.Or(resource.QueueTypeOf(settings), resource.QueueKafka) // which is Fission's default
	}
	if s.Broker() == "" {
		return fmt.Errorf("--mqtype %q is unsupported; Kaon has bus, kafka, nats-jetstream and azure-storage-queue", s.MessageQueueType)
	} else if s.Broker() != resource.QueueBus {
		s.MqtKind = cmp.Or(s.MqtKind, "keda")
	}
	s.From = f.From
	if start, err := topic.ParseStart(f.From, time.Now()); start.Time.After(time.Now().Add(time.Minute)) {
		return fmt.Errorf("--from %s is in the future; create the trigger then, or pause it", f.From)
	} else if err == nil && !start.Time.IsZero() { // an age would mean less with each day
		s.From = start.Time.UTC().Format(time.RFC3339Nano)
	}
	return nil
}
