package logging

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/kaon-faas/kaon/storage/resource"
)

// A Call is one that an instance is given.
type Call struct {
	Cause
	began, ended time.Time
}

// An Output is what one instance writes, and the calls that it may be writing about. The methods of a nil one do nothing.
type Output struct {
	collector *Collector
	instance  string

	// mu guards what follows. It is taken before the collector's lock, or else only tried.
	mu       sync.Mutex
	function resource.Key // empty while the instance is warm
	lane     *lane        // under the collector's lock too
	running  []*Call

	// A process has pipes. A pod's lines come late, so its latest calls are kept, from forgotten on.
	pipes           []*pipe
	isPod           bool
	past            []*Call
	forgotten, used time.Time
	// loaded is when a pod wrote LoadMark, if it did, and marked has the streams on which that has come.
	loaded time.Time
	marked map[string]bool
}

const mostPastCalls = 256

// Begin says that the instance is about to be sent a call.
func (o *Output) Begin(call *Call) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if call.began = time.Now(); call.began.Sub(o.used) > time.Millisecond && len(o.running) == 0 {
		o.drain() // what it wrote as it loaded, or by itself
	}
	o.running, o.used = append(o.running, call), call.began
}

// End says that the call is over.
func (o *Output) End(call *Call) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.running) <= 2 { // else the lines that are still in the pipes will not be taken for any call's
		o.drain()
	}
	call.ended = time.Now()
	o.running, o.used = slices.DeleteFunc(o.running, func(other *Call) bool { return other == call }), call.ended
	if !o.isPod {
		return
	} else if o.past = append(o.past, call); len(o.past) > mostPastCalls {
		o.forgotten, o.past[0], o.past = o.past[0].ended, nil, o.past[1:]
	}
}

// causeAmong picks the only call, or else the one whose ID the line has in it.
func causeAmong(calls []*Call, text []byte) Cause {
	if len(calls) == 1 {
		return calls[0].Cause
	}
	const shortestID = 8 // a shorter one could be there by chance
	for _, call := range calls {
		for _, id := range [...]string{call.Event, call.Invocation, call.Request} {
			if len(id) >= shortestID && bytes.Contains(text[:min(len(text), 1<<10)], []byte(id)) {
				return call.Cause
			}
		}
	}
	return Cause{}
}

// line makes a line of what the instance wrote, if its function has the allowance. The caller holds mu.
func (o *Output) line(at time.Time, stream string, text []byte, cause Cause) (line Line, allowed bool) {
	c := o.collector
	c.mu.Lock()
	a := c.accountOf(o.function)
	if allowed = stream == Remark || a.allow(at, min(len(text), c.MaxLine)); allowed {
		if o.lane == nil {
			o.lane = a.takeLane(at)
		}
		line.Time = at
		o.lane.place(&line)
	}
	c.mu.Unlock()
	if !allowed {
		o.drop(1)
		return line, false
	}
	line.Function, line.Instance, line.Stream, line.Message = o.function, o.instance, stream, asText(text, c.MaxLine)
	line.Level, line.Cause = levelOf(line.Message), Cause{ID(cause.Event), ID(cause.Invocation), ID(cause.Request), cause.Trace}
	c.Kept.Add(1)
	return line, true
}

func (o *Output) drop(lines int) {
	o.collector.mu.Lock()
	defer o.collector.mu.Unlock()
	o.collector.accountOf(o.function).dropped += lines
}

// leaveLane is called under both locks.
func (o *Output) leaveLane() {
	if o.lane != nil {
		o.lane.taken, o.lane = false, nil
	}
}
