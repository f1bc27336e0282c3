package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/router"
)

// The reasons for which the gateway itself fails a call.
const (
	reasonBadEvent     = "invalid_event"
	reasonBadRequest   = "invalid_request"
	reasonBodySize     = "body_too_large"
	reasonHeaderSize   = "headers_too_large"
	reasonCallerSlow   = "client_timeout"
	reasonCallerLeft   = "client_disconnect"
	reasonCapacity     = "capacity_exceeded"
	reasonStorageFull  = "storage_full"
	reasonPaused       = "trigger_paused"
	reasonNoInvocation = "invocation_not_found"
)

// statuses gives each reason its status. As in Fission, the rest are 500.
var statuses = map[string]int{
	reasonBadEvent:              http.StatusBadRequest,
	reasonBadRequest:            http.StatusBadRequest,
	router.ReasonNoFunction:     http.StatusNotFound,
	reasonCallerSlow:            http.StatusRequestTimeout,
	reasonBodySize:              http.StatusRequestEntityTooLarge,
	reasonCapacity:              http.StatusTooManyRequests,
	reasonHeaderSize:            http.StatusRequestHeaderFieldsTooLarge,
	reasonCallerLeft:            499,
	reasonStorageFull:           http.StatusInsufficientStorage,
	reasonPaused:                http.StatusServiceUnavailable,
	reasonNoInvocation:          http.StatusNotFound,
	router.ReasonUnavailable:    http.StatusServiceUnavailable,
	router.ReasonQueueTimeout:   http.StatusGatewayTimeout,
	router.ReasonTimeout:        http.StatusGatewayTimeout,
	router.ReasonStreamIdle:     http.StatusGatewayTimeout,
	router.ReasonStreamDuration: http.StatusGatewayTimeout,
}

// fail answers with a platform error.
func (r *request) fail(f *bus.Failure) {
	status := cmp.Or(statuses[f.Reason], http.StatusInternalServerError)
	body := struct {
		bus.Failure
		RequestID string `json:"requestId"`
		TraceID   string `json:"traceId,omitempty"`
	}{Failure: bus.Failure{Component: f.Component, Reason: f.Reason, Message: f.Message}, RequestID: r.requestID}
	if r.detailed {
		body.Detail = f.Detail
	}
	if parts := strings.Split(r.header("Traceparent"), "-"); len(parts) == 4 {
		body.TraceID = parts[1]
	}
	header := []string{"X-Fission-Component", f.Component}
	switch {
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable, status == http.StatusInsufficientStorage:
		header = append(header, "Retry-After", "1")
	case f.Reason == router.ReasonNoFunction:
		header = append(header, "X-Fission-Route-Miss", "1")
	}
	r.json(status, body, header...)
}

func (g *Gateway) bodyTooLarge() *bus.Failure {
	return refusal(reasonBodySize, "the request's body is over the limit of %s (--max-body-size)", humanize.IBytes(uint64(g.MaxBodyBytes)))
}

func (g *Gateway) headersTooLarge() *bus.Failure {
	return refusal(reasonHeaderSize, "the request's headers are over the limit of %s (--max-header-size)", humanize.IBytes(uint64(g.MaxHeaderBytes)))
}

func (g *Gateway) callerTooSlow() *bus.Failure {
	return refusal(reasonCallerSlow, "the request stalled for longer than the limit of %v (--caller-timeout)", g.CallerTimeout)
}

func (g *Gateway) unreadableBody(err error) *bus.Failure {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return g.callerTooSlow()
	}
	return refusal(reasonBadRequest, "the request's body is malformed or cut short")
}
