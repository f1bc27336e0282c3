// Package router holds what the gateway and the dispatcher must agree on. All
// that callers reach is in the packages beneath it: follow a call from gateway
// to dispatcher, and a change from controller.
package router

import "strings"

// The parts that a platform error can blame, as X-Fission-Component names them.
const (
	ComponentRouter   = "router"
	ComponentExecutor = "executor"
	ComponentFunction = "function"
	ComponentTimeout  = "timeout"
)

// The reasons for which a dispatcher fails a call.
const (
	ReasonNoFunction     = "function_not_found"
	ReasonQueueTimeout   = "queue_timeout"
	ReasonSpecialization = "specialization_failed"
	ReasonUnavailable    = "executor_unavailable"
	ReasonRefused        = "connection_refused"
	ReasonFunctionError  = "function_error"
	ReasonTimeout        = "function_timeout"
	ReasonStreamIdle     = "stream_idle"
	ReasonStreamDuration = "stream_max_duration"
)

// HopByHop reports whether a header belongs to one connection, and so is not
// passed on. connection is the message's Connection header, which may name more.
// The framing of the body counts too, because each hop writes its own.
func HopByHop(name, connection string) bool {
	for _, known := range [...]string{
		"Connection", "Content-Length", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Proxy-Connection", "TE", "Trailer", "Transfer-Encoding", "Upgrade",
	} {
		if Is(name, known) {
			return true
		}
	}
	for connection != "" {
		var listed string
		if listed, connection, _ = strings.Cut(connection, ","); Is(name, strings.TrimSpace(listed)) {
			return true
		}
	}
	return false
}

// Is reports whether two header names are the same.
func Is(name, other string) bool { return len(name) == len(other) && strings.EqualFold(name, other) }

// HasPrefix reports whether a header's name starts with prefix, in any case.
func HasPrefix(name, prefix string) bool {
	return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}
