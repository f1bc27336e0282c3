package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A server is busy from when two collections are within busyWithin of each other, until none comes for calmAfter.
	busyWithin, calmAfter = time.Second, 5 * time.Second
	// busyRoom is the least garbage that a busy server lets pile up. It is more if a collection has more than that to scan.
	busyRoom = 48 << 20
	// stackWeight is how much more a byte of stack counts for, since it is the slower to scan.
	stackWeight = 4
)

// paceCollector sets GOGC after each collection, unless the operator has. Go's own pace suits neither end:
// under load a small heap would be collected a hundred times a second, and a backlog's would double.
// What the load left behind is given back once it has passed.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	sizes := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	var last time.Time
	for percent, busy := 100, false; ; last = time.Now() {
		collected := make(chan struct{})
		runtime.AddCleanup(new([64]byte), func(c chan struct{}) { close(c) }, collected)
		var calm <-chan time.Time
		if busy {
			calm = time.After(calmAfter)
		}
		select {
		case <-collected:
			busy = busy || time.Since(last) < busyWithin
		case <-calm:
			busy = false
			debug.FreeOSMemory()
		case <-ctx.Done():
			return
		}
		wanted := 50
		if metrics.Read(sizes); busy {
			live, scanned, stacks := sizes[0].Value.Uint64(), sizes[1].Value.Uint64(), sizes[2].Value.Uint64()
			wanted = max(20, int(100*max(busyRoom, scanned+stackWeight*stacks)/max(live, 4<<20)))
		}
		if 4*wanted < 3*percent || 3*wanted > 4*percent || wanted <= 50 && wanted/10 != percent/10 { // since setting it stops the world
			percent = wanted
			debug.SetGCPercent(percent)
		}
	}
}
