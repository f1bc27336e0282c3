package gateway

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// listener wraps each connection, and knows them all so that a stop can cut them off.
type listener struct {
	net.Listener
	timeout time.Duration

	mu    sync.Mutex
	conns map[*conn]struct{}
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	for errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) { // fasthttp would give up for good
		time.Sleep(50 * time.Millisecond)
		accepted, err = l.Listener.Accept()
	}
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: accepted, listener: l, remoteIP: accepted.RemoteAddr().(*net.TCPAddr).IP.String()}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[c] = struct{}{}
	return c, nil
}

func (l *listener) closeAll() {
	_ = l.Close() // usually closed already
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		c.reset()
	}
}

// conn is a caller's TCP connection.
type conn struct {
	net.Conn
	listener *listener
	remoteIP string
	// linger is set when the caller may still be sending.
	linger atomic.Bool
}

// Write times each write rather than the whole answer, which may rightly take hours.
func (c *conn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.listener.timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// Close first reads away what the caller is still sending, for a while. Closing
// over unread bytes resets the connection, which can destroy the answer on its way.
func (c *conn) Close() error {
	if c.linger.Swap(false) && c.Conn.(*net.TCPConn).CloseWrite() == nil {
		buffer := make([]byte, 32<<10)
		for end := time.Now().Add(5 * time.Second); time.Now().Before(end); {
			_ = c.SetReadDeadline(time.Now().Add(time.Second)) // a closed connection fails the read
			if _, err := c.Read(buffer); err != nil {
				break
			}
		}
	}
	c.listener.mu.Lock()
	delete(c.listener.conns, c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}

// reset closes in a way that a caller cannot take for the end of an answer.
func (c *conn) reset() {
	_ = c.Conn.(*net.TCPConn).SetLinger(0) // both fail only on a closed connection
	_ = c.Conn.Close()
}

// departed reports whether the caller has closed its end. It reads nothing.
func (c *conn) departed() bool {
	raw, err := c.Conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return true
	}
	fds := []unix.PollFd{{Events: pollHangup}}
	err = raw.Control(func(fd uintptr) {
		fds[0].Fd = int32(fd)
		_, _ = unix.Poll(fds, 0) // an interrupted poll reports nothing, and the next one will
	})
	return err != nil || fds[0].Revents != 0
}

// A watch looks now and then for a departed caller, which fasthttp does not report.
type watch struct {
	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
}

func (c *conn) watch(left func()) *watch {
	w, wait := new(watch), 20*time.Millisecond
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(wait, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.stopped {
			return
		} else if c.departed() {
			left()
			return
		}
		wait = min(wait+wait/4, 100*time.Millisecond)
		w.timer.Reset(wait)
	})
	return w
}

func (w *watch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
}
