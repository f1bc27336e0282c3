// Package backlog keeps every accepted event until it has succeeded, or has
// been purged from the dead letters. Events are in a journal on the bus; the
// holder of the lease has a small entry for each in memory, and so decides
// order, retries and fairness with no consumer and no acknowledgement timer.
//
// Start with queue.go, which takes events in, then work.go, which hands them
// out. recover.go and compact.go are the two ends of the journal.
package backlog

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/bus/journal"
	"github.com/kaon-faas/kaon/events"
	"github.com/kaon-faas/kaon/events/binding"
)

const (
	streamName = "KAON_BACKLOG"
	subject    = "kaon._backlog"
	blobBucket = "kaon_backlog_data"
	// maxInline is the most data in a record.
	maxInline = 256 << 10
)

// ErrQueueFull means that the function has as many events waiting as it may. Nothing was stored.
var ErrQueueFull = errors.New("too many events are waiting for this function (--max-backlog)")

// Config holds a Queue's settings. Every field but Trace is required.
type Config struct {
	// PerFunction bounds the events that wait for one function. All functions'
	// together, with answers and dead letters, may be four times as many.
	PerFunction int
	// MaxBytes bounds their size. The journal can take about twice as much.
	MaxBytes int64
	// Window is how long an event's duplicates are dropped.
	Window time.Duration
	// History is how long an outcome is kept, if there is room.
	History time.Duration
	// Steer says where an origin's events go now. It must not block.
	Steer func(origin Origin, function string) Course
	// Trace is given each event that a trigger submits.
	Trace func(*Invocation)
	Log   *slog.Logger
}

// A Course is what becomes of the events that wait on one origin.
type Course struct {
	Function string
	// Held events are not handed out.
	Held bool
	// Gone means that there is no such function, so its events need not wait until they are due.
	Gone bool
	// MaxWait, if set, brings forward the retries that were put off for longer.
	MaxWait time.Duration
}

// Queue runs for one term of the lease. It is safe for concurrent use.
type Queue struct {
	Config
	bus        *bus.Bus
	journal    *journal.Journal
	blobs      bus.Blobs
	chores     chan struct{}
	complaints rate.Sometimes

	// mu guards what follows, and every entry, line and lane. Records are
	// appended under it, so the journal has changes in the order that they were made.
	mu       sync.Mutex
	entries  map[ID]*entry
	lines    map[lineKey]*line
	lanes    map[Lane]*lane
	shares   map[Origin]*usage
	used     usage
	tails    map[uint64]*entry // the last entry of each key
	delayed  delays
	alarm    *time.Timer
	seen     *seenSet
	history  [2]history // of invocations that nobody awaits, and of the others
	marks    markSet
	blobOf   map[ID]bus.Blob
	freed    map[string]bool // blobs that can go
	watchers map[ID]chan struct{}
	clock    int64
	live     int64 // bytes of the journal that entries point to
	work     func(*Turn)
	scratch  []byte
}

type usage struct {
	count int
	bytes int64
}

// entry is what is kept in memory of an invocation. Times are in nanoseconds.
type entry struct {
	id              ID
	line            *line
	key             uint64
	next            *entry // of the same key
	event, progress journal.Place

	accepted, redriven, began int64
	due                       int64 // or, in the history, when it ended
	attempts                  int32
	state                     State
	misses                    uint8
	// writing means that a record of progress is not yet stored, and closing that it is the last.
	writing, closing bool
}

// now never gives the same time twice, so that times also order entries.
func (q *Queue) now() int64 {
	q.clock = max(q.clock+1, time.Now().UnixNano())
	return q.clock
}

// encode returns bytes that last until its next call.
func (q *Queue) encode(r *record) []byte {
	q.scratch = r.appendTo(q.scratch[:0])
	return q.scratch
}

// A Receipt is for a submission that was taken.
type Receipt struct {
	// ID is that of the earlier invocation, for a duplicate.
	ID     ID
	q      *Queue
	stored chan struct{}
}

