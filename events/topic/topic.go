// Package topic says what a topic may be called, and where reading one may start.
package topic

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// DeadLetters is the topic of each namespace on which its dead letters are announced.
const DeadLetters = "dead-letters"

// Check reports why a topic cannot have that name.
func Check(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if len(name) > 249 || strings.Trim(name, allowed) != "" || strings.Contains("."+name+".", "..") {
		return fmt.Errorf("%.300q is not a topic's name, which is up to 249 letters, digits, '-' and '_', with single dots between them", name)
	}
	return nil
}

// A Start is where reading begins: at the End, or else at Time if that is set, or else after Cursor.
type Start struct {
	End    bool
	Time   time.Time
	Cursor uint64
}

// ParseStart reads "start", "end", a cursor, an RFC 3339 time, or a duration before now. Empty means the end.
func ParseStart(text string, now time.Time) (Start, error) {
	if text == "" || text == "end" || text == "start" {
		return Start{End: text != "start"}, nil
	}
	if cursor, err := strconv.ParseUint(text, 10, 63); err == nil {
		return Start{Cursor: cursor}, nil
	}
	// In a query, the plus of an offset that was not escaped has become a space.
	if at, err := time.Parse(time.RFC3339, strings.ToUpper(strings.ReplaceAll(text, " ", "+"))); err == nil {
		return Start{Time: at}, nil
	}
	if ago, err := time.ParseDuration(text); err == nil {
		return Start{Time: now.Add(-ago.Abs())}, nil
	}
	return Start{}, fmt.Errorf("%.100q is not a place in a topic; give start, end, a cursor, a time such as 2006-01-02T15:04:05Z, or an age such as 2h", text)
}
