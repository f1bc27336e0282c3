// Package logging collects what functions write, prints it, and remembers the latest lines.
//
// Start with collector.go; lines.go cuts a stream of bytes into lines.
package logging

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/time/rate"

	"github.com/kaon-faas/kaon/storage/resource"
)

const (
	// A function's allowance is counted in units: one for each line, and one
	// more for each unitBytes of it.
	unitBytes      = 256
	unitsPerSecond = 2_000
	unitsInBurst   = 20_000

	recentLines     = 100
	recentLineBytes = 2 << 10
	forgetAfter     = time.Hour
	maxQueuedBytes  = 16 << 20
)

// Source is the instance that a line came from. A warm instance has no function yet.
type Source struct {
	Function resource.Key
	Instance string
}

// A Line is one line of a function's output.
type Line struct {
	Time     time.Time `json:"time"`
	Instance string    `json:"instance"`
	// Stream is "stdout" or "stderr", or "kaon" for a remark of the platform's.
	Stream  string `json:"stream"`
	Message string `json:"message"`
}

// Collector prints functions' output. It never makes a function wait: lines
// past a function's allowance, or that the terminal has no room for, are
// dropped and counted.
type Collector struct {
	out     io.Writer
	maxLine int
	wake    chan struct{}

	mu        sync.Mutex
	functions map[resource.Key]*output
	queue     []string
	queued    int // bytes
}

// output is what is known of one function's output.
type output struct {
	allowance *rate.Limiter
	dropped   int
	recent    []Line
}

// NewCollector returns a collector that cuts lines at maxLine bytes, and prints to out while its Run lasts.
func NewCollector(out io.Writer, maxLine int) *Collector {
	return &Collector{out: out, maxLine: maxLine, wake: make(chan struct{}, 1), functions: map[resource.Key]*output{}}
}

func (c *Collector) outputOf(function resource.Key) *output {
	o := c.functions[function]
	if o == nil {
		o = &output{allowance: rate.NewLimiter(unitsPerSecond, unitsInBurst)}
		c.functions[function] = o
	}
	return o
}

// add reports whether the line was within the function's allowance.
func (c *Collector) add(source Source, stream string, text []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	o, now := c.outputOf(source.Function), time.Now()
	if c.queued > maxQueuedBytes || !o.allowance.AllowN(now, min(1+len(text)/unitBytes, unitsInBurst)) {
		o.dropped++
		return false
	}
	c.record(source.Function, Line{Time: now, Instance: source.Instance, Stream: stream, Message: string(text)})
	return true
}

func (c *Collector) drop(source Source, lines int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outputOf(source.Function).dropped += lines
}

func (c *Collector) record(function resource.Key, line Line) {
	name := function.Name
	if name == "" {
		name = line.Instance
	} else if function.Namespace != resource.DefaultNamespace {
		name = function.String()
	}
	text := line.Time.Format(time.TimeOnly) + " [" + name + "] " + line.Message
	c.queue, c.queued = append(c.queue, text), c.queued+len(text)
	select {
	case c.wake <- struct{}{}:
	default:
	}

	o := c.outputOf(function)
	if len(line.Message) > recentLineBytes {
		line.Message = line.Message[:recentLineBytes] + cutMark
	}
	o.recent = append(o.recent[max(0, len(o.recent)+1-recentLines):], line)
}

// Recent returns a function's latest lines, oldest first.
func (c *Collector) Recent(function resource.Key) []Line {
	c.mu.Lock()
	defer c.mu.Unlock()
	if o := c.functions[function]; o != nil {
		return slices.Clone(o.recent)
	}
	return nil
}

// Run prints lines until ctx ends, and then those that are left.
func (c *Collector) Run(ctx context.Context) {
	out := bufio.NewWriter(c.out)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for running := true; running; {
		select {
		case <-c.wake:
		case <-ticker.C:
			c.sweep()
		case <-ctx.Done():
			c.sweep()
			running = false
		}
		c.mu.Lock()
		lines := c.queue
		c.queue, c.queued = nil, 0
		c.mu.Unlock()
		for _, line := range lines {
			if out.Available() <= len(line) {
				_ = out.Flush() // keeps lines whole between other writers to the terminal
			}
			_, _ = out.WriteString(Printable(line) + "\n") // a closed terminal must not stop the server
		}
		_ = out.Flush()
	}
}

// sweep says what was dropped, and forgets the functions that have long been silent.
func (c *Collector) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for function, o := range c.functions {
		if o.dropped > 0 && c.queued <= maxQueuedBytes {
			text := fmt.Sprintf("%d lines dropped: the output is over the limit of %d lines or %d KiB a second", o.dropped, unitsPerSecond, unitsPerSecond*unitBytes>>10)
			c.record(function, Line{Time: time.Now(), Stream: "kaon", Message: text})
			o.dropped = 0
		} else if n := len(o.recent); n > 0 && time.Since(o.recent[n-1].Time) > forgetAfter {
			delete(c.functions, function)
		}
	}
}

// Printable replaces whatever in a line could command a terminal.
func Printable(line string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, line)
}
