package replica

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/internal/wake"
)

// lane reads and sends a feed's partitions that are in one of the leader's directories, so that a
// read that hangs holds up no other directory.
type lane struct {
	feed *feed
	// readingSince is when the running read of a log began, in Unix nanoseconds, or 0.
	readingSince atomic.Int64

	mu    sync.Mutex
	queue []*cursor
	wake  chan struct{}
	soon  *time.Timer
	armed bool
}

// laneOf needs a cursor that is no orphan.
func (f *feed) laneOf(c *cursor) *lane { return f.lanes[c.partition.Load().dir.index] }

func (f *feed) sendFrame(msg *leaderMessage, payload []byte) error {
	f.sending <- struct{}{}
	defer func() { <-f.sending }()
	f.m.counters.replicationOut.Add(uint64(len(payload)))
	return rpc.Send(f.stream, msg, payload)
}

// sendNow has the cursor served at once.
func (f *feed) sendNow(c *cursor) {
	l := f.laneOf(c)
	l.mu.Lock()
	l.enqueue(c)
	l.mu.Unlock()
	wake.Signal(l.wake)
}

// sendSoon has the cursor served with the next frame, or after watermarkDelay.
func (f *feed) sendSoon(c *cursor) {
	l := f.laneOf(c)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.enqueue(c)
	if !l.armed {
		l.armed = true
		l.soon.Reset(watermarkDelay)
	}
}

func (l *lane) enqueue(c *cursor) {
	if !c.queued {
		c.queued = true
		l.queue = append(l.queue, c)
	}
}

func (l *lane) next() *cursor {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 0 {
		return nil
	}
	c := l.queue[0]
	l.queue[0], l.queue, c.queued = nil, l.queue[1:], false
	return c
}

func (l *lane) queueLength() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue)
}

func (l *lane) send(ctx context.Context) error {
	var msg leaderMessage
	var payload []byte
	for {
		select {
		case <-l.wake:
		case <-l.soon.C:
			l.mu.Lock()
			l.armed = false
			l.mu.Unlock()
		case <-ctx.Done():
			return nil
		}
		// One turn for each cursor that is queued now. Those with more to send queue again.
		for turns := l.queueLength(); turns > 0; {
			msg.Chunks, payload = msg.Chunks[:0], payload[:0]
			for ; turns > 0 && len(payload) < feedFrameBytes && len(msg.Chunks) < maxMessageEntries; turns-- {
				msg.Chunks, payload = l.next().fill(msg.Chunks, payload)
			}
			if len(msg.Chunks) == 0 {
				continue
			}
			if err := l.feed.sendFrame(&msg, payload); err != nil {
				return err
			}
		}
		if cap(payload) > 4*feedFrameBytes {
			payload = nil
		}
	}
}
