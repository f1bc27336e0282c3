package bus

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// ackDelay keeps an acknowledgement from competing with its own call, and lets many share a write.
const ackDelay = 2 * time.Millisecond

// occupancy counts the calls that wait, against the queue's bounds.
type occupancy struct {
	most  int // for one function
	conn  *nats.Conn
	total *atomic.Int64

	mu    sync.Mutex
	calls map[string]int // by subject
	bytes int
	acks  []string
}

// A place is one message in the stream, which goes once all of its calls have left.
type place struct {
	*occupancy
	subject, ack string
	left, weight int
}

// enter reports whether there is room for a call. The last quarter of the bytes
// is for functions with few calls waiting, so that others' backlogs cannot shut them out.
func (p *place) enter(weight int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.weight, p.bytes = p.weight+weight, p.bytes+weight // even one that is refused stays as long as its message
	calls := p.calls[p.subject]
	if calls >= p.most || p.bytes > maxQueuedBytes || p.bytes > maxQueuedBytes*3/4 && calls >= 16 {
		return false
	}
	p.calls[p.subject] = calls + 1
	p.total.Add(1)
	return true
}

func (p *place) leave(entered bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if entered {
		p.total.Add(-1)
		if p.calls[p.subject]--; p.calls[p.subject] == 0 {
			delete(p.calls, p.subject)
		}
	}
	if p.left--; p.left > 0 {
		return
	}
	p.bytes -= p.weight
	if p.acks = append(p.acks, p.ack); len(p.acks) == 1 {
		time.AfterFunc(ackDelay, p.acknowledge)
	}
}

func (o *occupancy) acknowledge() {
	o.mu.Lock()
	acks := o.acks
	o.acks = nil
	o.mu.Unlock()
	for _, subject := range acks {
		_ = o.conn.Publish(subject, nil) // fails only with the connection, which ends the term
	}
}
