package bus

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

const (
	// presenceBucket holds the lease and the list of servers. An entry that
	// is not renewed expires.
	presenceBucket = "kaon_presence"
	presenceTTL    = 10 * time.Second
	renewEvery     = 2 * time.Second
	leaseKey       = "lease"
)

// A Term is one unbroken holding of the lease.
type Term struct {
	// ID is never used again.
	ID string
	// Held ends when the lease may have passed to another server.
	Held context.Context
}

func (b *Bus) presence(ctx context.Context) (jetstream.KeyValue, error) {
	return b.Bucket(ctx, jetstream.KeyValueConfig{Bucket: presenceBucket, TTL: presenceTTL, Storage: jetstream.MemoryStorage})
}

// Lead competes for the lease under the name holder until ctx ends, and runs
// work for each term that it wins. A server that restarts under the same name
// takes its lease back at once.
//
// The context given to work ends when work should take on nothing new. On a
// planned stop the lease is kept until work returns, and then handed over.
func (b *Bus) Lead(ctx context.Context, holder string, work func(context.Context, Term) error) {
	first := true
	b.Keep(ctx, "lease", func(connection context.Context) error {
		// When another server's embedded bus comes back, that server has restarted.
		// It has the archives on its disk, so it gets the first try.
		if guest := b.embedded == nil && b.conn.ConnectedServerName() == embeddedName; guest && !first && !Pause(connection, presenceTTL) {
			return nil
		}
		first = false
		kv, err := b.presence(connection)
		if err != nil {
			return err
		}
		l := lease{kv: kv, holder: holder, term: nuid.Next()}
		if err := l.acquire(connection); err != nil {
			return err
		}
		return b.hold(connection, &l, work)
	})
}

func (b *Bus) hold(ctx context.Context, l *lease, work func(context.Context, Term) error) error {
	held, lose := context.WithCancel(context.Background())
	defer lose()
	b.mu.Lock()
	defer context.AfterFunc(b.connection, lose)()
	b.mu.Unlock()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	finished, renewing := make(chan struct{}), make(chan error, 1)
	go func() {
		renewing <- l.renew(held, finished)
		stop()
		lose()
	}()
	err := work(ctx, Term{ID: l.term, Held: held})
	close(finished)
	if lost := <-renewing; lost != nil {
		return errors.Join(err, lost)
	}
	// An embedded bus stops with this server, so there is nobody to hand over to.
	if b.embedded == nil {
		release, cancel := context.WithTimeout(context.Background(), renewEvery)
		defer cancel()
		_ = l.kv.Delete(release, leaseKey, jetstream.LastRevision(l.revision)) // else it expires
	}
	return err
}

type lease struct {
	kv           jetstream.KeyValue
	holder, term string
	revision     uint64
	renewed      time.Time // when the last write that succeeded was sent
}

func (l *lease) value() []byte { return []byte(l.holder + " " + l.term) }

func parseLease(value []byte) (holder, term string) {
	holder, term, _ = strings.Cut(string(value), " ")
	return holder, term
}

// acquire blocks until the lease is ours.
func (l *lease) acquire(ctx context.Context) error {
	watch, err := l.kv.Watch(ctx, leaseKey, jetstream.UpdatesOnly())
	if err != nil {
		return err
	}
	defer StopWatch(watch)
	for {
		l.renewed = time.Now()
		entry, err := l.kv.Get(ctx, leaseKey)
		if errors.Is(err, jetstream.ErrKeyNotFound) {
			l.revision, err = l.kv.Create(ctx, leaseKey, l.value())
		} else if err == nil {
			err = jetstream.ErrKeyExists
			if holder, _ := parseLease(entry.Value()); holder == l.holder {
				l.revision, err = l.kv.Update(ctx, leaseKey, l.value(), entry.Revision())
			}
		}
		if !IsConflict(err) {
			return err
		}
		select {
		case <-watch.Updates():
		case <-time.After(time.Second): // nothing announces an expiry
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// renew keeps the lease until finished is closed. It gives up before the entry
// can have expired, so that two servers never both believe that they hold it.
func (l *lease) renew(ctx context.Context, finished <-chan struct{}) error {
	for {
		select {
		case <-finished:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(renewEvery):
		}
		attempt, cancel := context.WithDeadline(ctx, l.renewed.Add(presenceTTL-time.Second))
		sent := time.Now()
		revision, err := l.kv.Update(attempt, leaseKey, l.value(), l.revision)
		cancel()
		if err != nil {
			return errors.Join(errors.New("could not renew the lease"), err)
		}
		l.revision, l.renewed = revision, sent
	}
}
