package logging

import (
	"bytes"
	"encoding/gob"
	"errors"
	"time"

	"github.com/kaon-faas/kaon/storage/resource"
)

// BatchPath is where the API takes agents' batches, and MaxBatch bounds one as it is sent.
const (
	BatchPath = "/v1/pod-logs"
	MaxBatch  = 960 << 10
)

// A Batch is some lines of one pod. One with no lines says that the agent is alive.
type Batch struct {
	// ID is the same when it is sent again.
	ID       string
	Function resource.Key
	Pod      string
	Lines    []Written
}

// Written is a line as its container wrote it.
type Written struct {
	Time   time.Time
	Stream string
	Text   []byte
}

// Encode gives the batch as it is sent.
func (b *Batch) Encode() []byte {
	var text bytes.Buffer
	_ = gob.NewEncoder(&text).Encode(b) // these types always encode
	return text.Bytes()
}

// DecodeBatch is the inverse of Encode.
func DecodeBatch(text []byte) (*Batch, error) {
	b := new(Batch)
	if err := gob.NewDecoder(bytes.NewReader(text)).Decode(b); err != nil {
		return nil, err
	} else if len(b.Lines) > 0 && (!resource.ValidName(b.Function.Namespace) || !resource.ValidName(b.Function.Name) || b.ID == "" || len(b.ID)+len(b.Pod) > 512) {
		return nil, errors.New("it names no function")
	}
	return b, nil
}