// Wait blocks until the event, and all that were submitted before it, are durable.
func (r Receipt) Wait(ctx context.Context) error { return r.q.journal.Await(ctx, r.stored) }

// prepare does the part of a submission that needs no queue.
func prepare(ctx context.Context, blobs bus.Blobs, s *Submission) (_ *record, err error) {
	r := &record{kind: kindEvent, Submission: *s}
	r.Identity = Derive(r.Origin.UID, r.Outlet, r.Topic, r.Salt, r.Event.Source, r.Event.ID)
	if order := cmp.Or(r.Order, r.Event.Extensions[events.PartitionKey]); order != "" {
		key := Derive(r.Origin.UID, r.Outlet, r.Topic, order)
		r.key = binary.BigEndian.Uint64(key[:])
	}
	if r.Outlet == "" {
		r.Due, _ = binding.NotBefore(&r.Event) // whoever made the event has checked it
	}
	if len(r.Event.Data) > maxInline {
		r.Blob, err = blobs.Put(ctx, "", r.Event.Data)
		r.Event.Data = nil
	}
	return r, err
}

// Submit takes an event, and blocks for as long as there is no room for it.
func (q *Queue) Submit(ctx context.Context, s *Submission) (Receipt, error) {
	if q.Trace != nil {
		q.Trace(&s.Invocation)
	}
	var r *record
	for wait := 5 * time.Millisecond; ; wait = min(2*wait, 200*time.Millisecond) {
		var err error
		if r == nil && len(s.Event.Data) > maxInline { // so as not to store a blob that must then wait
			err = q.roomFor(s.Origin, s.Function, int64(len(s.Event.Data)))
		}
		if r == nil && err == nil {
			if r, err = prepare(ctx, q.blobs, s); err != nil {
				r = nil
			}
		}
		if err == nil {
			var receipt Receipt
			if receipt, err = q.offer(ctx, r); err == nil {
				return receipt, nil
			}
			if r.Blob.Name != "" {
				r = nil
			}
		}
		if !errors.Is(err, ErrQueueFull) && !errors.Is(err, bus.ErrFull) {
			return Receipt{}, err
		} else if q.noteFull(s.Origin, err); !bus.Pause(ctx, wait) {
			return Receipt{}, ctx.Err()
		}
	}
}

// plenty is how many of an origin's events it is worth having ready to start.
const plenty = 20_000

// AwaitNeed blocks while an origin has plenty of events ready. It is for one that keeps the rest safe by itself, at no cost in memory.
func (q *Queue) AwaitNeed(ctx context.Context, origin Origin, function string) {
	for most := plenty; ctx.Err() == nil; most = plenty * 9 / 10 {
		q.mu.Lock()
		l := q.lines[lineKey{origin: origin, function: function}]
		full := l != nil && l.fresh.len() >= most
		if q.mu.Unlock(); !full {
			return
		}
		bus.Pause(ctx, 50*time.Millisecond)
	}
}

// AwaitRoom blocks until a small event would be taken.
func (q *Queue) AwaitRoom(ctx context.Context, origin Origin, function string) error {
	for ctx.Err() == nil {
		err := q.roomFor(origin, function, 0)
		if err == nil {
			break
		}
		q.noteFull(origin, err)
		bus.Pause(ctx, 50*time.Millisecond)
	}
	return ctx.Err()
}

func (q *Queue) noteFull(origin Origin, why error) {
	q.complaints.Do(func() {
		q.Log.Warn("a trigger has stopped reading until there is room", "trigger", origin.Namespace+"/"+origin.Name, "error", why)
	})
}

