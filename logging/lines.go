package logging

import (
	"bytes"
	"io"
	"time"
)

const (
	cutMark = " [cut: line too long]"
	// floodPause keeps a flood from taking a whole core to discard. It slows
	// only the instance that floods, to about 30 MB of output a second.
	floodPause = time.Millisecond
)

// Follow collects the lines of r until it ends. source is asked for each read,
// because an instance is given its function after it has started.
func (c *Collector) Follow(r io.Reader, stream string, source func() Source) {
	var line []byte
	cut := false // whether the rest of the current line is being skipped
	for buffer := make([]byte, 1<<10); ; {
		n, err := r.Read(buffer)
		from := source()
		for chunk := buffer[:n]; len(chunk) > 0; {
			part, rest, whole := bytes.Cut(chunk, []byte("\n"))
			chunk = rest
			allowed := true
			if cut {
				allowed = whole
			} else if line = append(line, part...); len(line) > c.maxLine {
				allowed, cut = c.add(from, stream, append(line[:c.maxLine], cutMark...)), true
			} else if whole {
				allowed = c.add(from, stream, bytes.TrimSuffix(line, []byte("\r")))
			}
			if whole || cut {
				line, cut = line[:0], cut && !whole
			}
			if !allowed {
				if lines := bytes.Count(chunk, []byte("\n")); lines > 0 {
					c.drop(from, lines)
					chunk = chunk[bytes.LastIndexByte(chunk, '\n')+1:]
				}
				time.Sleep(floodPause)
			}
		}
		if err != nil {
			if len(line) > 0 {
				c.add(from, stream, line)
			}
			return
		}
		if n == len(buffer) && n < 32<<10 { // most instances are quiet, and keep the small buffer
			buffer = make([]byte, 32<<10)
		}
	}
}
