package bus

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// diskReserve is left free for what must be written to get room back: acknowledgements, purges and deletions.
const diskReserve = 32 << 20

// disk is what is known of the embedded server's file system.
type disk struct {
	dir string
	// broken is set from when a write fails until the server is replaced, and failed is told once.
	broken atomic.Bool
	failed chan struct{}

	measured atomic.Int64
	low      atomic.Bool
}

// notice looks for a failed write in a line of the server's log, which is the only place that tells of one.
// It reports whether the line is about a failure that is known already.
func (d *disk) notice(text string) (known bool) {
	if !strings.Contains(text, "ritical write error") && !strings.Contains(text, unix.ENOSPC.Error()) {
		return false
	} else if d.broken.Swap(true) {
		return true
	}
	d.failed <- struct{}{}
	return false
}

func (d *disk) isLow() bool {
	if now := time.Now().UnixMilli() / 100; d.measured.Swap(now) != now {
		var fs unix.Statfs_t
		d.low.Store(unix.Statfs(d.dir, &fs) == nil && fs.Bavail*uint64(fs.Bsize) < diskReserve)
	}
	return d.low.Load()
}

// DiskFull reports whether the embedded server's disk has no room for new events, however little of it is Kaon's.
func (b *Bus) DiskFull() bool {
	return b.embedded != nil && (b.embedded.disk.broken.Load() || b.embedded.disk.isLow())
}

// mend replaces the server once there is room again. After one failed write, a stream
// drops all later ones without a word for as long as its server runs.
func (e *embedded) mend(ctx context.Context) {
	var last time.Time
	for {
		select {
		case <-e.disk.failed:
		case <-ctx.Done():
			return
		}
		e.log.Error("the bus could not write to its disk; new events are refused until there is room")
		// A disk that fails for another reason must not keep the bus restarting.
		for time.Since(last) < 10*time.Second || e.disk.isLow() {
			if !Pause(ctx, 100*time.Millisecond) {
				return
			}
		}
		e.log.Info("restarting the bus, to write to its disk again")
		e.stopServer()
		last = time.Now()
		e.disk.broken.Store(false)
		for err := e.startServer(); err != nil; err = e.startServer() {
			if e.log.Error("could not restart the bus; trying again", "error", err); !Pause(ctx, 5*time.Second) {
				return
			}
		}
	}
}
