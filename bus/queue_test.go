package bus

import (
	"fmt"
	"sync/atomic"
	"testing"
)

func TestBacklogsLeaveRoomForOtherFunctions(t *testing.T) {
	o := &occupancy{most: 1000, total: new(atomic.Int64), calls: map[string]int{}}
	var admitted []*place
	for function := range 20 {
		for {
			p := &place{occupancy: o, subject: fmt.Sprint(function), left: 1}
			if !p.enter(MaxInline) {
				p.leave(false)
				break
			}
			admitted = append(admitted, p)
		}
	}
	if o.calls["0"] != 1000 || o.calls["19"] != 16 || o.bytes > maxQueuedBytes {
		t.Errorf("%d bytes wait, as %v", o.bytes, o.calls)
	}
	for _, p := range admitted {
		p.leave(true)
	}
	if o.bytes != 0 || len(o.calls) != 0 {
		t.Errorf("an empty queue counts %d bytes, as %v", o.bytes, o.calls)
	}
}
