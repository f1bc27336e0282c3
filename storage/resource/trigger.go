package resource

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/events/topic"
)

// Trigger is a pointer to one of the kinds that send events to a function.
type Trigger interface {
	Object
	// Target returns the spec's functionref.
	Target() *FunctionRef
	// Delivery returns the settings that all triggers have.
	Delivery() *Delivery
}

// Delivery is the part of a spec that every kind of trigger has. Of an
// HTTPTrigger's calls, all but pausing applies to the asynchronous ones.
// A setting that is absent falls back on the function's Invocation.
type Delivery struct {
	// MaxRetries is the attempts after the first. With no setting at all, there are 3 attempts.
	MaxRetries *int `json:"maxRetries,omitempty"`
	// RetryFor is how long after the first attempt others are made. Alone, it lifts the limit on their number.
	RetryFor *metav1.Duration `json:"retryFor,omitempty"`
	// BackoffMin is the first wait, by default 1 s. It doubles up to BackoffMax, by default 5 min.
	BackoffMin *metav1.Duration `json:"backoffMin,omitempty"`
	BackoffMax *metav1.Duration `json:"backoffMax,omitempty"`

	// ResponseTopic gets the function's answers, and ErrorTopic word of each dead letter.
	ResponseTopic string `json:"respTopic,omitempty"`
	ErrorTopic    string `json:"errorTopic,omitempty"`

	// Paused stops deliveries. With Draining, the events already queued are still delivered.
	Paused   bool `json:"paused,omitempty"`
	Draining bool `json:"draining,omitempty"`
}

// delivery checks topics with checkTopic.
func (c *checker) delivery(d *Delivery, checkTopic func(string) error) {
	if d.MaxRetries != nil {
		c.count("spec.maxRetries", *d.MaxRetries)
	}
	c.duration("spec.retryFor", d.RetryFor)
	c.duration("spec.backoffMin", d.BackoffMin)
	c.duration("spec.backoffMax", d.BackoffMax)
	c.require(d.BackoffMin == nil || d.BackoffMax == nil || d.BackoffMin.Duration <= d.BackoffMax.Duration, "spec.backoffMin", "must not be above backoffMax")
	if d.ResponseTopic != "" {
		c.noError("spec.respTopic", checkTopic(d.ResponseTopic))
	}
	if d.ErrorTopic != "" {
		c.noError("spec.errorTopic", checkTopic(d.ErrorTopic))
	}
}

func (c *checker) duration(field string, d *metav1.Duration) {
	if d != nil {
		c.require(d.Duration > 0 && d.Seconds() <= maxCount, field, "must be above zero and under 30 years, not %v", d.Duration)
	}
}

func (c *checker) noError(field string, err error) { c.require(err == nil, field, "%v", err) }

func (c *checker) invocation(in *Invocation) {
	const path = "spec.invocation."
	if r := in.Retry; r != nil {
		c.count(path+"retry.maxAttempts", r.MaxAttempts)
		c.duration(path+"retry.backoffBase", r.BackoffBase)
		c.duration(path+"retry.backoffCap", r.BackoffCap)
	}
	c.duration(path+"maxAge", in.MaxAge)
	destination := func(field string, d *Destination) {
		switch {
		case d == nil:
		case (d.Function == nil) == (d.Topic == nil):
			c.require(false, field, "needs either a function or a topic")
		case d.Function != nil:
			c.functionRef(field+".function", d.Function, RefByName)
		default:
			c.require(IsBus(d.Topic.MessageQueueType) || d.Topic.MessageQueueType == QueueKafka, field+".topic.messageQueueType", "must be bus or kafka, not %q", d.Topic.MessageQueueType)
			c.noError(field+".topic.topic", topic.Check(d.Topic.Topic))
		}
	}
	destination(path+"onSuccess", in.OnSuccess)
	destination(path+"onFailure", in.OnFailure)
}

func (u *unused) delivery(d *Delivery) {
	u.add(d.Draining && !d.Paused, "spec.draining", "the trigger is not paused")
}
