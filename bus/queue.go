package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	callStreamPrefix = "KAON_CALLS_"
	// maxQueuedBytes bounds the waiting calls of all functions together.
	maxQueuedBytes = 256 << 20
)

// QueueConfig bounds the queue of waiting calls.
type QueueConfig struct {
	// PerFunction is how many calls may wait for one function.
	PerFunction int
	// Grace is how long a planned stop waits for the calls that it has taken.
	Grace time.Duration
}

// An Incoming is a call as its dispatcher sees it. Exactly one of Answer,
// Stream and Fail tells the caller how it went; Fail may also cut a Stream short.
type Incoming struct {
	*Call
	link *link
	ack  string // empty once the call has left the queue
}

// ServeCalls gives this term a queue, and runs handle for each call on it, in a
// goroutine of its own. When ctx ends it takes no more calls, and returns once
// those it has are answered, or the grace has passed, or the lease is lost.
// In the last two cases abort ends, and handle must return promptly.
//
// A call keeps its place in the stream, and counts against the bounds, until it
// starts. Only this term reads the stream and nothing is delivered twice, which
// is what makes a call run at most once.
func (b *Bus) ServeCalls(ctx context.Context, term Term, cfg QueueConfig, handle func(abort context.Context, in *Incoming)) error {
	n, err := b.listen(term.ID)
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(term.Held)
	var heartbeats sync.WaitGroup
	heartbeats.Go(func() { n.run(serving) })
	defer heartbeats.Wait()
	defer stop()

	handlers := workers[*nats.Msg]{idle: make(chan *nats.Msg), do: func(msg *nats.Msg) { b.serve(serving, n, msg, handle) }}
	var intake sync.Mutex // orders the last handlers.start before handlers.stop
	deliveries, err := b.conn.Subscribe("kaon._deliver."+term.ID, func(msg *nats.Msg) {
		intake.Lock()
		defer intake.Unlock()
		if serving.Err() == nil {
			handlers.start(msg)
		}
	})
	if err != nil {
		return err
	}
	defer func() {
		stop()
		intake.Lock()
		defer intake.Unlock()
		_ = deliveries.Unsubscribe() // fails only on a closed connection
		handlers.stop()
	}()
	if err := deliveries.SetPendingLimits(-1, -1); err != nil {
		return err
	}

	stream, err := b.createQueue(ctx, term.ID, deliveries.Subject, cfg)
	if err != nil {
		return fmt.Errorf("create the call queue: %w", err)
	}
	<-ctx.Done()

	grace, cancel := context.WithTimeout(term.Held, cfg.Grace)
	defer cancel()
	if err := b.drainQueue(grace, stream, n); err != nil && term.Held.Err() == nil {
		b.log.Warn("stopping with calls unanswered", "error", err)
	}
	cleanup, cancel := context.WithTimeout(term.Held, time.Second)
	defer cancel()
	_ = b.js.DeleteStream(cleanup, stream.CachedInfo().Config.Name) // else the next term does it
	return nil
}

func (b *Bus) createQueue(ctx context.Context, term, deliverTo string, cfg QueueConfig) (jetstream.Stream, error) {
	// What an earlier term left behind has no caller waiting for it any more.
	names := b.js.StreamNames(ctx)
	for name := range names.Name() {
		if strings.HasPrefix(name, callStreamPrefix) {
			if err := b.js.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
				return nil, err
			}
		}
	}
	if err := names.Err(); err != nil {
		return nil, err
	}
	stream, err := b.js.CreateStream(ctx, jetstream.StreamConfig{
		Name:                 callStreamPrefix + term,
		Description:          "HTTP calls that wait for an instance",
		Subjects:             []string{callSubject + term + ".*.*"},
		Storage:              jetstream.MemoryStorage,
		Retention:            jetstream.WorkQueuePolicy,
		MaxBytes:             maxQueuedBytes,
		MaxMsgsPerSubject:    int64(cfg.PerFunction),
		Discard:              jetstream.DiscardNew,
		DiscardNewPerSubject: true,
	})
	if err != nil {
		return nil, err
	}
	_, err = stream.CreatePushConsumer(ctx, jetstream.ConsumerConfig{
		Name:           "dispatcher",
		DeliverSubject: deliverTo,
		AckPolicy:      jetstream.AckExplicitPolicy,
		AckWait:        30 * 24 * time.Hour,
		MaxDeliver:     1,
		MaxAckPending:  -1,
	})
	return stream, err
}

// drainQueue turns new calls away, which makes their gateways wait for the next
// term, and waits for the rest to be answered.
func (b *Bus) drainQueue(ctx context.Context, stream jetstream.Stream, n *node) error {
	cfg := stream.CachedInfo().Config
	cfg.Subjects = []string{"kaon._closed." + n.name}
	if _, err := b.js.UpdateStream(ctx, cfg); err != nil {
		return err
	}
	for pause(ctx, 10*time.Millisecond) {
		info, err := stream.Info(ctx)
		if err != nil {
			return err
		}
		if info.State.Msgs == 0 && !n.awaited() {
			return nil
		}
	}
	return ctx.Err()
}

func (b *Bus) serve(abort context.Context, n *node, msg *nats.Msg, handle func(context.Context, *Incoming)) {
	call, from, err := decodeCall(msg)
	if err != nil {
		b.log.Warn("dropping a message on the call queue", "subject", msg.Subject, "error", err)
		_ = msg.Respond(nil) // at worst it keeps its place until the term ends
		return
	}
	in := &Incoming{Call: call, ack: msg.Reply}
	in.link = n.open(context.Background(), from, framesSubject(from.node), func(l *link) {
		if call.Length != notPiped {
			l.expect()
			call.Body = &pipe{link: l}
		}
	})
	defer n.release(in.link)
	defer in.Dequeue()
	handle(abort, in)
}

// Context ends when the caller has gone, or the handler has returned.
func (in *Incoming) Context() context.Context { return in.link.ctx }

// Dequeue gives up the call's place in its function's queue. It is safe to repeat.
func (in *Incoming) Dequeue() {
	if in.ack != "" {
		_ = in.link.node.conn.Publish(in.ack, nil) // fails only with the connection, which ends the term
		in.ack = ""
	}
}

// Answer sends a whole answer, whose Data is at most MaxInline bytes.
func (in *Incoming) Answer(a *Answer) { in.link.send(frameAnswer, a.appendTo) }

// Stream sends an answer's head, and returns the writer of its body. Writes
// block while the caller has no room, and fail once it has gone. Close says
// that the body is complete.
func (in *Incoming) Stream(a *Answer) io.WriteCloser {
	in.link.addCredits(window)
	in.link.send(frameHead, a.appendTo)
	return bodyWriter{in.link}
}

// Fail tells the caller why there is no answer, or no more of it.
func (in *Incoming) Fail(f *Failure) {
	text, _ := json.Marshal(f) // strings always marshal
	in.link.send(frameFailure, func(b []byte) []byte { return append(b, text...) })
}

type bodyWriter struct{ *link }

func (w bodyWriter) Close() error {
	w.send(frameEnd, nil)
	return nil
}
