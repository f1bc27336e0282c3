package bus

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// A call on the queue is a CloudEvent in binary mode: headers, and then data. A call that is alone is a message
// with those headers. Several for one function share a message with none, in which each is an item: the
// length of its header lines, those lines, and its data.
const (
	callSubject = "kaon._call."
	callHeader  = "Kaon-Call"
	notPiped    = -2
	// maxHeaderBytes is JetStream's limit, less room for the framing.
	maxHeaderBytes = 65535 - 256
)

func appendLine(b []byte, name, value string) []byte {
	return append(append(append(append(b, name...), ": "...), value...), "\r\n"...)
}

// appendHeaders takes the name of the sender's end of the call's link.
func (c *Call) appendHeaders(b []byte, from linkID) []byte {
	for name, value := range c.Event.Headers() {
		b = appendLine(b, name, value)
	}
	length := int64(notPiped)
	if c.Body != nil {
		length = c.Length
	}
	b = append(append(append(b, callHeader+": "...), from.node...), ' ')
	b = append(strconv.AppendUint(b, from.number, 10), ' ')
	b = append(strconv.AppendInt(b, c.Deadline.UnixMilli(), 10), ' ')
	b = append(append(strconv.AppendInt(b, length, 10), ' '), c.Route...)
	return append(c.Request.appendTo(append(b, "\r\n"+requestHeader+": "...)), "\r\n"...)
}

func (c *Call) appendItem(b, headers []byte) []byte {
	return append(appendSized(b, func(b []byte) []byte { return append(b, headers...) }), c.Event.Data...)
}

func lines(text string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for line := range strings.Lines(text) {
			if name, value, _ := strings.Cut(strings.TrimSuffix(line, "\r\n"), ": "); !yield(name, value) {
				return
			}
		}
	}
}

func (n *node) publishCalls(p *parcel) {
	first := p.links[0].id
	msg := nats.Msg{Subject: p.subject, Reply: n.replySubject(noQueueToken, first), Data: p.data}
	if len(p.links) == 1 {
		item, _ := cutSized(p.data)
		head, data := cutSized(item)
		msg.Header, msg.Data = make(nats.Header, 8), data
		values := make([]string, 0, 8)
		for name, value := range lines(string(head)) {
			values = append(values, value)
			msg.Header[name] = values[len(values)-1:]
		}
	}
	for _, l := range p.links {
		l.parcel.Store(first.number)
	}
	err := n.conn.PublishMsg(&msg)
	if err == nil {
		return
	} else if errors.Is(err, nats.ErrReconnectBufExceeded) {
		err = errNoQueue
	}
	for _, l := range p.links {
		l.end(fmt.Errorf("publish the call: %w", err))
	}
}

// An arrival is a call as it comes off the queue.
type arrival struct {
	Call
	from linkID
	// weight is about the memory that it takes.
	weight int
	link   string
}

// decodeCalls leaves out the calls that are malformed, and returns why.
func decodeCalls(msg *nats.Msg) (calls []*arrival, problems error) {
	_, function, _ := strings.Cut(strings.TrimPrefix(msg.Subject, callSubject), ".")
	begin := func(data []byte) *arrival {
		const otherFields = 512
		a := &arrival{weight: len(data) + otherFields}
		a.Namespace, a.Function, _ = strings.Cut(function, ".")
		a.Event.Data = data
		return a
	}
	finish := func(a *arrival) {
		if err := a.parseLink(); err != nil {
			problems = err
		} else {
			calls = append(calls, a)
		}
	}
	if len(msg.Header) > 0 {
		a := begin(msg.Data)
		for name, values := range msg.Header {
			a.set(name, values[0])
		}
		finish(a)
		return calls, problems
	}
	for item := range items(msg.Data) {
		head, data := cutSized(item)
		a := begin(data)
		for name, value := range lines(string(head)) {
			a.set(name, value)
		}
		finish(a)
	}
	return calls, problems
}

func (a *arrival) set(name, value string) {
	switch a.weight += len(value); name {
	case callHeader:
		a.link = value
	case requestHeader:
		a.Request = decodeRequest(value)
	default:
		_ = a.Event.SetHeader(name, value) // the version is the gateway's own
	}
}

func (a *arrival) parseLink() (err error) {
	rest := a.link
	a.from.node, rest, _ = strings.Cut(rest, " ")
	var numbers [3]int64
	for i := range numbers {
		var text string
		text, rest, _ = strings.Cut(rest, " ")
		if numbers[i], err = strconv.ParseInt(text, 10, 64); err != nil {
			return fmt.Errorf("malformed call: %w", err)
		}
	}
	a.from.number, a.Deadline, a.Length = uint64(numbers[0]), time.UnixMilli(numbers[1]), numbers[2]
	a.Route, _, _ = strings.Cut(rest, " ")
	return nil
}
