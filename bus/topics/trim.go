package topics

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kaon-faas/kaon/events/topic"
)

// recent is the history that is kept for subscribers whatever its size, unless storage is short.
const recent = time.Minute

// A Trimmer bounds the topics' history. Only the holder of the lease has one.
type Trimmer struct {
	Topics *Topics
	// MaxAge and MaxBytes bound all topics together, but for what Holds keeps.
	MaxAge   time.Duration
	MaxBytes int64
	// Holds returns, for each topic that has triggers, the cursor of the slowest.
	Holds func(context.Context) (map[Name]uint64, error)
	Log   *slog.Logger

	cut                 uint64 // what is up to here and not held has gone
	aged, swept, warned time.Time
}

func (t *Topics) measure(ctx context.Context) (state jetstream.StreamState, bytes int64, _ error) {
	info, err := t.info(ctx)
	if err != nil {
		return state, 0, err
	}
	blobs, err := t.blobs.Size(ctx)
	return info.State, int64(info.State.Bytes) + blobs, err
}

// Trim takes one step towards the bounds. It is meant to be called about every second.
func (t *Trimmer) Trim(ctx context.Context) error {
	state, size, err := t.Topics.measure(ctx)
	if err != nil {
		return err
	}
	if size > t.Topics.maxBytes/5*4 && time.Since(t.warned) > time.Minute {
		t.warned = time.Now()
		t.Log.Warn(`the topics have nearly filled their share of --max-storage; "kaon invocation backlog" shows which triggers have yet to read them`)
	}
	cut := max(t.cut, max(state.FirstSeq, 1)-1)
	due := false
	if state.Msgs > 0 && time.Since(state.FirstTime) > t.MaxAge && time.Since(t.aged) > min(t.MaxAge, time.Minute) {
		old, err := t.Topics.Find(ctx, topic.Start{Time: time.Now().Add(-t.MaxAge)})
		if err != nil {
			return err
		}
		cut, t.aged, due = max(cut, old), time.Now(), true
	}
	if most := min(t.MaxBytes, t.Topics.maxBytes/2); size > most && state.Msgs > 0 {
		// Messages differ in size, so this is a guess that later steps correct.
		share := float64(size-most/10*9) / float64(size)
		wanted := min(cut+1+uint64(share*float64(state.LastSeq-cut)), state.LastSeq)
		if size < t.Topics.maxBytes/4*3 {
			young, err := t.Topics.Find(ctx, topic.Start{Time: time.Now().Add(-recent)})
			if err != nil {
				return err
			}
			wanted = min(wanted, young)
		}
		cut, due = max(cut, wanted), true
	}
	if due && cut >= state.FirstSeq {
		if err := t.purge(ctx, cut); err != nil {
			return err
		}
		t.cut, t.swept = cut, time.Time{}
	}
	if size > int64(state.Bytes) && (time.Since(t.swept) > time.Minute || size > t.Topics.maxBytes/2) {
		t.swept = time.Now()
		return t.sweep(ctx)
	}
	return nil
}

// next returns a subject's first message after a cursor, or nil.
func (t *Topics) next(ctx context.Context, subject string, after uint64) (*jetstream.RawStreamMsg, error) {
	msg, err := t.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

// purge removes the messages up to cut that no trigger has yet to take.
func (t *Trimmer) purge(ctx context.Context, cut uint64) error {
	holds, err := t.Holds(ctx)
	if err != nil {
		return err
	}
	info, err := t.Topics.info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return err
	}
	held, common := map[string]uint64{}, cut
	for name, cursor := range holds {
		if cursor >= cut || info.State.Subjects[name.subject()] == 0 {
			continue
		}
		next, err := t.Topics.next(ctx, name.subject(), cursor)
		if err != nil {
			return err
		} else if next != nil && next.Sequence <= cut {
			held[name.subject()], common = next.Sequence-1, min(common, next.Sequence-1)
		}
	}
	// To the server, a sequence of 0 or 1 means no bound.
	through := func(subject string, last uint64) error {
		if last == 0 {
			return nil
		}
		return t.Topics.stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(last+1))
	}
	if err := through("", common); err != nil || len(held) == 0 {
		return err
	}
	for subject := range info.State.Subjects {
		last, isHeld := held[subject]
		if !isHeld {
			last = cut
		}
		if last > common {
			err = errors.Join(err, through(subject, last))
		}
	}
	return err
}

// sweep deletes the blobs that are older than their topic's first message. A
// blob is stored before its message, by no more than a publish may take.
func (t *Trimmer) sweep(ctx context.Context) error {
	first := map[string]time.Time{}
	return t.Topics.blobs.Sweep(ctx, func(name string, stored time.Time) bool {
		subject, _, _ := strings.Cut(name, " ")
		if _, known := first[subject]; !known {
			first[subject] = time.Now()
			if msg, err := t.Topics.next(ctx, subject, 0); err != nil {
				first[subject] = time.Time{}
			} else if msg != nil {
				first[subject] = msg.Time
			}
		}
		return stored.Add(maxPublish + 15*time.Second).Before(first[subject])
	})
}

// Used returns the share of the topics' room that is taken, from 0 to 1.
func (t *Topics) Used(ctx context.Context) (float64, error) {
	_, size, err := t.measure(ctx)
	return float64(size) / float64(t.maxBytes), err
}
