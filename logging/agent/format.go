package agent

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/kaon-faas/kaon/logging"
)

const (
	// maxText is more than any server keeps of a line, so that it is the server that cuts and marks it.
	maxText = 512<<10 + 16
	// A batch is closed at batchBytes of text, counting lineBytes for each line.
	batchBytes, lineBytes = 128 << 10, 64
)

// A record is a line of a node's log file: a line of the container's, or a part of one.
type record struct {
	logging.Written
	partial bool
}

// parse reads the format of the container runtime interface, "TIME STREAM FLAGS TEXT", or else Docker's JSON.
func parse(text []byte) (r record, ok bool) {
	if text = bytes.TrimSuffix(text, []byte("\n")); bytes.HasPrefix(text, []byte("{")) {
		var docker struct {
			Log, Stream string
			Time        time.Time
		}
		ok = json.Unmarshal(text, &docker) == nil
		whole := false
		r.Time, r.Stream = docker.Time, docker.Stream
		r.Text, whole = bytes.CutSuffix([]byte(docker.Log), []byte("\n"))
		r.partial = !whole
	} else if fields := bytes.SplitN(text, []byte(" "), 4); len(fields) >= 3 {
		ok = r.Time.UnmarshalText(fields[0]) == nil
		r.Stream, r.Text, r.partial = string(fields[1]), bytes.Join(fields[3:], nil), bytes.HasPrefix(fields[2], []byte("P"))
	}
	return r, ok && (r.Stream == "stdout" || r.Stream == "stderr") && r.Time.Unix() > 0 && r.Time.Year() < 2200
}

// scan returns the lines at the start of r, and the bytes that they take. It stops when it has a batch's worth, and
// otherwise at the last point where no line is unfinished. With final, nothing will follow r, so an unfinished line ends with it.
func scan(r io.Reader, final bool) (lines []logging.Written, length int64, _ error) {
	unfinished := map[string]logging.Written{} // by stream
	var read int64
	whole, size := 0, 0
	// A line that never ends must not hold up the other stream's for ever.
	for records := bufio.NewReaderSize(r, 64<<10); size < batchBytes || len(unfinished) > 0 && size < 2*batchBytes; {
		text, err := records.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, 0, err
		} else if err != nil && !final {
			return lines[:whole], length, nil
		} else if len(text) == 0 {
			break
		}
		if rec, ok := parse(text); ok {
			room := maxText - len(unfinished["stdout"].Text) - len(unfinished["stderr"].Text)
			if rec.Text = append(unfinished[rec.Stream].Text, rec.Text[:min(len(rec.Text), room)]...); rec.partial {
				unfinished[rec.Stream] = rec.Written
			} else {
				delete(unfinished, rec.Stream)
				rec.Text = bytes.TrimSuffix(rec.Text, []byte("\r"))
				lines, size = append(lines, rec.Written), size+len(rec.Text)+lineBytes
			}
		}
		if read += int64(len(text)); len(unfinished) == 0 {
			whole, length = len(lines), read
		}
	}
	for _, stream := range slices.Sorted(maps.Keys(unfinished)) {
		lines = append(lines, unfinished[stream])
	}
	return lines, read, nil
}
