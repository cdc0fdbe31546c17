package produce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// errReplaced says that a message was placed by a topic that has since been deleted.
var errReplaced = fmt.Errorf("%w: the topic was deleted", replica.ErrUnknownTopic)

// Send returns once the message is acknowledged or has failed.
func (p *Producer) Send(ctx context.Context, m Message) (Position, error) {
	position, err := p.sendOnce(ctx, &m)
	if errors.Is(err, errReplaced) && !errors.Is(err, replica.ErrOutcomeUnknown) {
		// The cache was stale. The name may belong to a new topic by now.
		return p.sendOnce(ctx, &m)
	}
	return position, err
}

func (p *Producer) sendOnce(ctx context.Context, m *Message) (Position, error) {
	nowhere := Position{Topic: m.Topic, Partition: -1, Offset: -1}
	if err := ctx.Err(); err != nil {
		return nowhere, fmt.Errorf("topic %q: not written: %w", m.Topic, err)
	}
	w := &waiter{ended: make(chan struct{})}
	part, err := p.enqueue(ctx, m, w)
	if err != nil {
		return nowhere, err
	}
	return part.await(ctx, w)
}

// SendAsync copies the message into a batch. If it returns nil, done is called once unless it is nil.
func (p *Producer) SendAsync(ctx context.Context, m Message, done Callback) error {
	_, err := p.enqueue(ctx, &m, done)
	return err
}

func (p *Producer) enqueue(ctx context.Context, m *Message, done Callback) (*partition, error) {
	if len(m.Headers) > log.MaxRecordHeaders {
		return nil, fmt.Errorf("topic %q: %w: it has %d headers, and at most %d are allowed",
			m.Topic, replica.ErrMessageTooLarge, len(m.Headers), log.MaxRecordHeaders)
	}
	record := log.Record{UnixMilli: m.Time.UnixMilli(), Key: m.Key, Value: m.Value, Headers: m.Headers}
	if m.Time.IsZero() {
		record.UnixMilli = time.Now().UnixMilli()
	}
	for {
		if p.closing.Load() {
			return nil, errClosed
		}
		t, part, err := p.place(ctx, m)
		if err != nil {
			return nil, err
		}
		if m.Key == nil && t.meta.Config.Compacts() {
			p.router.Refresh() // in case compaction has been switched off
			return nil, fmt.Errorf("topic %q: %w", m.Topic, replica.ErrKeyRequired)
		}
		err = p.addWhenRoom(ctx, t, part, &record, done)
		if !errors.Is(err, errReplaced) || ctx.Err() != nil {
			return part, err
		}
	}
}

// addWhenRoom waits for buffer space. Delivery timeouts see to it that some is freed.
func (p *Producer) addWhenRoom(ctx context.Context, t *topic, part *partition, r *log.Record, done Callback) error {
	for {
		freed, err := part.add(t, r, done)
		if freed == nil {
			return err
		}
		if p.cfg.Linger > 0 && p.budget.exhausted() {
			for _, other := range p.activePartitions() {
				other.endLinger()
			}
		}
		select {
		case <-freed:
		case <-p.open.Done():
			return errClosed
		case <-ctx.Done():
			return part.refuse(fmt.Errorf("no room within BufferBytes (%d): %w", p.cfg.BufferBytes, ctx.Err()))
		}
	}
}
