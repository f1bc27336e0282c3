package process

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/kaon-faas/kaon/bus"
	"github.com/kaon-faas/kaon/executor"
)

// takePort finds a free loopback port for a runtime that cannot inherit a socket. No
// other instance gets it meanwhile, so a call can never reach another function's.
func (b *Backend) takePort() (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return 0, err
		}
		defer listener.Close()
		if port := listener.Addr().(*net.TCPAddr).Port; !b.ports[port] {
			b.ports[port] = true
			return port, nil
		}
	}
}

func (b *Backend) freePort(port int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.ports, port)
}

func (in *instance) Addr() (network, address string) {
	if in.port != 0 {
		return "tcp", "127.0.0.1:" + strconv.Itoa(in.port)
	}
	return "unix", in.socket
}

// awaitListening returns once the runtime answers, or has exited.
func (in *instance) awaitListening(ctx context.Context) error {
	for wait := time.Millisecond; ; wait = min(2*wait, 25*time.Millisecond) {
		err := executor.Ping(ctx, in)
		select {
		case <-in.done:
			return cmp.Or(err, executor.ErrUnreachable)
		default:
		}
		if in.port == 0 || !errors.Is(err, executor.ErrUnreachable) {
			return err
		} else if !bus.Pause(ctx, wait) {
			return errors.New("the runtime did not begin to listen on 127.0.0.1:$RUNTIME_PORT in time")
		}
	}
}
