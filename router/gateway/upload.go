package gateway

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// prefetched is how much of a body fasthttp has read before it calls the handler.
const prefetched = 8 << 10

// upload is a request's body while the bus pipes it, which it does from a
// goroutine of its own. fasthttp applies no limit to a streamed body, does not
// notice one that is cut short, and reuses its buffers after the answer.
type upload struct {
	gateway *Gateway
	conn    *conn
	length  int64 // -1 if unknown

	complete atomic.Bool
	closing  atomic.Bool
	mu       sync.Mutex // held during a read
	body     io.Reader
	read     int64
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.complete.Load() {
		return 0, io.EOF
	}
	if !u.closing.Load() {
		_ = u.conn.SetReadDeadline(time.Now().Add(u.gateway.CallerTimeout)) // a closed connection fails the read
	}
	if u.closing.Load() { // asked again, since the deadline above may have replaced close's
		return 0, io.ErrClosedPipe
	}
	n, err := u.body.Read(p)
	switch u.read += int64(n); {
	case u.read > u.gateway.MaxBodyBytes:
		return 0, u.gateway.bodyTooLarge()
	case errors.Is(err, io.EOF) && u.read >= u.length:
		u.complete.Store(true)
	case err != nil:
		return 0, u.gateway.unreadableBody(err)
	}
	return n, err
}

// close returns once nothing reads the body, or ever will again.
func (u *upload) close() {
	if u == nil || u.complete.Load() {
		return
	}
	u.closing.Store(true)
	_ = u.conn.SetReadDeadline(time.Now()) // a closed connection has ended the read already
	u.mu.Lock()
	defer u.mu.Unlock()
	u.body = nil
}
