package bus

import (
	"context"
	"encoding/json"
	"io"
)

// An Incoming is a call as its dispatcher sees it. Exactly one of Answer,
// Stream and Fail tells the caller how it went; Fail may also cut a Stream short.
type Incoming struct {
	*Call
	link     *link
	place    *place // nil once the call has left the queue
	admitted bool
}

// Context ends when the caller has gone, or the handler has returned.
func (in *Incoming) Context() context.Context { return in.link.ctx }

// Dequeue gives up the call's place in its function's queue. It is safe to repeat.
func (in *Incoming) Dequeue() {
	if in.place != nil {
		in.place.leave(in.admitted)
		in.place = nil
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
