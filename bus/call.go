package bus

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/kaon-faas/kaon/events"
)

// MaxInline is the largest body that travels inside a call's or an answer's
// message. A larger one, or one of unknown length, is piped.
const MaxInline = 32 << 10

// A Call is an event whose sender waits for the answer. It is kept in memory
// only, and runs at most once.
type Call struct {
	Namespace, Function string
	// Route is empty for a call by name.
	Route   string
	Event   events.Event
	Request Request
	// Deadline is the time after which the call must not start.
	Deadline time.Time

	// Body, if not nil, stands in for Event.Data. Nothing is read from it until
	// the call has won an instance.
	Body io.Reader
	// Length is the length of Body, or -1 if it is not known.
	Length int64
}

// An Answer is a function's HTTP response to a Call.
type Answer struct {
	Status int
	// Header has no hop-by-hop headers and no Content-Length.
	Header Header
	// Length is the Content-Length that the function gave, or -1.
	Length int64
	// Data is the whole body, unless Body is set.
	Data []byte
	// Body, if not nil, streams the body. The receiver must close it.
	Body io.ReadCloser
}

// A Failure is the platform's reason for having no answer, or no more of it.
type Failure struct {
	Component string `json:"component"`
	Reason    string `json:"reason"`
	// Message is safe to show to any caller; Detail only to the function's owner.
	Message string `json:"message"`
	Detail  string `json:"detail,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

var (
	// ErrQueueFull means that the function's queue is at its bound. The call did not run.
	ErrQueueFull = errors.New("the function's queue is full")
	// ErrTooLarge means that the call's headers do not fit a message. The call did not run.
	ErrTooLarge = errors.New("the request's headers do not fit a bus message")
	// ErrNoDispatcher means that nobody took calls before the deadline. The call did not run.
	ErrNoDispatcher = errors.New("no dispatcher is taking calls")
	// ErrLost means that the other end vanished. The call may have run.
	ErrLost = errors.New("the other end of the call went away")
	// ErrAbandoned means that the other end gave the call up.
	ErrAbandoned = errors.New("the call was abandoned")
)

const answerFixed = 2 + 8 + 4

func (a *Answer) appendTo(frame []byte) []byte {
	frame = binary.BigEndian.AppendUint16(frame, uint16(a.Status))
	frame = binary.BigEndian.AppendUint64(frame, uint64(a.Length))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(a.Header)))
	return append(append(frame, a.Header...), a.Data...)
}

func decodeAnswer(payload []byte) (*Answer, error) {
	if len(payload) < answerFixed || uint64(len(payload)-answerFixed) < uint64(binary.BigEndian.Uint32(payload[10:])) {
		return nil, errors.New("malformed answer")
	}
	end := answerFixed + int(binary.BigEndian.Uint32(payload[10:]))
	return &Answer{
		Status: int(binary.BigEndian.Uint16(payload)),
		Length: int64(binary.BigEndian.Uint64(payload[2:])),
		Header: Header(payload[answerFixed:end]),
		Data:   payload[end:],
	}, nil
}
