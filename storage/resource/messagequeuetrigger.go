package resource

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/events/binding"
	"github.com/kaon-faas/kaon/events/topic"
)

// A MessageQueueTrigger sends a function the messages of a topic, on the bus or on an outside broker.
//
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.spec.messageQueueType`
// +kubebuilder:printcolumn:name=Topic,type=string,JSONPath=`.spec.topic`
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionref.name`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type MessageQueueTrigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              MessageQueueTriggerSpec `json:"spec"`
	Status            Status                  `json:"status,omitzero"`
}

// MessageQueueTriggerSpec is what a user asks of a MessageQueueTrigger.
type MessageQueueTriggerSpec struct {
	FunctionRef FunctionRef `json:"functionref"`
	// MessageQueueType is where Topic is, and the response and error topics. Empty, it follows from Metadata. It cannot change.
	MessageQueueType string `json:"messageQueueType,omitempty"`
	// MqtKind is "fission" or "keda", and picks whose headers and error messages are used.
	MqtKind string `json:"mqtkind,omitempty"`
	Topic   string `json:"topic"`
	// ContentType is that of the plain messages which give none. Empty means application/json.
	ContentType string `json:"contentType,omitempty"`
	// From is where a new trigger starts: "end", the default, or "start"; on the bus also a cursor or an RFC 3339 time.
	From string `json:"from,omitempty"`
	// Filter maps attributes to the patterns that they must match, in which * stands for any text.
	Filter map[string]string `json:"filter,omitempty"`
	// Metadata holds the broker's settings, and Secret names a Secret with more of them.
	Metadata map[string]string `json:"metadata,omitempty"`
	Secret   string            `json:"secret,omitempty"`
	Delivery `json:",inline"`

	// PollingInterval is the most seconds between two looks at an empty Azure queue. Unset, it is 1.
	PollingInterval *int `json:"pollingInterval,omitempty"`
	// These size KEDA's connectors, of which there are none.
	CooldownPeriod  *int `json:"cooldownPeriod,omitempty"`
	MinReplicaCount *int `json:"minReplicaCount,omitempty"`
	MaxReplicaCount *int `json:"maxReplicaCount,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec *corev1.PodSpec `json:"podspec,omitempty"`
}

// The supported values of MessageQueueTriggerSpec.MessageQueueType.
const (
	QueueBus       = "bus"
	QueueKafka     = "kafka"
	QueueJetStream = "nats-jetstream"
	QueueAzure     = "azure-storage-queue"
)

// IsBus reports whether a type of message queue means Kaon's own topics.
func IsBus(queueType string) bool {
	return slices.Contains([]string{"", QueueBus, "nats-streaming", "statestore"}, queueType)
}

// QueueTypeOf returns the type of the broker that has settings of these names, or "".
func QueueTypeOf(settings []string) (queueType string) {
	for _, key := range slices.Sorted(slices.Values(settings)) {
		fill(&queueType, map[string]string{
			"bootstrapservers": QueueKafka, "consumergroup": QueueKafka, "natsserver": QueueJetStream, "accountname": QueueAzure, "connectionstring": QueueAzure,
		}[settingName(key)])
	}
	return queueType
}

// Broker returns the Queue constant that the type stands for, or "" if it is not supported.
func (s *MessageQueueTriggerSpec) Broker() string {
	switch t := s.MessageQueueType; {
	case IsBus(t):
		return QueueBus
	case t == "azure-queue":
		return QueueAzure
	case t == QueueKafka, t == QueueJetStream, t == QueueAzure:
		return t
	}
	return ""
}

// ResourceKind implements Object.
func (*MessageQueueTrigger) ResourceKind() Kind { return KindMessageQueueTrigger }

// Conditions implements Object.
func (t *MessageQueueTrigger) Conditions() []metav1.Condition { return t.Status.Conditions }

// Target implements Trigger.
func (t *MessageQueueTrigger) Target() *FunctionRef { return &t.Spec.FunctionRef }

// Delivery implements Trigger.
func (t *MessageQueueTrigger) Delivery() *Delivery { return &t.Spec.Delivery }

// Default implements Object.
func (t *MessageQueueTrigger) Default() {
	setType(t)
	s := &t.Spec
	s.FunctionRef.defaultType()
	fill(&s.MessageQueueType, QueueTypeOf(slices.Collect(maps.Keys(s.Metadata))))
	fill(&s.MessageQueueType, QueueBus)
	fill(&s.MqtKind, "fission")
	fill(&s.ContentType, "application/json")
	// Fission's group is the trigger's UID, which a manifest exported from it still has.
	if s.Broker() == QueueKafka && s.MqtKind == "fission" && t.UID != "" && len(s.Metadata) == 0 {
		s.Metadata = map[string]string{"consumerGroup": string(t.UID)}
	}
}

var (
	kafkaTopic  = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
	natsSubject = regexp.MustCompile(`^[^\x00-\x20.]+(\.[^\x00-\x20.]+)*$`)
	azureQueue  = regexp.MustCompile(`^[a-z0-9](-?[a-z0-9])+$`)
)

func (s *MessageQueueTriggerSpec) checkTopic(name string) error {
	switch broker := s.Broker(); {
	case broker == QueueBus:
		return topic.Check(name)
	case broker == QueueKafka && !kafkaTopic.MatchString(name):
		return fmt.Errorf("%.300q is not a Kafka topic, which is up to 249 letters, digits, '.', '-' and '_'", name)
	case broker == QueueJetStream && (!natsSubject.MatchString(name) || len(name) > 249):
		return fmt.Errorf("%.300q is not a NATS subject, which is up to 249 characters: words with single dots between them", name)
	case broker == QueueAzure && (!azureQueue.MatchString(name) || len(name) < 3 || len(name) > 63):
		return fmt.Errorf("%.300q is not an Azure queue, which is 3 to 63 lower-case letters and digits, with single hyphens between them", name)
	}
	return nil
}

// Validate implements Object.
func (t *MessageQueueTrigger) Validate() error {
	c, s := check(t), &t.Spec
	c.functionRef("spec.functionref", &s.FunctionRef, RefByName)
	c.oneOf("spec.mqtkind", s.MqtKind, "fission", "keda")
	if c.require(s.Topic != "", "spec.topic", "is required"); s.Topic != "" {
		c.noError("spec.topic", s.checkTopic(s.Topic))
	}
	c.require(httpguts.ValidHeaderFieldValue(s.ContentType) && len(s.ContentType) <= 256, "spec.contentType", "%.100q is not a content type", s.ContentType)
	if s.Broker() == QueueBus {
		_, err := topic.ParseStart(s.From, time.Now())
		c.noError("spec.from", err)
	} else {
		c.oneOf("spec.from", s.From, "start", "end")
		c.require(!strings.ContainsAny(s.ResponseTopic+s.ErrorTopic, "*>"), "spec.respTopic", "and errorTopic must have no wildcards")
	}
	c.noError("spec.filter", binding.Filter(s.Filter).Check())
	if s.Secret != "" {
		c.name("spec.secret", s.Secret)
	}
	if s.PollingInterval != nil {
		c.count("spec.pollingInterval", *s.PollingInterval)
	}
	c.delivery(&s.Delivery, s.checkTopic)
	return c.err()
}

// Warnings implements Object.
func (t *MessageQueueTrigger) Warnings(Platform) []string {
	var u unused
	s := &t.Spec
	u.add(s.Broker() == "", "the trigger", fmt.Sprintf("the queue type %q is unsupported; Kaon has bus, kafka, nats-jetstream and azure-storage-queue", s.MessageQueueType))
	u.add(s.Broker() == QueueBus && (len(s.Metadata) > 0 || s.Secret != ""), "spec.metadata or secret", "the topic is on Kaon's own bus; set the queue's type for any other")
	// Fission's CLI writes these values for every trigger.
	differs := func(given *int, usual int) bool { return given != nil && *given != usual }
	const whyNoKEDA = "the server reads the queue itself, and the function scales on its backlog"
	u.add(s.Broker() != QueueAzure && differs(s.PollingInterval, 30), "spec.pollingInterval", "messages are delivered as they come")
	u.add(differs(s.CooldownPeriod, 300) || differs(s.MinReplicaCount, 0) || differs(s.MaxReplicaCount, 100), "spec.cooldownPeriod, minReplicaCount or maxReplicaCount", whyNoKEDA)
	u.add(isSet(s.PodSpec), "spec.podspec", whyNoKEDA)
	u.functionRef(&s.FunctionRef)
	u.delivery(&s.Delivery)
	if len(s.Filter) == 0 && (s.ResponseTopic == s.Topic || s.ErrorTopic == s.Topic) {
		u = append(u, "its answers go to its own topic, so they loop until they are dead letters; pick another topic, or add a filter")
	}
	for _, key := range slices.Sorted(maps.Keys(s.Metadata)) {
		name := settingName(key)
		if slices.Contains([]string{"password", "token", "key", "accountkey", "connectionstring", "creds"}, name) || name == "natsserver" && strings.Contains(s.Metadata[key], "@") {
			u = append(u, "spec.metadata."+key+" shows in listings; keep it in the trigger's secret instead")
		}
		known, outside := settingNames[s.Broker()]
		u.add(outside && !slices.Contains(strings.Fields(strings.ToLower(known)), name), "spec.metadata."+key, "this broker's settings are "+strings.ReplaceAll(known, " ", ", "))
	}
	return u
}

var settingNames = map[string]string{
	QueueKafka:     "bootstrapServers consumerGroup offsetResetPolicy version sasl username password tls ca cert key unsafeSsl",
	QueueJetStream: "natsServer stream consumer token username user password creds tls ca cert key unsafeSsl",
	QueueAzure:     "connectionString connection accountName accountKey key endpoint messageEncoding azureStorageConnectionString azureStorageAccountName azureStorageAccountKey",
}

func settingName(key string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(key))
}
