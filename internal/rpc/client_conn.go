package rpc

import (
	"context"
	"fmt"
	"sync"
)

// clientConn matches the replies of one connection with its calls.
type clientConn struct {
	stream *Stream
	// slots mirrors the server's MaxCalls. Waiting here rather than in the server's reader leaves
	// the way open for the cancellations that would free a slot.
	slots chan struct{}

	mu     sync.Mutex
	lastID uint64
	calls  map[uint64]*call // each holds a slot; nil once the connection has ended
}

// call is a request that awaits its reply.
type call struct {
	conn      *clientConn
	id        uint64
	cancelled bool // guarded by conn.mu

	done  chan struct{} // closed once the fields below are set
	reply header
	body  []byte
	err   error
}

func newClientConn(s *Stream, maxCalls int) *clientConn {
	return &clientConn{stream: s, slots: make(chan struct{}, max(maxCalls, 1)), calls: map[uint64]*call{}}
}

// register gives c an ID, once the server has room for it.
func (cc *clientConn) register(ctx context.Context, c *call) error {
	select {
	case cc.slots <- struct{}{}:
	case <-cc.stream.ctx.Done():
		return cc.stream.err()
	case <-ctx.Done():
		return cc.sendError(ctx, false, ctx.Err())
	}
	cc.mu.Lock()
	defer cc.mu.Unlock()
	if err := cc.stream.err(); err != nil {
		return err
	}
	cc.lastID++
	c.conn, c.id, c.done = cc, cc.lastID, make(chan struct{})
	cc.calls[c.id] = c
	return nil
}

// take removes a call and frees its slot. It returns nil if there is no such call.
func (cc *clientConn) take(id uint64) *call {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	c := cc.calls[id]
	if c != nil {
		delete(cc.calls, id)
		<-cc.slots // never waits
	}
	return c
}

// cancel asks the server to end c's handler. c keeps its slot until the server answers.
func (c *call) cancel() {
	cc := c.conn
	cc.mu.Lock()
	needed := !c.cancelled && cc.calls[c.id] == c
	c.cancelled = true
	cc.mu.Unlock()
	if needed {
		cc.stream.writer.post(header{kind: cancelFrame, id: c.id})
	}
}

// sendError describes a send that was ended by ctx or by the stream's failure.
func (cc *clientConn) sendError(ctx context.Context, begun bool, err error) error {
	if err == ctx.Err() { //nolint:errorlint // A stream's failure comes described; this comes bare.
		err = unavailable(cc.stream.peerAddr, err)
	}
	if begun {
		return outcomeUnknown(err)
	}
	return err
}

// run delivers replies until the connection ends, and then fails the calls that are left.
func (cc *clientConn) run() {
	var err error
	for err == nil {
		err = cc.deliverReply()
	}
	err = outcomeUnknown(cc.stream.fail(err))
	cc.mu.Lock()
	defer cc.mu.Unlock()
	for _, c := range cc.calls {
		c.err = err
		close(c.done)
	}
	cc.calls = nil
}

func (cc *clientConn) deliverReply() error {
	h, err := cc.stream.reader.next()
	if err != nil {
		return err
	}
	if h.kind != replyFrame && h.kind != failureFrame {
		return unexpectedFrame(h)
	}
	body, err := cc.stream.reader.ownBody(h)
	if err != nil {
		return err
	}
	c := cc.take(h.id)
	if c == nil {
		return fmt.Errorf("the peer answered call %d, which is not in flight", h.id)
	}
	c.reply, c.body = h, body
	close(c.done)
	return nil
}
