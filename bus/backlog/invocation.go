package backlog

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/google/uuid"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/events"
)

// ID names an invocation.
type ID = uuid.UUID

// Derive returns the one ID that follows from these parts.
func Derive(parts ...string) (id ID) {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	copy(id[:], sum[:])
	id[6], id[8] = id[6]&0x0f|0x80, id[8]&0x3f|0x80
	return id
}

// An Origin is the trigger that an event came through, or the function that was called by name.
type Origin struct{ Namespace, Kind, Name, UID string }

// An Invocation is one event on its way through one trigger.
type Invocation struct {
	ID     ID
	Origin Origin
	// Function is where the event goes, unless Outlet is set.
	Function string
	// Outlet is set on an answer, and names the kind of broker on which Topic is to get it.
	// That answers are queued like events is why a broker's outage never runs a function twice.
	Outlet, Topic string
	// Awaited means that a caller may ask for the outcome.
	Awaited bool

	// Event has no data if Blob is set, or once it has succeeded.
	Event   events.Event
	Blob    bus.Blob
	Request bus.Request
	// Flaw, if set, says why the event cannot be delivered.
	Flaw string
	// Identity is the same for duplicates. Submit sets it.
	Identity ID
	Accepted time.Time

	Progress
}

// Progress is the part of an invocation that changes.
type Progress struct {
	State State
	// Attempts counts those that have ended, and Began is when the first of them did.
	Attempts int
	Began    time.Time
	// Due is the earliest time of the next attempt.
	Due   time.Time
	Ended time.Time
	// Redriven is when it last left the dead letters.
	Redriven time.Time
	// Reason is a word for why it is dead. Message says what went wrong last.
	Reason, Message string
	Response        Response
}

// Response is what a function last answered. Its Status is 0 if it did not.
type Response struct {
	Status    int
	Header    bus.Header
	Body      []byte
	Truncated bool
}

// State is how far an invocation has come. The numbers are stored.
type State uint8

// The states.
const (
	Queued State = iota
	Running
	Retrying
	Succeeded
	Dead
	// removed is stored for an invocation of which nothing is kept.
	removed
)

func (s State) String() string {
	return [...]string{"queued", "running", "retrying", "succeeded", "dead", "removed"}[s]
}

// A Mark is a trigger's place in its source.
type Mark struct {
	// Position only ever grows.
	Position uint64
	// Note is the trigger's own, and is not empty.
	Note string
}

// A Submission is an event that is offered to the queue.
type Submission struct {
	Invocation
	// Salt sets the event apart from its earlier deliveries, for a replay.
	Salt string
	// Order makes the origin's events that share it complete in turn. Empty means the partition key.
	Order string
	// Mark, if set, moves to Position in the same write that stores the event.
	Mark     string
	Position uint64
}
