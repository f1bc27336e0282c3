package topics

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/events"
	"github.com/kaon-faas/kaon/events/binding"
	"github.com/kaon-faas/kaon/events/topic"
)

const (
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
	// arrived is told when more wait.
	arrived chan struct{}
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
		}
		t.mu.Unlock()
		select {
		case t.arrived <- struct{}{}:
		default:
		}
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
