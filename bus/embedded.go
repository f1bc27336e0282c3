package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/kaon-faas/kaon/bus/door"
)

const embeddedName = "kaon"

// embedded is the NATS server inside this process.
type embedded struct {
	server *server.Server
	// own is the one token that the server takes. All other clients come through the door.
	own string

	addr      net.Addr
	closeDoor func()
}

func startEmbedded(cfg Config, log *slog.Logger) (_ *embedded, err error) {
	e := &embedded{own: rand.Text(), closeDoor: func() {}}
	options := &server.Options{
		ServerName:             embeddedName,
		DontListen:             true,
		NoSigs:                 true,
		Authorization:          e.own,
		AuthTimeout:            15,
		MaxPending:             2 * maxQueuedBytes,
		JetStream:              true,
		DisableJetStreamBanner: true,
		StoreDir:               cfg.Dir,
		JetStreamMaxStore:      cfg.MaxStorage,
		// Room for the call queues of an ending term and the next, which reserve their bounds.
		JetStreamMaxMemory: 4 * maxQueuedBytes,
		SyncAlways:         cfg.SyncInterval == 0,
		SyncInterval:       cfg.SyncInterval,
	}
	if err := cfg.Cluster.configure(options, cfg.Token, cfg.TLS); err != nil {
		return nil, err
	}
	if e.server, err = server.NewServer(options); err != nil {
		return nil, fmt.Errorf("configure the bus: %w", err)
	}
	logger := &serverLog{log: log}
	e.server.SetLogger(logger, false, false)
	e.server.Start()
	for !e.server.ReadyForConnections(25 * time.Millisecond) {
		if fatal := logger.fatal.Load(); fatal != nil {
			e.stop()
			return nil, fmt.Errorf("start the bus: %s", *fatal)
		}
	}
	logger.started.Store(true)

	listener, err := net.Listen("tcp", cfg.Addr)
	if err != nil {
		e.stop()
		return nil, fmt.Errorf("start the bus: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { door.Serve(ctx, listener, cfg.Door, e.server.InProcessConn, e.own) })
	e.addr, e.closeDoor = listener.Addr(), func() { cancel(); serving.Wait() }
	return e, nil
}

func splitAddr(addr string) (host string, port int, _ error) {
	host, text, err := net.SplitHostPort(addr)
	if err == nil {
		port, err = strconv.Atoi(text)
	}
	if err != nil {
		return "", 0, fmt.Errorf("the bus's address must be HOST:PORT, not %q", addr)
	}
	return host, cmp.Or(port, server.RANDOM_PORT), nil
}

func (e *embedded) clientOptions() []nats.Option {
	return []nats.Option{nats.InProcessServer(e.server), nats.Token(e.own)}
}

func (e *embedded) stop() {
	if e.server.JetStreamIsClustered() {
		e.server.LameDuckShutdown() // which first hands over the streams that it leads
	}
	e.server.Shutdown()
	e.server.WaitForShutdown()
	e.closeDoor()
}

// serverLog passes the server's warnings on. It keeps a fatal error during
// start-up for startEmbedded to return, where the server's own logger would exit.
type serverLog struct {
	log     *slog.Logger
	started atomic.Bool
	fatal   atomic.Pointer[string]
}

func (l *serverLog) Fatalf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	l.fatal.CompareAndSwap(nil, &text)
	if l.started.Load() {
		l.log.Error("the bus failed", "error", text)
	}
}

func (l *serverLog) Errorf(format string, v ...any) { l.Warnf(format, v...) }

func (l *serverLog) Warnf(format string, v ...any) {
	level := slog.LevelWarn
	if text := fmt.Sprintf(format, v...); strings.Contains(text, "connect to route") || strings.HasPrefix(text, "Waiting for routing") || strings.HasSuffix(text, "with a meta leader") { // which it says every second while a peer restarts
		level = slog.LevelDebug
	}
	l.log.Log(context.Background(), level, "the bus reported a problem", "error", fmt.Sprintf(format, v...))
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}
