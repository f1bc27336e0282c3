package topics

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/events"
	"github.com/kaon-faas/kaon/events/binding"
	"github.com/kaon-faas/kaon/events/topic"
)

const (
	// maxGroupBytes bounds the messages of several publishers that are written together.
	maxGroupBytes = 4 << 20
	// minAtomic is where an atomic batch, which has a set-up of its own, gets cheaper than an fsync for each message.
	minAtomic = 12
	// maxLinger bounds how long a write is put off for more publishers.
	maxLinger = 10 * time.Millisecond
	// headerRoom is the most that a message's headers can take.
	headerRoom = 48 << 10
	// maxPublish is how long a publish is tried, which outlasts a bus's election.
	maxPublish = 15 * time.Second
)

// publisher gathers the publishes that arrive during one write into the next.
type publisher struct {
	mu      sync.Mutex
	waiting []*parcel
	writing bool
	// gathered is closed once the expected number wait.
	gathered chan struct{}
	expected int
	// used is an estimate of the bytes stored, last made exact at measured.
	used     int64
	measured time.Time
}

// A parcel is the messages of one publish.
type parcel struct {
	messages []*nats.Msg
	size     int64
	done     chan struct{}
	cursor   uint64
	err      error
}

// Publish stores events from outside, and returns the cursor of the first. While
// the bus is away it tries again for a while, so they may be stored twice. It
// fails with bus.ErrFull, having stored none, once the topics are nine tenths
// full: the rest is for answers, without which a full pipeline could not drain.
func (t *Topics) Publish(ctx context.Context, name Name, batch []events.Event) (uint64, error) {
	return t.publish(ctx, name, batch, t.maxBytes/10*9)
}

// Answer is Publish for what follows from an event that was accepted earlier.
func (t *Topics) Answer(ctx context.Context, name Name, e *events.Event) error {
	_, err := t.publish(ctx, name, []events.Event{*e}, t.maxBytes)
	return err
}

func (t *Topics) publish(ctx context.Context, name Name, batch []events.Event, limit int64) (uint64, error) {
	if len(batch) == 0 {
		return t.Find(ctx, topic.Start{End: true})
	}
	ctx, cancel := context.WithTimeout(ctx, maxPublish)
	defer cancel()
	var size int64
	for i := range batch {
		const headers = 400
		size += int64(len(batch[i].Data)) + headers
	}
	if err := t.reserve(ctx, size, limit); err != nil {
		return 0, err
	}
	subject, messages := name.subject(), make([]*nats.Msg, len(batch))
	for i := range batch {
		msg := ToNATS(subject, binding.NATS.Encode(&batch[i]))
		if messages[i] = msg; int64(len(msg.Data)) > t.bus.Conn().MaxPayload()-headerRoom {
			blob, err := t.blobs.Put(ctx, subject+" ", msg.Data)
			if err != nil {
				return 0, err
			}
			msg.Data = nil
			msg.Header.Set(blobHeader, blob.Name)
		}
	}
	for {
		p := &parcel{messages: messages, size: size, done: make(chan struct{})}
		t.mu.Lock()
		if t.waiting = append(t.waiting, p); !t.writing {
			t.writing = true
			go t.flush()
		} else if t.gathered != nil && len(t.waiting) >= t.expected {
			close(t.gathered)
			t.gathered = nil
		}
		t.mu.Unlock()
		<-p.done // the messages must not change hands while they are being written
		if bus.IsFull(p.err) {
			return 0, bus.ErrFull
		} else if !bus.IsTransient(p.err) || !bus.Pause(ctx, 100*time.Millisecond) {
			return p.cursor, p.err
		}
	}
}

// reserve measures the stream now and then, and more often when it seems full.
func (t *Topics) reserve(ctx context.Context, size, limit int64) error {
	if limit < t.maxBytes && t.bus.DiskFull() {
		return bus.ErrFull
	}
	t.mu.Lock()
	age := time.Since(t.measured)
	stale := age > time.Second || t.used+size > limit && age > 20*time.Millisecond
	if stale {
		t.measured = time.Now()
	}
	t.mu.Unlock()
	var used int64
	if stale {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, measured, err := t.measure(ctx)
		used, stale = measured, err == nil // the stream's own limit stands behind an estimate
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if stale {
		t.used = used
	}
	if t.used+size > limit {
		return bus.ErrFull
	}
	t.used += size
	return nil
}

func (t *Topics) flush() {
	for {
		t.mu.Lock()
		var messages []*nats.Msg
		n := 0
		for size := int64(0); n < len(t.waiting); n++ {
			p := t.waiting[n]
			if size += p.size; n > 0 && (size > maxGroupBytes || len(messages)+len(p.messages) > binding.MaxBatch) {
				break
			}
			messages = append(messages, p.messages...)
		}
		group := t.waiting[:n]
		if t.waiting, t.writing = t.waiting[n:], n > 0; n == 0 {
			t.waiting = nil
			t.mu.Unlock()
			return
		}
		t.mu.Unlock()
		began := time.Now()
		if t.write(group, messages); len(group) >= minAtomic/2 {
			t.linger(len(group), min(time.Since(began), maxLinger))
		}
	}
}

// linger gives publishers who have just been answered a moment to come back.
// Otherwise they and those who now wait would stay two groups that take turns,
// each paying for a write. A publisher who is alone never waits.
func (t *Topics) linger(answered int, most time.Duration) {
	t.mu.Lock()
	gathered := make(chan struct{})
	t.expected, t.gathered = len(t.waiting)+answered, gathered
	t.mu.Unlock()
	select {
	case <-gathered:
	case <-time.After(most):
	}
}

func (t *Topics) write(group []*parcel, messages []*nats.Msg) {
	if t.atomic && (len(messages) >= minAtomic || len(messages) > len(group)) {
		last, err := t.writeAtomically(messages)
		cursor := last - uint64(len(messages)) + 1
		for _, p := range group {
			p.cursor, p.err = cursor, err
			cursor += uint64(len(p.messages))
			close(p.done)
		}
		return
	}
	for _, p := range group {
		for i := 0; i < len(p.messages) && p.err == nil; i++ {
			var cursor uint64
			for _, name := range [...]string{batchID, batchSequence, batchCommit} { // of an earlier try
				delete(p.messages[i].Header, name)
			}
			if cursor, p.err = t.send(p.messages[i]); i == 0 {
				p.cursor = cursor
			}
		}
		close(p.done)
	}
}

const batchID, batchSequence, batchCommit = "Nats-Batch-Id", "Nats-Batch-Sequence", "Nats-Batch-Commit"

// writeAtomically gives the messages no IDs for the stream to check, since one
// duplicate would fail them all. Triggers drop duplicates instead.
func (t *Topics) writeAtomically(messages []*nats.Msg) (last uint64, _ error) {
	id := []string{nuid.Next()}
	for i, msg := range messages {
		msg.Header[batchID], msg.Header[batchSequence] = id, []string{strconv.Itoa(i + 1)}
		if delete(msg.Header, batchCommit); i == len(messages)-1 {
			msg.Header.Set(batchCommit, "1")
			return t.send(msg)
		} else if err := t.bus.Conn().PublishMsg(msg); err != nil {
			return 0, err
		}
	}
	return 0, errors.New("a batch needs a message")
}

func (t *Topics) send(msg *nats.Msg) (uint64, error) {
	ack, err := t.bus.JetStream().PublishMsg(context.Background(), msg)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}
