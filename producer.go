package replog

import (
	"context"

	"github.com/replog/replog/internal/produce"
)

// Producer writes messages to topics. It is safe for concurrent use, and one is enough for a
// program: sends that overlap share batches, requests and syncs.
//
// A send ends in one of three ways. With no error, the record was written once, at the position
// given. With an error that matches [ErrOutcomeUnknown], it was or will be written at most once.
// With any other error, it never appears. Retries neither duplicate nor reorder: the records of a
// partition are stored in the order of their sends, with [AcksNone] only while no connection breaks.
type Producer struct {
	sender  *produce.Producer
	release func()
}

var errNoProducer = unmade("Producer", "Client.NewProducer")

func (p *Producer) unmade() bool { return p == nil || p.sender == nil }

// NewProducer returns a producer that uses the client's connections. Closing the client closes it.
func (c *Client) NewProducer(cfg ProducerConfig) (*Producer, error) {
	if c.unmade() {
		return nil, errNoClient
	}
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	settings := cfg.withDefaults()
	settings.Lifetime = c.router.Lifetime()
	sender := produce.New(c.router, c.codec, settings)
	release, err := c.adopt(sender)
	if err != nil {
		_ = sender.Close() // it holds no record that could fail
		return nil, err
	}
	return &Producer{sender: sender, release: release}, nil
}

// Send writes a message and waits for its acknowledgement. The caller may reuse the message's bytes
// when it returns.
//
// If ctx ends first, the error wraps the context's error and whatever held the partition up, such
// as [ErrNotEnoughReplicas]. The record is then withdrawn if no node can have taken it, and
// otherwise the error matches [ErrOutcomeUnknown]. To tell which, Send waits up to 100 ms longer
// for the answer to a retry that is under way.
func (p *Producer) Send(ctx context.Context, m Message) (Position, error) {
	if p.unmade() {
		return Position{Offset: -1}, errNoProducer
	}
	position, err := p.sender.Send(ctx, produce.Message(m))
	return Position(position), err
}

// SendAsync copies a message into the producer's buffer. It blocks only for metadata or buffer
// space, and ctx bounds that wait alone. If it returns an error, the message is not written and
// done is not called.
//
// Otherwise done is called exactly once, in send order within a partition. If done is nil, a
// failure is reported by the next Flush or by Close.
//
// Callbacks run on the producer's goroutines with no lock held, those of different partitions
// concurrently. A slow one delays its partition's later callbacks, and in the end its senders. A
// callback must not call Flush or close the producer, its client or its node, since those wait for
// it. It may call anything else, but should give Send and SendAsync a context that ends: the buffer
// space they wait for may be held by the callbacks behind it.
func (p *Producer) SendAsync(ctx context.Context, m Message, done func(Position, error)) error {
	if p.unmade() {
		return errNoProducer
	}
	if done == nil {
		return p.sender.SendAsync(ctx, produce.Message(m), nil)
	}
	return p.sender.SendAsync(ctx, produce.Message(m), sendCallback(done))
}

type sendCallback func(Position, error)

func (f sendCallback) Done(position produce.Position, err error) { f(Position(position), err) }

// Flush sends at once what was sent before the call, and waits until each of those records has an
// outcome and its callback has returned. If ctx ends first, the records stay under way.
//
// It also reports the failures of records that had no callback, unless a Flush that returned before
// this one began did. That error counts them and wraps one cause; it matches [ErrOutcomeUnknown] if
// any of them does.
func (p *Producer) Flush(ctx context.Context) error {
	if p.unmade() {
		return errNoProducer
	}
	return p.sender.Flush(ctx)
}

// Close refuses further sends, flushes for at most 5 seconds, fails what is left with [ErrClosed]
// and waits for the callbacks. Call Flush first to wait longer. Like Flush, it reports the failures
// of records that had no callback. It is safe to repeat.
func (p *Producer) Close() error {
	if p.unmade() {
		return errNoProducer
	}
	defer p.release()
	return p.sender.Close()
}
