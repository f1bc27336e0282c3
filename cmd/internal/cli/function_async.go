package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/kaon-faas/kaon/storage/resource"
)

// asyncFlags are a function's settings for stored events.
type asyncFlags struct {
	attempts                   int
	maxAge                     time.Duration
	onSuccess, onFailure       string
	successTopic, failureTopic string
}

func (f *asyncFlags) register(flags *pflag.FlagSet) {
	flags.IntVar(&f.attempts, "async-retry-max-attempts", 0, "attempts at a stored event, unless its trigger says (default 3)")
	flags.DurationVar(&f.maxAge, "async-max-age", 0, "give up on a stored event once it is this old")
	flags.StringVar(&f.onSuccess, "async-on-success", "", "a function to tell of each asynchronous call that succeeds")
	flags.StringVar(&f.onFailure, "async-on-failure", "", "a function to tell of each asynchronous call that is given up on")
	flags.StringVar(&f.successTopic, "async-on-success-topic", "", "a topic to tell, in place of --async-on-success")
	flags.StringVar(&f.failureTopic, "async-on-failure-topic", "", "a topic to tell, in place of --async-on-failure")
}

func (f *asyncFlags) apply(e edits, s *resource.FunctionSpec) (err error) {
	in := cmp.Or(s.Invocation, new(resource.Invocation))
	if e.given("async-retry-max-attempts") {
		in.Retry = cmp.Or(in.Retry, new(resource.Retry))
		in.Retry.MaxAttempts = f.attempts
	}
	set(e, "async-max-age", &in.MaxAge, optionalDuration(f.maxAge))
	destination := func(flag string, to **resource.Destination, function, topic string) {
		switch {
		case function != "" && topic != "":
			err = fmt.Errorf("give --%s or --%[1]s-topic, not both", flag)
		case function != "":
			*to = &resource.Destination{Function: &resource.FunctionRef{Type: resource.RefByName, Name: function}}
		case topic != "":
			*to = &resource.Destination{Topic: &resource.TopicRef{MessageQueueType: resource.QueueBus, Topic: topic}}
		case e.given(flag, flag+"-topic"):
			*to = nil
		}
	}
	destination("async-on-success", &in.OnSuccess, f.onSuccess, f.successTopic)
	destination("async-on-failure", &in.OnFailure, f.onFailure, f.failureTopic)
	if s.Invocation = in; *in == (resource.Invocation{}) {
		s.Invocation = nil
	}
	return err
}
