//go:build linux

package e2e

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kaon-faas/kaon/router/controller/client"
)

// A stall holds back the next log lines that are written through it, as a busy disk would.
type stall struct {
	io.Writer
	next *atomic.Int64
}

func (s stall) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte("PUB kaon._log.of.")) {
		time.Sleep(time.Duration(s.next.Swap(0)))
	}
	return s.Writer.Write(data)
}

// stallingBus returns the URL of a bus that is reached through a stall.
func stallingBus(t *testing.T, next *atomic.Int64) string {
	bus, listener := startNATS(t, t.TempDir(), -1).Addr().String(), must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	pass := func(to io.Writer, from, other net.Conn) {
		_, _ = io.Copy(to, from)
		_ = other.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far := must(net.Dial("tcp", bus))
			go pass(stall{far, next}, near, far)
			go pass(near, far, near)
		}
	}()
	return "nats://" + listener.Addr().String()
}

func TestASearchWaitsForLinesOnASlowBus(t *testing.T) {
	onlyLocal(t)
	t.Parallel()
	var next atomic.Int64
	k := &kaon{t: t, variables: environment("KAON_TOKEN=" + token), http: newClient()}
	k.startMain("--data-dir", t.TempDir(), "--nats-url", stallingBus(t, &next))
	k.front = k.main
	k.deploy("say", write(t, "f.py", "def main():\n    print(('x' * 1000 + '\\n') * 300, end='')\n    return 'ok'\n")) // two messages

	next.Store(int64(1500 * time.Millisecond))
	k.get("/say").is(t, 200)
	equal(t, "lines", len(k.logs(client.LogQuery{Function: "say", Limit: 1000})), 300)
	equal(t, "the stall that was not used", next.Load(), 0)
}
