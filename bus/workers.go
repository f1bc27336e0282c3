package bus

import (
	"sync"
	"time"
)

// Workers runs each job in a goroutine of its own, but reuses goroutines that
// have just finished one, whose stacks have already grown.
type Workers[Job any] struct {
	do      func(Job)
	idle    chan Job
	running sync.WaitGroup

	mu      sync.Mutex
	stopped bool
}

// NewWorkers returns workers that do each job so.
func NewWorkers[Job any](do func(Job)) *Workers[Job] {
	return &Workers[Job]{do: do, idle: make(chan Job)}
}

// Start never blocks. Once Stop has been called, it drops the job.
func (w *Workers[Job]) Start(job Job) {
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

func (w *Workers[Job]) work(job Job) {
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

// Stop returns once every job is done.
func (w *Workers[Job]) Stop() {
	w.mu.Lock()
	w.stopped = true
	close(w.idle)
	w.mu.Unlock()
	w.running.Wait()
}
