package bus

import (
	"sync"
	"time"
)

// workers runs each job in a goroutine of its own, but reuses goroutines that
// have just finished one, whose stacks have already grown.
type workers[Job any] struct {
	do      func(Job)
	idle    chan Job
	running sync.WaitGroup

	mu      sync.Mutex
	stopped bool
}

// start never blocks. Once stop has been called, it drops the job.
func (w *workers[Job]) start(job Job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	select {
	case w.idle <- job:
	default:
		w.running.Go(func() { w.work(job) })
	}
}

func (w *workers[Job]) work(job Job) {
	retire := time.NewTimer(time.Second)
	defer retire.Stop()
	for {
		w.do(job)
		open := false
		select {
		case job, open = <-w.idle:
		case <-retire.C:
		}
		if !open {
			return
		}
	}
}

// stop returns once every job is done.
func (w *workers[Job]) stop() {
	w.mu.Lock()
	w.stopped = true
	close(w.idle)
	w.mu.Unlock()
	w.running.Wait()
}
