package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// busyRoom is the least garbage that a busy server lets pile up. It is more if a collection has more than that to scan.
const busyRoom = 48 << 20

// paceCollector sets GOGC after each collection, unless the operator has. Go's own pace suits neither end:
// under load a small heap would be collected a hundred times a second, and a backlog's would double.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	collected, sizes := make(chan struct{}, 1), []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	var last time.Time
	for percent := 100; ; last = time.Now() {
		runtime.AddCleanup(new([64]byte), func(c chan struct{}) { c <- struct{}{} }, collected)
		select {
		case <-collected:
		case <-ctx.Done():
			return
		}
		metrics.Read(sizes)
		wanted := 50
		if time.Since(last) < time.Second {
			wanted = max(20, int(100*max(busyRoom, sizes[1].Value.Uint64())/max(sizes[0].Value.Uint64(), 4<<20)))
		}
		if 4*wanted < 3*percent || 3*wanted > 4*percent || wanted <= 50 && wanted/10 != percent/10 { // since setting it stops the world
			percent = wanted
			debug.SetGCPercent(percent)
		}
	}
}
