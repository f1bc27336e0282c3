package bus

import (
	"encoding/binary"
	"iter"
	"runtime"
	"sync"
)

const (
	// fullParcel is the size from which a parcel takes no more.
	fullParcel = 32 << 10
	// crowd is how many links a node must have for there to be any point in waiting for company.
	crowd = 8
)

// An outbox puts the items that are ready together, and are for one subject, into one message.
// It never waits for time to pass, so batches grow with the load and cost nothing without it.
type outbox struct {
	publish func(*parcel)

	// publishing keeps parcels in their order.
	publishing sync.Mutex
	taken      []*parcel

	mu      sync.Mutex
	parcels []*parcel
	last    map[string]*parcel // by subject
	due     bool
}

// A parcel is items for one subject, each after its length.
type parcel struct {
	subject string
	data    []byte
	// links are those whose items it has.
	links []*link
}

var parcels = sync.Pool{New: func() any { return new(parcel) }}

// add has fill append an item, which is published before add returns unless there is a crowd.
func (o *outbox) add(subject string, l *link, fill func([]byte) []byte) {
	o.mu.Lock()
	p := o.last[subject]
	if p == nil || len(p.data) >= fullParcel {
		p = parcels.Get().(*parcel)
		p.subject, o.last[subject], o.parcels = subject, p, append(o.parcels, p)
	}
	p.data, p.links = appendSized(p.data, fill), append(p.links, l)
	alone, first := l.node.count.Load() < crowd, !o.due
	o.due = true
	o.mu.Unlock()
	if alone {
		o.flush()
	} else if first {
		go func() {
			runtime.Gosched() // which lets every goroutine that is ready to run add its own
			o.flush()
		}()
	}
}

func (o *outbox) flush() {
	o.publishing.Lock()
	defer o.publishing.Unlock()
	o.mu.Lock()
	o.taken, o.parcels, o.due = o.parcels, o.taken[:0], false
	clear(o.last)
	o.mu.Unlock()
	for _, p := range o.taken {
		o.publish(p)
		clear(p.links)
		p.data, p.links = p.data[:0], p.links[:0]
		parcels.Put(p)
	}
	clear(o.taken)
}

func appendSized(b []byte, fill func([]byte) []byte) []byte {
	start := len(b) + 4
	b = fill(append(b, 0, 0, 0, 0))
	binary.BigEndian.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}

// cutSized is the inverse of appendSized. It gives nothing for what is malformed.
func cutSized(b []byte) (item, rest []byte) {
	if len(b) < 4 || uint64(len(b)-4) < uint64(binary.BigEndian.Uint32(b)) {
		return nil, nil
	}
	end := 4 + int(binary.BigEndian.Uint32(b))
	return b[4:end:end], b[end:]
}

func items(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for item, rest := cutSized(data); item != nil && yield(item); {
			item, rest = cutSized(rest)
		}
	}
}
