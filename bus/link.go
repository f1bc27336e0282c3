package bus

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"sync/atomic"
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

	inbox    chan content // nil if no numbered frame is expected
	wantBody func()       // called once, when the other end first asks for the piped body
	silence  atomic.Int32 // heartbeats since the last frame from the other end
	// parcel is the number of the first call in the message that carried this one.
	parcel   atomic.Uint64
	sent     uint32 // under the outbox's lock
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
	content
	id     linkID
	serial uint32
}

type content struct {
	kind    frameKind
	payload []byte
}

const frameFixed = 1 + 4 + 8 + 1

// send publishes one frame, whose payload fill appends. A failure to send ends the link.
func (l *link) send(kind frameKind, fill func([]byte) []byte) {
	l.node.frames.add(l.peer, l, func(b []byte) []byte {
		var serial uint32
		if kind.numbered() {
			l.sent++
			serial = l.sent
		}
		if b = l.appendHead(b, kind, serial); fill != nil {
			b = fill(b)
		}
		return b
	})
}

func (l *link) appendHead(b []byte, kind frameKind, serial uint32) []byte {
	b = binary.BigEndian.AppendUint32(append(b, byte(kind)), serial)
	b = binary.BigEndian.AppendUint64(b, l.id.number)
	return append(append(b, byte(len(l.id.node))), l.id.node...)
}

// ping has a message of its own, to which the server answers if the peer has gone.
func (l *link) ping() {
	data := appendSized(nil, func(b []byte) []byte { return l.appendHead(b, framePing, 0) })
	if l.node.conn.PublishRequest(l.peer, l.node.replySubject(goneToken, l.id), data) != nil {
		l.end(ErrLost)
	}
}

func decodeFrame(b []byte) (f frame, ok bool) {
	if len(b) < frameFixed || len(b) < frameFixed+int(b[13]) {
		return f, false
	}
	end := frameFixed + int(b[13])
	return frame{
		content: content{frameKind(b[0]), b[end:]},
		serial:  binary.BigEndian.Uint32(b[1:]),
		id:      linkID{number: binary.BigEndian.Uint64(b[5:]), node: string(b[frameFixed:end])},
	}, true
}

// receive takes a frame from the node's subscription. It never blocks.
func (l *link) receive(f frame) {
	l.silence.Store(0)
	switch {
	case f.kind.numbered():
		if l.received++; f.serial != l.received {
			l.end(ErrLost)
			return
		}
		select {
		case l.inbox <- f.content:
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
func (l *link) expect() { l.inbox = make(chan content, window+2) }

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
func (l *link) next() (f content, err error) {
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
