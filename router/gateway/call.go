package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/events"
	"github.com/kaon-faas/kaon/router"
	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/pattern"
	"github.com/kaon-faas/kaon/storage/resource"
)

// destination is where a request is going.
type destination struct {
	function  resource.Key
	source    string
	path      string
	variables []pattern.Variable
}

// call sends a request across the bus, and writes what comes back.
func (g *Gateway) call(r *request, to destination) {
	fn := storage.Cached[*resource.Function](g.Cache, to.function)
	if fn == nil {
		r.fail(refusal(router.ReasonNoFunction, "there is no function %q", to.function.Name))
		return
	}
	if r.header("X-Fission-Invoke-Mode") == "async" {
		r.fail(refusal(reasonUnsupported, "Kaon has no asynchronous calls; leave out X-Fission-Invoke-Mode"))
		return
	}
	call, err := g.newCall(r, to, fn)
	if err != nil {
		r.fail(g.failure(err))
		return
	}

	ctx, leave := context.WithCancelCause(context.Background())
	watch := r.conn.watch(func() { leave(errCallerLeft) })
	answer, err := g.Caller.Call(ctx, call)
	switch {
	case err != nil:
		r.fail(g.failure(err))
	case answer.Body != nil:
		r.stream(answer, watch.stop)
		return
	default:
		r.write(answer)
	}
	watch.stop()
}

func (g *Gateway) newCall(r *request, to destination, fn *resource.Function) (*bus.Call, error) {
	now := time.Now()
	wait := g.QueueTimeout
	if slow := fn.Spec.InvokeStrategy.ExecutionStrategy.SpecializationTimeout; slow > 120 {
		wait = max(wait, time.Duration(slow)*time.Second)
	}
	call := &bus.Call{Namespace: to.function.Namespace, Function: to.function.Name, Deadline: now.Add(wait)}
	header, own, err := r.forward(to.variables, &call.Event)
	if err != nil {
		return nil, refusal(reasonBadEvent, "%v", err)
	}
	call.Request = bus.Request{Method: r.method, Target: to.path + r.target[len(r.path):], Header: header}
	if err := g.attachBody(r, call); err != nil {
		return nil, err
	}

	event := &call.Event
	if events.IsStructured(event.DataContentType) && call.Body == nil {
		// The body passes unchanged, since it may be signed, and its attributes go beside it.
		data, contentType := event.Data, event.DataContentType
		if err := event.UnmarshalJSON(data); err != nil {
			return nil, refusal(reasonBadEvent, "%v", err)
		}
		event.Data, event.DataContentType = data, contentType
		return call, nil
	}
	given := own || event.ID+event.Source+event.Type+event.Time != "" || event.Extensions != nil
	if !own {
		event.ID, event.Source, event.Type = cmp.Or(event.ID, r.eventID), cmp.Or(event.Source, to.source), cmp.Or(event.Type, events.TypeHTTPRequest)
		event.Time = cmp.Or(event.Time, now.UTC().Format(time.RFC3339Nano))
	}
	if given {
		if err := event.Validate(); err != nil {
			return nil, refusal(reasonBadEvent, "%v", err)
		}
	}
	return call, nil
}

// attachBody reads a small body now, and leaves any other to be piped.
func (g *Gateway) attachBody(r *request, call *bus.Call) error {
	length := int64(r.ctx.Request.Header.ContentLength())
	switch {
	case length > g.MaxBodyBytes:
		return g.bodyTooLarge()
	case length == -1 || length > bus.MaxInline:
		r.upload = &upload{gateway: g, conn: r.conn, body: r.ctx.RequestBodyStream(), length: length}
		call.Body, call.Length = r.upload, length
	case length > 0:
		call.Event.Data = make([]byte, length)
		if _, err := io.ReadFull(r.ctx.RequestBodyStream(), call.Event.Data); err != nil {
			return g.unreadableBody(err)
		}
		r.unread = false
	}
	return nil
}

var errCallerLeft = refusal(reasonCallerLeft, "the caller went away")

// failure says what a caller is told of an error.
func (g *Gateway) failure(err error) *bus.Failure {
	var known *bus.Failure
	switch {
	case errors.As(err, &known):
		return known
	case errors.Is(err, bus.ErrQueueFull):
		return refusal(reasonCapacity, "too many calls are waiting for this function (--max-queue); the call did not run")
	case errors.Is(err, bus.ErrTooLarge):
		return g.headersTooLarge()
	}
	message := "the dispatcher went away; the call may or may not have run"
	if errors.Is(err, bus.ErrNoDispatcher) {
		message = "no server is running functions; the call did not run"
	}
	return &bus.Failure{Component: router.ComponentExecutor, Reason: router.ReasonUnavailable, Message: message, Detail: err.Error()}
}

func refusal(reason, format string, args ...any) *bus.Failure {
	return &bus.Failure{Component: router.ComponentRouter, Reason: reason, Message: fmt.Sprintf(format, args...)}
}
