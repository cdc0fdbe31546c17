package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/replog/replog/internal/rpc"
)

const (
	// feedFrameBytes is how much a leader reads before it sends. A frame ends on a batch, so it
	// can be larger.
	feedFrameBytes = 1 << 20
	// watermarkDelay is how long a new high watermark waits for batches to travel with.
	watermarkDelay = 10 * time.Millisecond
)

// feed is the leader's end of the stream from one follower. The follower pushes back by not
// reading, so a feed holds one frame at most.
type feed struct {
	m      *Manager
	hello  hello
	stream *rpc.Stream
	// orphans are fetches of partitions that this node has not heard of yet. Manager.mu guards it.
	orphans map[PartitionID]*cursor
	// readingSince is when the running read of a log began, in Unix nanoseconds, or 0.
	readingSince atomic.Int64

	mu    sync.Mutex
	queue []*cursor
	wake  chan struct{}
	soon  *time.Timer
	armed bool
}

// Serve answers the followers that connect to l, until the Manager is closed, which closes l. Call
// it at most once.
func (m *Manager) Serve(l net.Listener) {
	acceptor := rpc.Serve(l, m.rpc, func(ctx context.Context, stream *rpc.Stream) {
		if err := m.serveFollower(ctx, stream); err != nil && ctx.Err() == nil {
			m.logger.Debug("follower's connection ended", "error", err)
		}
	})
	if !m.spawn(func() { <-m.ctx.Done(); _ = acceptor.Close() }) {
		_ = acceptor.Close()
	}
}

func (m *Manager) serveFollower(ctx context.Context, stream *rpc.Stream) error {
	f := &feed{m: m, stream: stream, orphans: map[PartitionID]*cursor{}, wake: make(chan struct{}, 1)}
	if _, err := rpc.Receive(stream, &f.hello); err != nil {
		return err
	}
	if f.hello.To != m.id {
		return fmt.Errorf("node %d dialled node %d at the address of node %d", f.hello.From.Node, f.hello.To, m.id)
	}
	f.soon = time.NewTimer(watermarkDelay)
	defer f.soon.Stop()
	m.mu.Lock()
	m.feeds[f] = struct{}{}
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		delete(m.feeds, f)
		m.mu.Unlock()
	}()
	return duplex(ctx, stream, f.send, f.receive)
}

// duplex runs both directions of a stream until either fails or ctx ends.
func duplex(ctx context.Context, stream *rpc.Stream, send, receive func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { cancel(send(ctx)) })
	wg.Go(func() { cancel(receive(ctx)) })
	<-ctx.Done()
	_ = stream.Close()
	wg.Wait()
	return context.Cause(ctx)
}

func (f *feed) receive(context.Context) error {
	cursors := map[ticket]*cursor{}
	defer func() {
		for _, c := range cursors {
			c.close()
		}
	}()
	var msg followerMessage
	for {
		if _, err := rpc.Receive(f.stream, &msg); err != nil {
			return err
		}
		for _, t := range msg.Ended {
			if c := cursors[t]; c != nil {
				delete(cursors, t)
				c.close()
			}
		}
		for _, fetch := range msg.Fetches {
			if len(cursors) >= 2*MaxPartitions || cursors[fetch.Ticket] != nil {
				return errors.New("follower repeats a ticket or holds too many")
			}
			cursors[fetch.Ticket] = openCursor(f, fetch)
		}
		for _, ack := range msg.Acks {
			if c := cursors[ack.Ticket]; c != nil {
				c.acknowledge(ack)
			}
		}
	}
}

// sendNow has the cursor served at once.
func (f *feed) sendNow(c *cursor) {
	f.mu.Lock()
	f.enqueue(c)
	f.mu.Unlock()
	signal(f.wake)
}

// sendSoon has the cursor served with the next frame, or after watermarkDelay.
func (f *feed) sendSoon(c *cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.enqueue(c)
	if !f.armed {
		f.armed = true
		f.soon.Reset(watermarkDelay)
	}
}

func (f *feed) enqueue(c *cursor) {
	if !c.queued {
		c.queued = true
		f.queue = append(f.queue, c)
	}
}

func (f *feed) next() *cursor {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.queue) == 0 {
		return nil
	}
	c := f.queue[0]
	f.queue[0], f.queue, c.queued = nil, f.queue[1:], false
	return c
}

func (f *feed) queueLength() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.queue)
}

func (f *feed) send(ctx context.Context) error {
	var msg leaderMessage
	var payload []byte
	for {
		select {
		case <-f.wake:
		case <-f.soon.C:
			f.mu.Lock()
			f.armed = false
			f.mu.Unlock()
		case <-ctx.Done():
			return nil
		}
		// One turn for each cursor that is queued now. Those with more to send queue again.
		for turns := f.queueLength(); turns > 0; {
			msg.Chunks, payload = msg.Chunks[:0], payload[:0]
			for ; turns > 0 && len(payload) < feedFrameBytes && len(msg.Chunks) < maxMessageEntries; turns-- {
				msg.Chunks, payload = f.next().fill(msg.Chunks, payload)
			}
			if len(msg.Chunks) == 0 {
				continue
			}
			if err := rpc.Send(f.stream, &msg, payload); err != nil {
				return err
			}
		}
		if cap(payload) > 4*feedFrameBytes {
			payload = nil
		}
	}
}
