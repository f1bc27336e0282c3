package logging

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/kaon-faas/kaon/storage/resource"
)

const maxTerminalBytes = 16 << 20

// terminal prints lines, and passes over those that it has no time for.
type terminal struct {
	out  io.Writer
	wake chan struct{}

	mu             sync.Mutex
	queue          []string
	bytes, skipped int
}

func (t *terminal) print(line *Line) {
	name := line.Function.Name
	if name == "" {
		name = line.Instance
	} else if line.Function.Namespace != resource.DefaultNamespace {
		name = line.Function.String()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bytes > maxTerminalBytes {
		t.skipped++
		return
	}
	text := line.Time.Local().Format(time.TimeOnly) + " [" + name + "] " + line.Message
	t.queue, t.bytes = append(t.queue, text), t.bytes+len(text)
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

func (t *terminal) run(ctx context.Context) {
	out := bufio.NewWriter(t.out)
	for running := true; running; {
		select {
		case <-t.wake:
		case <-ctx.Done():
			running = false
		}
		t.mu.Lock()
		lines := t.queue
		if t.skipped > 0 {
			lines = append(lines, fmt.Sprintf(`%d lines came too fast for this terminal; "kaon fn logs" has them`, t.skipped))
		}
		t.queue, t.bytes, t.skipped = nil, 0, 0
		t.mu.Unlock()
		for _, line := range lines {
			if out.Available() <= len(line) {
				_ = out.Flush() // keeps lines whole between other writers to the terminal
			}
			_, _ = out.WriteString(Printable(line) + "\n") // a closed terminal must not stop the server
		}
		_ = out.Flush()
	}
}