// offer takes an event if there is room.
func (q *Queue) offer(ctx context.Context, r *record) (Receipt, error) {
	if q.journal.Busy() && !q.bus.DiskFull() {
		if err := q.journal.Sync(ctx); err != nil {
			return Receipt{}, err
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forgetSeen(time.Now())
	receipt := Receipt{q: q, stored: make(chan struct{})}
	if accepted, duplicate := q.seen.find(r.Identity); duplicate {
		q.free(r.Blob)
		q.advance(r.Mark, r.Position)
		q.journal.Append(nil, func(journal.Place) { close(receipt.stored) })
		receipt.ID = idOf(r.Identity, accepted)
		return receipt, nil
	}
	if err := q.room(r.Origin, r.Function, int64(len(r.Event.Data))+r.Blob.Size); err != nil {
		q.free(r.Blob)
		return receipt, err
	}
	q.add(r, receipt.stored)
	q.seen.add(r.Identity, nanos(r.Accepted))
	receipt.ID = r.ID
	return receipt, nil
}

func idOf(identity ID, accepted int64) ID {
	return Derive(string(identity[:]), strconv.FormatInt(accepted, 10))
}

// add stores an event whatever the bounds say. stored may be nil.
func (q *Queue) add(r *record, stored chan struct{}) {
	now := q.now()
	r.Accepted, r.ID = timeOf(now), idOf(r.Identity, now)
	encoded := q.encode(r)
	e := q.enter(r, journal.Place{Size: uint32(len(encoded))})
	q.moveMark(r.Mark, r.Position)
	q.journal.Append(encoded, func(at journal.Place) {
		q.mu.Lock()
		defer q.mu.Unlock()
		e.event = at
		if q.enqueue(e); stored != nil {
			close(stored)
		}
	})
}

// enter counts an invocation in, by its event's record.
func (q *Queue) enter(r *record, at journal.Place) *entry {
	e := &entry{id: r.ID, line: q.line(r), key: r.key, event: at, accepted: nanos(r.Accepted), due: nanos(r.Due)}
	if q.entries[e.id] = e; r.Blob.Name != "" {
		q.blobOf[e.id] = r.Blob
	}
	e.line.counts[Queued]++
	q.live += int64(at.Size)
	q.charge(e, 1)
	return e
}

// charge adds an entry to what its origin uses, or with -1 takes it off.
func (q *Queue) charge(e *entry, sign int) {
	origin := e.line.origin
	share := cmp.Or(q.shares[origin], new(usage))
	for _, u := range [...]*usage{share, &q.used} {
		u.count += sign
		u.bytes += int64(sign) * (int64(e.event.Size) + int64(e.progress.Size) + q.blobOf[e.id].Size)
	}
	if q.shares[origin] = share; share.count == 0 {
		delete(q.shares, origin)
	}
}

// roomFor reports why an event of that size would be refused now.
func (q *Queue) roomFor(origin Origin, function string, size int64) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.room(origin, function, size)
}

// room keeps the last quarter for origins that use little, so that others' backlogs cannot shut them out.
func (q *Queue) room(origin Origin, function string, size int64) error {
	if l := q.lanes[Lane{Namespace: origin.Namespace, Function: function}]; l != nil && l.pending() >= q.PerFunction {
		return ErrQueueFull
	}
	most, share := usage{4 * q.PerFunction, q.MaxBytes}, cmp.Or(q.shares[origin], new(usage))
	if share.count > most.count/256 || share.bytes > most.bytes/256 {
		most = usage{most.count * 3 / 4, most.bytes * 3 / 4}
	}
	switch {
	case q.used.count >= most.count:
		return errTooMany
	case q.bus.DiskFull(), q.used.count > 0 && q.used.bytes+int64(q.seen.len())*seenSize+size > most.bytes:
		return bus.ErrFull
	}
	return nil
}

var errTooMany error = tooMany{}

type tooMany struct{}

func (tooMany) Is(target error) bool { return target == ErrQueueFull }
func (tooMany) Error() string {
	return `too many events and dead letters are stored (four times --max-backlog); see "kaon fn dlq list"`
}

// seenSize is about the size of a record of kindSeen.
const seenSize = 32

func (q *Queue) forgetSeen(now time.Time) { q.seen.forgetBefore(now.Add(-q.Window).UnixNano()) }

// Sync blocks until every change made so far is durable.
func (q *Queue) Sync(ctx context.Context) error { return q.journal.Sync(ctx) }
