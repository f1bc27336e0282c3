//go:build linux

package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kaon-faas/kaon/router/controller/client"
)

//go:embed testdata/witness.go
var function string

const (
	// An event's ID is its key and its number within that key, in a line of this size.
	idFormat, lineBytes = "%03d-%07d", 12
	// Each publisher has keys of its own, and waits for one request before the next. Half send batches to a topic, and half call a route.
	publishers, batchKeys = 8, 200
	// maxAhead keeps the backlog from growing without end.
	maxAhead = 5000
)

// A ledger sends events, and counts those that were accepted. It sends one again until it is.
type ledger struct {
	*site
	accepted atomic.Int64
	// sent counts each key's accepted events.
	sent    [publishers / 2 * (batchKeys + 1)]int
	stopped atomic.Bool
	sending sync.WaitGroup
}

func newLedger(s *site) *ledger {
	l := &ledger{site: s}
	for p := range publishers / 2 {
		first := p * (batchKeys + 1)
		l.sending.Go(func() { l.publish(first, 1) })
		l.sending.Go(func() { l.publish(first+1, batchKeys) })
	}
	return l
}

func (l *ledger) ran() int64 {
	info, err := os.Stat(l.witness)
	if err != nil {
		return 0
	}
	return info.Size() / lineBytes
}

func (l *ledger) publish(first, keys int) {
	for tries := first; !l.stopped.Load(); {
		if l.accepted.Load()-l.ran() > maxAhead {
			time.Sleep(5 * time.Millisecond)
			continue
		}
		var batch []string
		for key := first; key < first+keys; key++ {
			batch = append(batch, fmt.Sprintf(`{"specversion":"1.0","id":"`+idFormat+`","source":"/ledger","type":"t","partitionkey":"%[1]d"}`, key, l.sent[key]))
		}
		path, kind, body := "/f", "application/cloudevents+json", batch[0]
		if keys > 1 {
			path, kind, body = "/_kaon/default/topics/in", "application/cloudevents-batch+json", "["+strings.Join(batch, ",")+"]"
		}
		if !l.post(l.servers[tries%len(l.servers)].host+":8080"+path, kind, body) {
			tries++
			time.Sleep(50 * time.Millisecond)
			continue
		}
		for key := first; key < first+keys; key++ {
			l.sent[key]++
		}
		if l.accepted.Add(int64(keys)); keys == 1 { // so that one key does not get far ahead of what can run in turn
			time.Sleep(20 * time.Millisecond)
		}
	}
}

func (l *ledger) post(address, kind, body string) (accepted bool) {
	request, _ := http.NewRequest(http.MethodPost, "http://"+address, strings.NewReader(body)) // the address is well formed
	request.Header = http.Header{"Content-Type": {kind}, "Authorization": {"Bearer " + token}, "Prefer": {"respond-async"}}
	response, err := l.http.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // the status is the promise
	return response.StatusCode == http.StatusAccepted
}

// flow waits until that many events have been accepted, and some have been accepted and have run since it was called.
func (l *ledger) flow(accepted int) error {
	for more := true; more; more = l.accepted.Load() < int64(accepted) {
		before, ran := l.accepted.Load(), l.ran()
		if err := until("events to flow", func() bool { return l.accepted.Load() > before+batchKeys && l.ran() > ran+batchKeys }); err != nil {
			return err
		}
	}
	return nil
}

func (l *ledger) stop() {
	l.stopped.Store(true)
	l.sending.Wait()
}

type verdict struct{ accepted, faults, lost, disordered, repeated, late int }

func (v *verdict) add(o verdict) {
	*v = verdict{v.accepted + o.accepted, v.faults + o.faults, v.lost + o.lost, v.disordered + o.disordered, v.repeated + o.repeated, v.late + o.late}
}

func (v verdict) String() string {
	return fmt.Sprintf("%d events accepted over %d faults: %d lost, %d out of order, %d repeated (%d of them after a later event of their key)",
		v.accepted, v.faults, v.lost, v.disordered, v.repeated, v.late)
}

// judge compares what was accepted with what ran, once Kaon says that nothing is left.
func (l *ledger) judge() (v verdict, _ error) {
	l.stop()
	var left []client.Backlog
	if err := until("the backlog to drain", func() bool {
		var err error
		time.Sleep(100 * time.Millisecond)
		left, err = l.api(l.servers[0]).Backlogs(context.Background(), "")
		return err == nil && len(left) == 0
	}); err != nil {
		return v, fmt.Errorf("%w: %+v", err, left)
	}
	text, err := os.ReadFile(l.witness)
	ran, next := map[[2]int]bool{}, [len(l.sent)]int{}
	for line := range strings.Lines(string(text)) {
		var key, n int
		if _, err := fmt.Sscanf(line, "%d-%d", &key, &n); err != nil {
			return v, err
		}
		switch {
		case ran[[2]int{key, n}]:
			if v.repeated++; n < next[key]-1 {
				v.late++
			}
		case n < next[key]:
			v.disordered++
		}
		ran[[2]int{key, n}], next[key] = true, max(next[key], n+1)
	}
	for key, count := range l.sent {
		for n := range count {
			if v.accepted++; !ran[[2]int{key, n}] {
				v.lost++
			}
		}
	}
	return v, err
}
