package bus

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kaon-faas/kaon/events"
)

func TestCallsThatShareAMessageArriveAsTheyWere(t *testing.T) {
	var sent []Call
	var data []byte
	for i, body := range []string{"", "ce-id: forged\r\n\x00\x00\x00\x01", "text"} {
		call := Call{
			Namespace: "ns", Function: "f", Route: "r", Length: notPiped, Deadline: time.UnixMilli(1e12),
			Event:   events.Event{ID: fmt.Sprint(i, "\r\nce-type: x"), Source: "/s", Type: "t", Data: []byte(body), Extensions: map[string]string{"a": "b: c"}},
			Request: Request{Method: "POST", Target: "/?a=b", Header: Header(AppendHeader(nil, "Name", "x: y"))},
		}
		sent, data = append(sent, call), appendSized(data, func(b []byte) []byte { return call.appendItem(b, call.appendHeaders(nil, linkID{"node", uint64(i)})) })
	}
	arrived, err := decodeCalls(&nats.Msg{Subject: callSubject + "term.ns.f", Data: data})
	if err != nil || len(arrived) != len(sent) {
		t.Fatalf("%d calls arrived: %v", len(arrived), err)
	}
	for i, a := range arrived {
		if !reflect.DeepEqual(a.Call, sent[i]) || a.from != (linkID{"node", uint64(i)}) {
			t.Errorf("%+v arrived as %+v", sent[i], a)
		}
	}
	for end := range data {
		if cut, _ := decodeCalls(&nats.Msg{Data: data[:end]}); len(cut) == len(sent) {
			t.Errorf("all calls were found in the first %d bytes", end)
		}
	}
}
