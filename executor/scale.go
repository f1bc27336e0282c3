package executor

import "time"

const (
	// maxStarting bounds the instances of one function that start at once.
	maxStarting = 16
	// minStartCost is also the guess before any start has been timed.
	minStartCost = 50 * time.Millisecond
	// A backlog that lasts is not a burst, and repays a start many times over.
	sustainedAfter   = time.Second
	sustainedDivisor = 5
)

// load is what has been measured of a function, and the scaling policy that
// follows from it. It does no I/O and reads no clock.
type load struct {
	service   time.Duration // moving mean of a call's duration
	startCost time.Duration // moving mean of starting and specializing an instance
	// progress is when a call last finished, or the function last became busy.
	progress     time.Time
	backlogSince time.Time

	// quiet is a low mean duration, measured with quietLive instances.
	quiet     time.Duration
	quietLive int
}

// demand is a function's calls and instances at one moment.
type demand struct {
	waiting, running int
	live, starting   int
	slots            int
	once             bool
}

func blend(mean, sample time.Duration, weight time.Duration) time.Duration {
	if mean == 0 {
		return sample
	}
	return mean + (sample-mean)/weight
}

func (l *load) started(took time.Duration) { l.startCost = blend(l.startCost, took, 4) }

func (l *load) finished(now time.Time, took time.Duration, live int) {
	l.progress, l.service, live = now, blend(l.service, took, 16), max(live, 1)
	// Competing for the processors makes calls slower in proportion to the
	// instances at most. Slower than that, and the function itself has changed.
	explained := 4 * l.quiet * time.Duration(max(live, l.quietLive)) / time.Duration(max(l.quietLive, 1))
	if l.service < l.quiet || l.service > explained {
		l.quiet, l.quietLive = l.service, live
	}
}

// toAdd returns how many instances to start now: enough that the last waiting
// call waits no longer than a start would take.
func (l *load) toAdd(now time.Time, d demand) int {
	if d.waiting <= 0 {
		return 0
	}
	oneEach := ceilDiv(d.waiting, d.slots)
	if d.once {
		return min(oneEach, maxStarting) - d.starting
	}
	if d.live == 0 {
		return 1 - d.starting
	}

	cost := max(l.startCost, minStartCost)
	service := l.service
	if service < cost {
		// When the processors are the bottleneck, each new instance makes every
		// call slower, which would then argue for yet more instances.
		service = min(service, 2*l.quiet)
	}
	if d.running > 0 { // calls that have not finished yet say that they take at least this long
		service = max(service, now.Sub(l.progress))
	}
	add := oneEach
	if service < cost {
		if now.Sub(l.backlogSince) > sustainedAfter {
			cost /= sustainedDivisor
		}
		add = min(oneEach, ceilDiv(d.waiting*int(service), d.slots*int(cost))-d.live)
	}
	// At most doubling lets each step be judged by what the one before achieved.
	return min(add, d.live, maxStarting) - d.starting
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
