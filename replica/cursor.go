package replica

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/replog/replog/log"
)

// cursor is the leader's side of one standing fetch.
type cursor struct {
	feed                      *feed
	fetch                     standingFetch
	durable, start, compacted atomic.Int64 // as the follower last reported them
	// partition is nil while the cursor is an orphan.
	partition atomic.Pointer[partition]
	queued    bool // guarded by its lane's mu

	// The partition's mu guards the rest.

	// lead is the leadership under which the fetch was examined and is served.
	lead *leadership
	// fork, once set, ends the fetch: nothing that the follower says counts.
	fork          *EpochEnd
	next          int64
	sentWatermark int64
	sentStart     int64
	sentHorizon   int64
	allowance     *allowance // nil unless the fetch is throttled
}

func openCursor(f *feed, fetch standingFetch) *cursor {
	c := &cursor{feed: f, fetch: fetch, next: fetch.Offset}
	c.store(fetch.Durable, fetch.Clean)
	f.m.mu.Lock()
	p := f.m.partitions[fetch.Partition]
	if p == nil {
		f.orphans[fetch.Partition] = c
	}
	c.partition.Store(p)
	f.m.mu.Unlock()
	if p != nil {
		p.attach(c)
	}
	return c
}

// compare orders the fetches of one follower by age.
func (c *cursor) compare(other *cursor) int {
	a, b := c.feed.hello, other.feed.hello
	return cmp.Or(cmp.Compare(a.From.NodeEpoch, b.From.NodeEpoch), cmp.Compare(c.fetch.Ticket, other.fetch.Ticket),
		cmp.Compare(a.Dial, b.Dial))
}

// attach serves a new fetch. If the follower has heard of a leader epoch before this node has, the
// fetch waits until that epoch begins.
func (p *partition) attach(c *cursor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuseIfEarly(c)
	if p.keep(c) && p.lead != nil {
		p.examine(c)
		p.review()
	}
}

// keep stores c in place of the follower's earlier fetch, and reports false if there is a later
// one. It needs mu, or a partition that nobody else has seen.
func (p *partition) keep(c *cursor) bool {
	i := slices.IndexFunc(p.cursors, func(old *cursor) bool { return old.feed.hello.From.Node == c.feed.hello.From.Node })
	switch {
	case i < 0:
		p.cursors = append(p.cursors, c)
	case p.cursors[i].compare(c) < 0:
		p.cursors[i].lead = nil
		p.cursors[i] = c
	default:
		return false
	}
	return true
}

func (c *cursor) close() {
	m := c.feed.m
	m.mu.Lock()
	if c.feed.orphans[c.fetch.Partition] == c {
		delete(c.feed.orphans, c.fetch.Partition)
	}
	m.mu.Unlock()
	if p := c.partition.Load(); p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.serves(c) {
			p.lead.left(c.feed.hello.From.Node)
		}
		c.lead = nil
		c.dropAllowance()
		p.cursors = slices.DeleteFunc(p.cursors, func(other *cursor) bool { return other == c })
	}
}

// examine starts to serve a fetch of the present leader epoch. It needs mu and a leadership.
func (p *partition) examine(c *cursor) {
	if c.fetch.LeaderEpoch != p.roleEpoch || c.feed.hello.From.Node == p.m.id {
		return
	}
	c.lead = p.lead
	c.fork = findFork(p.log, c.fetch.Offset, c.fetch.LastEpoch)
	p.count(c)
	c.feed.sendNow(c)
}

// count credits the follower with what it has acknowledged, if its log is known to match.
func (p *partition) count(c *cursor) {
	if c.fork == nil {
		p.noteCleanliness(c.feed.hello.From.Node, cleanliness{Start: c.start.Load(), Compacted: c.compacted.Load()})
		p.lead.reached(c.feed.hello.From, c.durable.Load(), time.Now())
	}
}

func (c *cursor) store(durable int64, clean cleanliness) {
	c.durable.Store(durable)
	c.start.Store(clean.Start)
	c.compacted.Store(clean.Compacted)
}

func (c *cursor) acknowledge(ack durableAck) {
	c.store(ack.Durable, ack.Clean)
	p := c.partition.Load()
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.serves(c) {
		p.count(c)
		p.review()
	}
}

func (p *partition) serves(c *cursor) bool { return c.lead != nil && c.lead == p.lead }

// fill adds to a frame what the follower has not been sent yet.
func (c *cursor) fill(chunks []chunk, payload []byte) ([]chunk, []byte) {
	p := c.partition.Load()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.serves(c) {
		return chunks, payload
	}
	out := chunk{Ticket: c.fetch.Ticket, Start: p.log.Start()}
	if c.fork == nil && c.next < out.Start {
		c.fork = &EpochEnd{Epoch: NoEpoch, Offset: out.Start}
	}
	if c.fork != nil {
		out.Fork, c.lead = c.fork, nil
		return append(chunks, out), payload
	}
	if c.next < p.lead.end {
		before := len(payload)
		payload = c.readBatches(p, payload)
		out.Bytes = len(payload) - before
		c.charge(out.Bytes)
	}
	out.HighWatermark, out.Horizon = p.highWatermark, p.cleaning.horizon
	if !p.serves(c) || out.Bytes == 0 && out.HighWatermark == c.sentWatermark && out.Start == c.sentStart && out.Horizon == c.sentHorizon {
		return chunks, payload
	}
	c.sentWatermark, c.sentStart, c.sentHorizon = out.HighWatermark, out.Start, out.Horizon
	return append(chunks, out), payload
}

// readBatches appends the follower's next batches to payload. It needs the partition's mu, which it
// releases for the read.
func (c *cursor) readBatches(p *partition, payload []byte) []byte {
	from, end, maxBytes := c.next, p.lead.end, c.allowed(p)
	if maxBytes == 0 {
		return payload
	}
	p.mu.Unlock()
	c.feed.laneOf(c).readingSince.Store(time.Now().UnixNano())
	grown, err := p.log.Read(payload, from, end, maxBytes)
	c.feed.laneOf(c).readingSince.Store(0)
	p.checkStorage(err)
	p.mu.Lock()

	if !p.serves(c) { // The log may have been cut and rewritten meanwhile.
		return payload
	}
	p.readFailed = err != nil && !errors.Is(err, log.ErrOutOfRange) // The start may have moved.
	if err != nil || len(grown) == len(payload) {
		c.feed.sendSoon(c)
		return payload
	}
	if c.next = nextOffset(grown[len(payload):]); c.next < p.lead.end {
		c.feed.sendNow(c)
	}
	return grown
}

// nextOffset returns the offset after the last of some whole batches.
func nextOffset(batches []byte) (next int64) {
	for {
		batch, rest, err := log.NextBatch(batches)
		if err != nil {
			return next
		}
		if next, batches = batch.NextOffset(), rest; len(rest) == 0 {
			return next
		}
	}
}
