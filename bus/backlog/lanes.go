package backlog

import (
	"container/heap"
	"slices"
	"time"
)

// A Lane is one function, or one origin's way out for its answers. Lanes never wait for each other.
type Lane struct {
	Namespace, Function string
	// Outlet and Origin are set in place of Function.
	Outlet string
	Origin Origin
}

type lane struct {
	Lane
	lines []*line
	// asking counts the workers that have not yet taken a job.
	asking, running int
	turns           int
}

// A line is the invocations of one origin that were accepted for one function or outlet.
type line struct {
	lineKey
	lane   *lane
	course Course
	// These hold the entries that could start now.
	fresh, retries fifo[*entry]
	counts         [removed]int
}

type lineKey struct {
	origin           Origin
	function, outlet string
	awaited          bool
}

func (q *Queue) line(r *record) *line {
	key := lineKey{r.Origin, r.Function, r.Outlet, r.Awaited}
	l := q.lines[key]
	if l == nil {
		l = &line{lineKey: key}
		q.lines[key] = l
		q.steer(l)
	}
	return l
}

// Resteer asks Config.Steer again about every event that waits.
func (q *Queue) Resteer() {
	q.mu.Lock()
	defer q.mu.Unlock()
	hurry := false
	for _, l := range q.lines {
		was := l.course
		if q.steer(l); l.course != was {
			hurry = hurry || l.course.Gone || l.course.MaxWait != was.MaxWait
			q.staff(l.lane)
		}
	}
	if hurry {
		delayed := q.delayed
		q.delayed = nil
		for _, e := range delayed {
			q.schedule(e)
		}
	}
}

func (q *Queue) steer(l *line) {
	to := Lane{Namespace: l.origin.Namespace, Outlet: l.outlet, Origin: l.origin}
	if l.course.Function = l.function; l.outlet == "" {
		l.course = q.Steer(l.origin, l.function)
		to = Lane{Namespace: l.origin.Namespace, Function: l.course.Function}
	}
	if l.lane != nil && l.lane.Lane == to {
		return
	}
	q.detach(l)
	if l.lane = q.lanes[to]; l.lane == nil {
		l.lane = &lane{Lane: to}
		q.lanes[to] = l.lane
	}
	l.lane.lines = append(l.lane.lines, l)
}

func (q *Queue) detach(l *line) {
	if l.lane == nil {
		return
	}
	if l.lane.lines = slices.DeleteFunc(l.lane.lines, func(other *line) bool { return other == l }); len(l.lane.lines) == 0 {
		delete(q.lanes, l.lane.Lane)
	}
}

// setState keeps the counts, and forgets an entry that is removed.
func (q *Queue) setState(e *entry, state State) {
	l := e.line
	l.counts[e.state]--
	if e.state = state; state != removed {
		l.counts[state]++
		return
	}
	delete(q.entries, e.id)
	if q.live -= int64(e.event.Size) + int64(e.progress.Size); l.counts == [removed]int{} {
		delete(q.lines, l.lineKey)
		q.detach(l)
	}
}

func (l *lane) pending() (n int) {
	for _, line := range l.lines {
		n += line.counts[Queued] + line.counts[Running] + line.counts[Retrying]
	}
	return n
}

func (l *lane) ready() (n int) {
	for _, line := range l.lines {
		if !line.course.Held {
			n += line.fresh.len() + line.retries.len()
		}
	}
	return n
}

// Ready returns how many of a function's events could start now.
func (q *Queue) Ready(namespace, function string) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lanes[Lane{Namespace: namespace, Function: function}]; l != nil {
		return l.ready()
	}
	return 0
}

// retryEvery is the share of turns that retries get while new events wait too.
const retryEvery = 8

// pick takes the next entry. Lines take turns, and new events go before retries.
func (l *lane) pick() *entry {
	l.turns++
	retryFirst := l.turns%retryEvery == 0
	for _, retry := range [...]bool{retryFirst, !retryFirst} {
		for i, line := range l.lines {
			waiting := &line.fresh
			if retry {
				waiting = &line.retries
			}
			if waiting.len() > 0 && !line.course.Held {
				l.lines = append(slices.Delete(l.lines, i, i+1), line)
				return waiting.pop()
			}
		}
	}
	return nil
}

// enqueue puts an entry behind the others of its key. Only the first of a key is scheduled.
func (q *Queue) enqueue(e *entry) {
	if e.key != 0 {
		last := q.tails[e.key]
		if q.tails[e.key] = e; last != nil {
			last.next = e
			return
		}
	}
	q.schedule(e)
}

// release lets the next entry of the same key go.
func (q *Queue) release(e *entry) {
	if next := e.next; next != nil {
		e.next = nil
		q.schedule(next)
	} else if q.tails[e.key] == e {
		delete(q.tails, e.key)
	}
}

func (e *entry) early() bool {
	return e.due > 0 && !e.line.course.Gone && e.due > time.Now().UnixNano()
}

func (q *Queue) schedule(e *entry) {
	if most := e.line.course.MaxWait; most > 0 && e.state == Retrying {
		e.due = min(e.due, time.Now().Add(most).UnixNano())
	}
	switch l := e.line; {
	case e.early():
		if heap.Push(&q.delayed, e); q.delayed[0] == e {
			q.setAlarm()
		}
		return
	case e.state == Retrying:
		l.retries.push(e)
	default:
		l.fresh.push(e)
	}
	q.staff(e.line.lane)
}

// setAlarm looks again within a minute, since the wall clock can jump.
func (q *Queue) setAlarm() {
	if len(q.delayed) > 0 && q.work != nil {
		q.alarm.Reset(min(time.Until(timeOf(q.delayed[0].due)), time.Minute))
	}
}

func (q *Queue) onAlarm() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.delayed) > 0 && !q.delayed[0].early() {
		q.schedule(heap.Pop(&q.delayed).(*entry))
	}
	q.setAlarm()
}

// delays is a heap of entries, the one due first on top.
type delays []*entry

func (d delays) Len() int      { return len(d) }
func (d delays) Swap(i, j int) { d[i], d[j] = d[j], d[i] }
func (d *delays) Push(e any)   { *d = append(*d, e.(*entry)) }

func (d delays) Less(i, j int) bool {
	return d[i].due < d[j].due || d[i].due == d[j].due && d[i].accepted < d[j].accepted
}

func (d *delays) Pop() any {
	last := len(*d) - 1
	e := (*d)[last]
	(*d)[last], *d = nil, (*d)[:last]
	return e
}

type fifo[T any] struct{ items []T }

func (f *fifo[T]) len() int    { return len(f.items) }
func (f *fifo[T]) first() T    { return f.items[0] }
func (f *fifo[T]) push(item T) { f.items = append(f.items, item) }

func (f *fifo[T]) pop() (item T) {
	item, f.items[0] = f.items[0], item
	if f.items = f.items[1:]; len(f.items) == 0 {
		f.items = nil
	}
	return item
}
