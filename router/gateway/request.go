package gateway

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/valyala/fasthttp"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/events"
	"github.com/kaon-faas/kaon/router"
	"github.com/kaon-faas/kaon/router/observe"
	"github.com/kaon-faas/kaon/router/tracing"
	"github.com/kaon-faas/kaon/storage/pattern"
)

// request is one HTTP request. Its strings are copies, because fasthttp reuses its buffers.
type request struct {
	ctx  *fasthttp.RequestCtx
	conn *conn

	method, host string
	// target is the path and query as the caller wrote them.
	target, path string
	// eventID is new; requestID is the caller's, or else the same.
	eventID, requestID string

	cors               *cors
	caller             string // the name of its token, or its JWT's subject
	retryAfter         time.Duration
	buffered           int64   // what it has taken of the gateway's room for bodies
	tokenHeader        string  // the header that held Kaon's token, which the function must not see
	detailed           bool    // whether the caller may see the detail of a failure
	body               *[]byte // borrowed, if the body is small
	upload             *upload
	unread             bool // whether some of the body may still be on the connection
	failure            *bus.Failure
	metered            observe.Request
	span               *tracing.Span
	begun              bool
	answered, hijacked bool
	streamed           bool // whether the answer goes on after the handler has returned
}

func (g *Gateway) newRequest(ctx *fasthttp.RequestCtx) *request {
	h := &ctx.Request.Header
	r := &request{ctx: ctx, conn: ctx.Conn().(*conn), method: string(h.Method()), host: string(h.Host()), target: string(h.RequestURI())}
	if _, rest, absolute := strings.Cut(r.target, "://"); absolute && r.target[0] != '/' {
		end := strings.IndexAny(rest+"/", "/?")
		r.host, r.target = rest[:end], "/"+strings.TrimPrefix(rest[end:], "/")
	}
	r.conn.unbind()
	r.path, _, _ = strings.Cut(r.target, "?")
	r.unread = h.ContentLength() == -1 || h.ContentLength() > prefetched

	r.eventID, r.requestID = newID(), r.header(router.RequestIDHeader)
	if len(r.requestID) == 0 || len(r.requestID) > 192 || strings.ContainsFunc(r.requestID, func(c rune) bool { return c <= ' ' || c > '~' }) {
		r.requestID = r.eventID
	}
	r.detailed = g.Debug && r.header("X-Fission-Debug") == "true"
	return r
}

// newID returns a random UUID. The runtime's generator is ChaCha8, and needs no system call.
func newID() string {
	var id uuid.UUID
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return id.String()
}

func (r *request) header(name string) string { return string(r.ctx.Request.Header.Peek(name)) }

// forward returns the headers that the function gets, and sets the attributes
// of event that they carry. version is the CloudEvents version that they claim.
func (r *request) forward(variables []pattern.Variable, event *events.Event) (_ bus.Header, version string, err error) {
	h := &r.ctx.Request.Header
	connection := r.header("Connection")
	if strings.EqualFold(connection, "keep-alive") {
		connection = ""
	}
	list := make([]byte, 0, bus.UsualHeader)
	var forwardedFor []byte
	hostKnown := false

	h.DisableNormalizing()
	defer h.EnableNormalizing()
	for rawName, value := range h.AllInOrder() {
		name := string(rawName)
		switch {
		case bus.HopByHop(name, connection), bus.IsPlatformHeader(name), !r.conn.trusted && bus.IsProxyHeader(name),
			router.Is(name, "Host"), router.Is(name, "Expect"), router.Is(name, r.tokenHeader):
			continue
		case router.Is(name, "X-Forwarded-For"):
			forwardedFor = append(append(forwardedFor, value...), ", "...)
			continue
		case router.Is(name, "X-Forwarded-Host"), router.Is(name, "Forwarded"):
			hostKnown = true
		case router.Is(name, "Content-Type"):
			event.DataContentType = string(value)
		case router.Is(name, "ce-specversion"):
			version = string(value)
		case router.HasPrefix(name, "ce-"):
			_ = event.SetHeader(string(rawName), string(value)) // only a version can be refused
		case strings.ContainsAny(name, " \t"):
			return "", "", refusal(reasonBadRequest, "a header's name must have no spaces")
		}
		list = bus.AppendHeader(list, rawName, value)
	}

	list = bus.AppendHeader(list, "X-Forwarded-For", append(forwardedFor, r.conn.remoteIP...))
	if !hostKnown && r.host != "" {
		list = bus.AppendHeader(list, "X-Forwarded-Host", r.host)
		list = bus.AppendHeader(list, "Forwarded", "host="+r.host+";")
	}
	if r.conn.listener.tls != nil && (!r.conn.trusted || r.header("X-Forwarded-Proto") == "") {
		list = bus.AppendHeader(list, "X-Forwarded-Proto", "https")
	}
	if r.caller != "" {
		list = bus.AppendHeader(list, callerHeader, r.caller)
	}
	list = bus.AppendHeader(list, "X-Fission-Full-Url", r.target)
	list = bus.AppendHeader(list, router.RequestIDHeader, r.requestID)
	for _, v := range variables {
		list = bus.AppendHeader(list, fasthttp.AppendNormalizedHeaderKey(nil, "X-Fission-Params-"+v.Name), escape(v.Value, isControl))
	}
	return bus.Header(list), version, nil
}

// isControl picks the bytes with which a decoded path variable could end its header.
func isControl(c byte) bool { return c < ' ' || c == 0x7f }

// isHigh picks the bytes that some callers leave unescaped in a target, and that Node refuses there.
func isHigh(c byte) bool { return c > 0x7f }

// escape percent-encodes the bytes that pick picks.
func escape(text string, pick func(byte) bool) string {
	for i := range len(text) {
		if pick(text[i]) {
			var escaped strings.Builder
			for _, c := range []byte(text) {
				if pick(c) {
					fmt.Fprintf(&escaped, "%%%02X", c)
				} else {
					escaped.WriteByte(c)
				}
			}
			return escaped.String()
		}
	}
	return text
}
