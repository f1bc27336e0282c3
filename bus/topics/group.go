package topics

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/kaon-faas/kaon/events/binding"
)

const (
	// maxGroupBytes bounds the messages of several publishers that are written together.
	maxGroupBytes = 4 << 20
	// minAtomic is where an atomic batch, which has a set-up of its own, gets cheaper than an fsync for each message.
	minAtomic = 12
	// maxLinger bounds how long a write is put off for more publishers.
	maxLinger = 10 * time.Millisecond
)

// A group is the parcels that are written together.
type group struct {
	parcels  []*parcel
	messages []*nats.Msg
	size     int64
	full     bool

	// batch is the ID of its atomic batch, of which staged messages have been sent.
	batch  []string
	staged int
	err    error
}

// flush writes until nobody waits.
func (t *Topics) flush() {
	for expected, patience := 0, time.Duration(0); ; {
		g := new(group)
		if t.fill(g); expected > 0 {
			t.linger(g, expected, patience)
		}
		began := time.Now()
		t.write(g)

		t.mu.Lock()
		if expected, patience = 0, min(2*time.Since(began), maxLinger); len(g.parcels) >= minAtomic/2 {
			expected = len(g.parcels) + len(t.waiting)
		}
		idle := expected == 0 && len(t.waiting) == 0
		if t.writing = !idle; idle {
			t.waiting = nil
		}
		t.mu.Unlock()
		for _, p := range g.parcels {
			close(p.done)
		}
		if idle {
			return
		}
	}
}

// fill moves to a group as many of the waiting parcels as fit.
func (t *Topics) fill(g *group) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; len(t.waiting) > 0; t.waiting[0], t.waiting = nil, t.waiting[1:] {
		p := t.waiting[0]
		if g.full = len(g.parcels) > 0 && (g.size+p.size > maxGroupBytes || len(g.messages)+len(p.messages) > binding.MaxBatch); g.full {
			return
		}
		g.parcels, g.messages, g.size = append(g.parcels, p), append(g.messages, p.messages...), g.size+p.size
	}
}

// linger gives publishers who have just been answered a moment to come back. Otherwise they and those who
// already wait would stay two groups that take turns, each paying for a write. A publisher who is alone never waits.
// Meanwhile the server is sent what there is, since it takes several fsyncs to begin a batch.
func (t *Topics) linger(g *group, expected int, most time.Duration) {
	for over := time.After(most); len(g.parcels) < expected && !g.full; t.fill(g) {
		if t.atomic && expected >= minAtomic {
			t.stage(g)
		}
		select {
		case <-t.arrived:
		case <-over:
			expected = 0
		}
	}
}

func (t *Topics) write(g *group) {
	if t.atomic && (g.staged > 0 || len(g.messages) >= minAtomic || len(g.messages) > len(g.parcels)) {
		cursor := t.commit(g) - uint64(len(g.messages)) + 1
		for _, p := range g.parcels {
			p.cursor, p.err = cursor, g.err
			cursor += uint64(len(p.messages))
		}
		return
	}
	for _, p := range g.parcels {
		for i := 0; i < len(p.messages) && p.err == nil; i++ {
			var cursor uint64
			for _, name := range [...]string{batchID, batchSequence, batchCommit} { // of an earlier try
				delete(p.messages[i].Header, name)
			}
			if cursor, p.err = t.send(p.messages[i]); i == 0 {
				p.cursor = cursor
			}
		}
	}
}

const batchID, batchSequence, batchCommit = "Nats-Batch-Id", "Nats-Batch-Sequence", "Nats-Batch-Commit"

// next readies a group's next message for its batch. It gets no ID for the stream to check, since one
// duplicate would fail them all. Triggers drop duplicates instead.
func (g *group) next() *nats.Msg {
	if g.batch == nil {
		g.batch = []string{nuid.Next()}
	}
	msg := g.messages[g.staged]
	g.staged++
	msg.Header[batchID], msg.Header[batchSequence] = g.batch, []string{strconv.Itoa(g.staged)}
	delete(msg.Header, batchCommit) // of an earlier try
	return msg
}

// stage sends all of a group's messages but the last, which may be the one to commit them.
func (t *Topics) stage(g *group) {
	for g.err == nil && g.staged < len(g.messages)-1 {
		g.err = t.bus.Conn().PublishMsg(g.next())
	}
}

// commit returns the cursor of the group's last message, or sets its err.
func (t *Topics) commit(g *group) (last uint64) {
	if t.stage(g); g.err == nil {
		msg := g.next()
		msg.Header.Set(batchCommit, "1")
		last, g.err = t.send(msg)
	}
	return last
}

func (t *Topics) send(msg *nats.Msg) (uint64, error) {
	ack, err := t.bus.JetStream().PublishMsg(context.Background(), msg)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}
