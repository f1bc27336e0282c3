package bus

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
)

// A link is one end of the conversation about one call: the answer, piped
// bodies, and the news that the other end has gone. It runs over plain NATS
// messages, called frames, and stores nothing.
type link struct {
	node *node
	id   linkID
	peer string // the subject that the other end listens on

	// ctx ends when the link does; its cause says why.
	ctx context.Context
	end context.CancelCauseFunc

	inbox    chan *frame  // nil if no numbered frame is expected
	wantBody func()       // called once, when the other end first asks for the piped body
	silence  atomic.Int32 // heartbeats since the last frame from the other end
	sent     atomic.Uint32
	received uint32 // owned by the node's subscription
	beats    int    // heartbeats that the link has lived through, owned by the node's run

	creditsOnce sync.Once
	credits     chan struct{}
}

// linkID names a call: the node that made it, and its number there.
type linkID struct {
	node   string
	number uint64
}

type frameKind byte

const (
	// These five are numbered, so that a lost one breaks the link instead of the body.
	frameAnswer  frameKind = 'A' // a whole answer
	frameHead    frameKind = 'H' // an answer whose body follows
	frameData    frameKind = 'D'
	frameEnd     frameKind = 'E' // the body is complete
	frameFailure frameKind = 'F'

	frameCredit  frameKind = 'C' // room for so many more data frames
	frameAbandon frameKind = 'X'
	framePing    frameKind = 'P'

	// A sender may be window frames ahead of the reader, which bounds the memory
	// of a piped body and lets a slow reader slow the sender.
	window    = 4
	frameSize = 64 << 10
)

func (k frameKind) numbered() bool { return k != frameCredit && k != frameAbandon && k != framePing }

type frame struct {
	kind    frameKind
	id      linkID
	serial  uint32
	payload []byte
}

const frameFixed = 1 + 4 + 8 + 1

var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

// send publishes one frame, whose payload fill appends. A failure to send ends the link.
func (l *link) send(kind frameKind, fill func([]byte) []byte) {
	var serial uint32
	if kind.numbered() {
		serial = l.sent.Add(1)
	}
	buffer := frameBuffers.Get().(*[]byte)
	defer frameBuffers.Put(buffer)
	b := append((*buffer)[:0], byte(kind))
	b = binary.BigEndian.AppendUint32(b, serial)
	b = binary.BigEndian.AppendUint64(b, l.id.number)
	b = append(append(b, byte(len(l.id.node))), l.id.node...)
	if fill != nil {
		b = fill(b)
	}
	*buffer = b

	msg := nats.Msg{Subject: l.peer, Data: b}
	if kind == framePing {
		msg.Reply = l.node.replySubject(goneToken, l.id) // the server answers here if the peer has gone
	}
	if l.node.conn.PublishMsg(&msg) != nil {
		l.end(ErrLost)
	}
}

// decodeFrame returns nil for what is not a frame.
func decodeFrame(b []byte) *frame {
	if len(b) < frameFixed || len(b) < frameFixed+int(b[13]) {
		return nil
	}
	end := frameFixed + int(b[13])
	return &frame{
		kind:    frameKind(b[0]),
		serial:  binary.BigEndian.Uint32(b[1:]),
		id:      linkID{number: binary.BigEndian.Uint64(b[5:]), node: string(b[frameFixed:end])},
		payload: b[end:],
	}
}

// receive takes a frame from the node's subscription. It never blocks.
func (l *link) receive(f *frame) {
	l.silence.Store(0)
	switch {
	case f.kind.numbered():
		if l.received++; f.serial != l.received {
			l.end(ErrLost)
			return
		}
		select {
		case l.inbox <- f:
		default: // the sender ignored the window
			l.end(ErrLost)
		}
	case f.kind == frameAbandon:
		l.end(ErrAbandoned)
	case f.kind == frameCredit && len(f.payload) == 1:
		l.addCredits(int(f.payload[0]))
		if start := l.wantBody; start != nil {
			l.wantBody = nil
			start()
		}
	}
}

// expect makes room for a head, a window of data, and an end.
func (l *link) expect() { l.inbox = make(chan *frame, window+2) }

func (l *link) creditChannel() chan struct{} {
	l.creditsOnce.Do(func() { l.credits = make(chan struct{}, window) })
	return l.credits
}

func (l *link) addCredits(n int) {
	for range n {
		select {
		case l.creditChannel() <- struct{}{}:
		default:
		}
	}
}

func (l *link) grant(n byte) {
	l.send(frameCredit, func(b []byte) []byte { return append(b, n) })
}

// next returns the next numbered frame, or the failure that the other end
// sent. Frames that arrived before the link ended are still delivered.
func (l *link) next() (f *frame, err error) {
	select {
	case f = <-l.inbox:
	case <-l.ctx.Done():
		select {
		case f = <-l.inbox:
		default:
			return f, context.Cause(l.ctx)
		}
	}
	if f.kind == frameFailure {
		failure := new(Failure)
		if err := json.Unmarshal(f.payload, failure); err != nil {
			return f, err
		}
		return f, failure
	}
	return f, nil
}

// Write pipes p to the other end, and blocks while that has no room.
func (l *link) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); {
		select {
		case <-l.creditChannel():
		case <-l.ctx.Done():
		}
		if l.ctx.Err() != nil {
			return sent, context.Cause(l.ctx)
		}
		part := p[sent:min(sent+frameSize, len(p))]
		l.send(frameData, func(b []byte) []byte { return append(b, part...) })
		sent += len(part)
	}
	return len(p), nil
}

// pipe reads the body that the other end writes.
type pipe struct {
	link    *link
	granted bool // whether the sender has its first window
	rest    []byte
	err     error
}

func (p *pipe) Read(b []byte) (int, error) {
	if !p.granted {
		p.granted = true
		p.link.grant(window)
	}
	for len(p.rest) == 0 {
		if p.err != nil {
			return 0, p.err
		}
		f, err := p.link.next()
		switch {
		case err != nil:
			p.err = err
		case f.kind == frameEnd:
			p.err = io.EOF
		case f.kind == frameData:
			p.rest = f.payload
			p.link.grant(1)
		default:
			p.err = errors.New("unexpected frame in a body")
		}
	}
	n := copy(b, p.rest)
	p.rest = p.rest[n:]
	return n, nil
}
