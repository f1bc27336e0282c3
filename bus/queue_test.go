package bus

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
)

func TestBacklogsLeaveRoomForOtherFunctions(t *testing.T) {
	o, data := &occupancy{most: 1000, calls: map[string]int{}}, make([]byte, MaxInline)
	var admitted []*nats.Msg
	for function := range 20 {
		for msg := (&nats.Msg{Subject: fmt.Sprint(function), Data: data}); o.enter(msg); {
			admitted = append(admitted, msg)
		}
	}
	if o.calls["0"] != 1000 || o.calls["19"] != 16 || o.bytes > maxQueuedBytes {
		t.Errorf("%d bytes wait, as %v", o.bytes, o.calls)
	}
	for _, msg := range admitted {
		o.leave(msg)
	}
	if o.bytes != 0 || len(o.calls) != 0 {
		t.Errorf("an empty queue counts %d bytes, as %v", o.bytes, o.calls)
	}
}
