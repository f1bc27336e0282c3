// Package binding turns the messages of HTTP, NATS and Kafka into events, and
// back, by the CloudEvents protocol bindings. filter.go picks events by their attributes.
package binding

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kaon-faas/kaon/events"
)

const (
	// BatchType is the content type of a JSON array of events.
	BatchType = "application/cloudevents-batch+json"
	// MaxBatch is the most events in one message.
	MaxBatch = 1000
	// maxAttributes leaves room in a bus message's headers, and in a request to an instance.
	maxAttributes = 32 << 10
)

// A Message is headers and a body, of any protocol.
type Message struct {
	Header []Field
	Body   []byte
}

// A Field is one header.
type Field struct{ Name, Value string }

// Get returns the first header of that name, in any case.
func (m *Message) Get(name string) string {
	for _, f := range m.Header {
		if strings.EqualFold(f.Name, name) {
			return f.Value
		}
	}
	return ""
}

// A Binding is one protocol's way of carrying events.
type Binding int

// The bindings.
const (
	HTTP Binding = iota
	// Answer is HTTP for a function's response, which need only give the attributes that it cares about.
	Answer
	// NATS also takes a structured event that has no headers to announce it.
	NATS
	Kafka
)

func (b Binding) attribute(header string) (name string, ok bool) {
	prefix := "ce-"
	if b == Kafka {
		prefix = "ce_"
	}
	if len(header) < len(prefix) || !strings.EqualFold(header[:len(prefix)], prefix) {
		return "", false
	}
	return strings.ToLower(header[len(prefix):]), true
}

// Others returns the headers that are no part of the event.
func (b Binding) Others(m Message) (others []Field) {
	for _, f := range m.Header {
		if _, is := b.attribute(f.Name); !is && !strings.EqualFold(f.Name, "content-type") {
			others = append(others, f)
		}
	}
	return others
}

// Decode returns a message's events, in binary, structured or batch mode. A
// message that does not claim to be a CloudEvent becomes one, with the ID,
// source, type and time of plain where it gives none.
func (b Binding) Decode(m Message, plain events.Event) ([]events.Event, error) {
	e := events.Event{Data: m.Body}
	var claimed, some bool
	var mode string // the message's own content type
	var err error
	for _, f := range m.Header {
		name, is := b.attribute(f.Name)
		switch some = some || is; {
		case !is && strings.EqualFold(f.Name, "content-type"):
			e.DataContentType, mode = f.Value, f.Value
		case is && b == Kafka && name != "specversion": // which does not percent-encode
			e.SetAttribute(name, f.Value)
		case is:
			claimed = claimed || name == "specversion"
			err = cmp.Or(err, e.SetHeader("ce-"+name, f.Value))
		}
	}

	switch contentType := strings.ToLower(mode); {
	case strings.HasPrefix(contentType, BatchType):
		return decodeBatch(bytes.TrimPrefix(m.Body, []byte("\ufeff")))
	case events.IsStructured(contentType), b == NATS && !some && contentType == "" && looksStructured(m.Body):
		err = e.UnmarshalJSON(m.Body)
	case strings.HasPrefix(contentType, "application/cloudevents"):
		return nil, fmt.Errorf("the event format %q is not supported; use application/cloudevents+json", mode)
	case b != Answer && !claimed && e.Source != "":
		return nil, errors.New(`CloudEvent attribute "specversion" is required`)
	case b == Answer || !claimed:
		e.ID, e.Source, e.Type, e.Time = cmp.Or(e.ID, plain.ID), cmp.Or(e.Source, plain.Source), cmp.Or(e.Type, plain.Type), cmp.Or(e.Time, plain.Time)
	}
	if err = cmp.Or(err, Check(&e)); err != nil {
		return nil, err
	}
	return []events.Event{e}, nil
}

func looksStructured(body []byte) bool {
	var claim map[string]json.RawMessage
	return bytes.Contains(body, []byte(`"specversion"`)) && json.Unmarshal(body, &claim) == nil && claim["specversion"] != nil
}

func decodeBatch(body []byte) ([]events.Event, error) {
	var texts []json.RawMessage
	if err := json.Unmarshal(body, &texts); err != nil {
		return nil, errors.New("a batch of CloudEvents must be a JSON array")
	} else if len(texts) > MaxBatch {
		return nil, fmt.Errorf("the batch has %d events, over the limit of %d; split it", len(texts), MaxBatch)
	}
	batch := make([]events.Event, len(texts))
	for i, text := range texts {
		if err := cmp.Or(batch[i].UnmarshalJSON(text), Check(&batch[i])); err != nil {
			return nil, fmt.Errorf("event %d of the batch: %w", i+1, err)
		}
	}
	return batch, nil
}

// Check reports why an event cannot be stored and delivered.
func Check(e *events.Event) error {
	if err := e.Validate(); err != nil {
		return err
	}
	size, largest, most := 0, "", 0
	for name, value := range e.Headers() {
		if size += len(name) + len(value) + 4; len(name)+len(value) > most {
			largest, most = strings.TrimPrefix(name, "ce-"), len(name)+len(value)
		}
	}
	if size > maxAttributes {
		return fmt.Errorf("CloudEvent attribute %.100q takes the attributes over their limit of %d KiB; move it into the data", largest, maxAttributes>>10)
	}
	_, err := NotBefore(e)
	return err
}

// NotBefore returns when an event may be delivered: the zero time if it does not say.
func NotBefore(e *events.Event) (time.Time, error) {
	text := e.Extensions[events.NotBefore]
	if text == "" {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	if err != nil {
		return at, fmt.Errorf("CloudEvent attribute %q must be an RFC 3339 timestamp, such as 2006-01-02T15:04:05Z, not %q", events.NotBefore, text)
	}
	return at, nil
}

// Encode puts an event in binary mode.
func (b Binding) Encode(e *events.Event) Message {
	m := Message{Header: make([]Field, 0, 8+len(e.Extensions)), Body: e.Data}
	// As a message's content type, this would make the data pass for the whole event.
	nested := strings.HasPrefix(strings.ToLower(e.DataContentType), "application/cloudevents")
	if b == Kafka {
		for name, value := range e.Attributes() {
			if name = "ce_" + name; name == "ce_datacontenttype" && !nested {
				name = "content-type"
			}
			m.Header = append(m.Header, Field{name, value})
		}
		return m
	}
	for name, value := range e.Headers() {
		if name == "content-type" && nested {
			continue
		} else if name == "content-type" {
			name = "Content-Type"
		}
		m.Header = append(m.Header, Field{name, value})
	}
	// NATS's binding has this header where HTTP's has Content-Type, and clients differ in which they read.
	if b == NATS && e.DataContentType != "" || nested {
		for name, value := range (&events.Event{Subject: e.DataContentType}).Headers() {
			if name == "ce-subject" {
				m.Header = append(m.Header, Field{"ce-datacontenttype", value})
			}
		}
	}
	return m
}

// Trace gives an event the trace context in its message's own headers, unless it has one.
func Trace(e *events.Event, header func(name string) string) {
	if e.Extensions["traceparent"] != "" {
		return
	}
	for _, name := range [...]string{"traceparent", "tracestate"} {
		if value := header(name); value != "" && len(value) <= 512 && !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
			e.SetAttribute(name, value)
		}
	}
}
