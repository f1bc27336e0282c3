package process

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

// lookEvery is how often memory is counted. A process can go over its limit by what it fills in that time.
const lookEvery = 20 * time.Millisecond

// A meter holds processes to their memory limits, by what /proc says. Unlike a cgroup, that takes no privilege.
type meter struct {
	mu sync.Mutex
	// limits are by the process that leads a session. Its goroutine runs only while there are any.
	limits  map[int]*limit
	running bool
}

type limit struct {
	bytes    int64
	exceeded atomic.Bool
}

func (l *limit) wasExceeded() bool { return l != nil && l.exceeded.Load() }

// explain returns why a process ended. l may be nil.
func (l *limit) explain(exit error) error {
	if !l.wasExceeded() {
		return exit
	}
	return fmt.Errorf("it ran out of memory, of which it may have %s", humanize.IBytes(uint64(l.bytes)))
}

// hold kills a process, with all that it has started, once they take more than that together. It returns nil for no limit.
func (m *meter) hold(leader int, bytes int64) *limit {
	if bytes <= 0 {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.running {
		m.limits, m.running = map[int]*limit{}, true
		go m.run()
	}
	m.limits[leader] = &limit{bytes: bytes}
	return m.limits[leader]
}

func (m *meter) release(leader int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.limits, leader)
}

func (m *meter) run() {
	var all processes
	for ; ; time.Sleep(lookEvery) {
		m.mu.Lock()
		limits := maps.Clone(m.limits)
		m.running = len(limits) > 0
		m.mu.Unlock()
		if len(limits) == 0 {
			return
		}
		members := map[int][]int{}
		for pid := range all.refresh() {
			if leader := all.leaderOf(pid, limits); leader != 0 {
				members[leader] = append(members[leader], pid)
			}
		}
		for leader, pids := range members {
			if l := limits[leader]; taken(pids) > l.bytes {
				l.exceeded.Store(true)
				for _, pid := range pids {
					_ = syscall.Kill(pid, syscall.SIGKILL) // fails only if it has just exited
				}
			}
		}
	}
}

// taken leaves out the pages of files, which the kernel can take back.
func taken(pids []int) (bytes int64) {
	for _, pid := range pids {
		var size, resident, shared int64
		text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/statm") // one that has gone takes none
		_, _ = fmt.Sscan(string(text), &size, &resident, &shared)
		bytes += (resident - shared) * int64(os.Getpagesize())
	}
	return bytes
}

// processes has each one's parent and session as they were when it was first seen.
type processes struct {
	origins map[int]origin
	newest  string
}

type origin struct{ parent, session int }

// refresh lists them again if any has been started.
func (p *processes) refresh() map[int]origin {
	load, _ := os.ReadFile("/proc/loadavg") // with no /proc, no limit holds
	newest := string(load[bytes.LastIndexByte(load, ' ')+1:])
	if newest == p.newest {
		return p.origins
	}
	entries, _ := os.ReadDir("/proc")
	origins := make(map[int]origin, len(entries))
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		o, known := p.origins[pid]
		if err == nil && !known {
			var state, group string
			text, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
			_, err = fmt.Sscan(string(text[bytes.LastIndexByte(text, ')')+1:]), &state, &o.parent, &group, &o.session)
		}
		if err == nil {
			origins[pid] = o
		}
	}
	p.origins, p.newest = origins, newest
	return origins
}

// leaderOf returns the limited process that another descends from or shares a session with, or 0.
func (p *processes) leaderOf(pid int, limits map[int]*limit) int {
	for range 64 {
		o, known := p.origins[pid]
		if limits[pid] != nil {
			return pid
		} else if limits[o.session] != nil {
			return o.session
		} else if pid = o.parent; !known {
			break
		}
	}
	return 0
}
