package builder

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/kaon-faas/kaon/storage/resource"
)

// maxLog leaves a package room in a bus message beside its inline code.
const maxLog = 48 << 10

// buildLog keeps the end of a build's output, as valid UTF-8.
type buildLog struct {
	mu      sync.Mutex
	text    []byte
	dropped int64
}

func (l *buildLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text = append(l.text, bytes.ToValidUTF8(p, []byte("?"))...); len(l.text) > maxLog {
		cut := len(l.text) - maxLog
		for cut < len(l.text) && !utf8.RuneStart(l.text[cut]) {
			cut++
		}
		l.text, l.dropped = l.text[cut:], l.dropped+int64(cut)
	}
	return len(p), nil
}

func (l *buildLog) size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dropped + int64(len(l.text))
}

func (l *buildLog) putIn(s *resource.PackageStatus) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.BuildLog, s.BuildLogStart = string(l.text), l.dropped
}

// telling are the kinds of line that say most about a failure, best first: a file and a line, an error, and the last line.
var telling = []*regexp.Regexp{
	regexp.MustCompile(`(?m)^\S+\.\w+:\d+[: ].*`), regexp.MustCompile(`(?mi)^(?:ERROR:|npm (?:error|ERR!) (?:\d{3} |network |notarget |enoent |JSON\.parse )).*`), regexp.MustCompile(`(?m)^[^$\n].*\s*\z`),
}

func (l *buildLog) firstError() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, pattern := range telling {
		if line := pattern.Find(l.text); line != nil {
			return strings.TrimSpace(strings.TrimPrefix(string(line[:min(len(line), 300)]), "./"))
		}
	}
	return ""
}
