package bus

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const pullCount, pullExpiry = 1024, 20 * time.Second

// A puller takes a consumer's messages, no more than so many and so many bytes ahead.
// The client's own iterator can bound only one of those, and takes 8 MB to bound the bytes.
type puller struct {
	bus       *Bus
	subject   string
	heartbeat time.Duration
	sub       *nats.Subscription
	inbox     chan *nats.Msg
	// These are what the last request has left.
	count, bytes int
}

func (b *Bus) pull(consumer *jetstream.ConsumerInfo, heartbeat time.Duration) (p *puller, err error) {
	const statuses = 16
	p = &puller{bus: b, subject: jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + consumer.Stream + "." + consumer.Name, heartbeat: heartbeat, inbox: make(chan *nats.Msg, pullCount+statuses)}
	p.sub, err = b.conn.ChanSubscribe(b.conn.NewInbox(), p.inbox)
	return p, err
}

func (p *puller) stop() { _ = p.sub.Unsubscribe() } // fails only on a closed connection

// next fails with errQuiet if it hears nothing for that long.
func (p *puller) next(ctx context.Context, patience time.Duration) (*nats.Msg, error) {
	for ctx.Err() == nil {
		if p.count == 0 || p.bytes <= 0 {
			p.count, p.bytes = pullCount, 2*int(p.bus.conn.MaxPayload())+4096
			request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"idle_heartbeat":%d}`, p.count, p.bytes, pullExpiry, p.heartbeat)
			if err := p.bus.conn.PublishRequest(p.subject, p.sub.Subject, request); err != nil {
				return nil, err
			}
		}
		var msg *nats.Msg
		if len(p.inbox) > 0 {
			msg = <-p.inbox
		} else {
			select {
			case msg = <-p.inbox:
			case <-time.After(patience):
				return nil, errQuiet
			case <-ctx.Done():
				continue
			}
		}
		if msg.Reply != "" {
			p.count, p.bytes = p.count-1, p.bytes-msg.Size()
			return msg, nil
		}
		switch status, why := msg.Header.Get("Status"), msg.Header.Get("Description"); {
		case status == "100", strings.EqualFold(why, "batch completed"):
		case status == "408", strings.Contains(strings.ToLower(why), "exceeds maxbytes"):
			p.count = 0
		default:
			return nil, fmt.Errorf("the consumer has ended: %s %s", status, why)
		}
	}
	return nil, ctx.Err()
}
