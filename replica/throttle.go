package replica

import (
	"cmp"
	"maps"
	"sync"
	"time"
)

// A throttle bounds how fast a leader works off the backlog of a replica that a move adds. What
// producers write meanwhile is sent on top, so the backlog shrinks at the throttle's rate however
// busy the partition is. A throttled fetch never holds up its connection: it is skipped until a
// timer queues it again.

// throttleSlices is in how many parts a second's bytes are handed out.
const throttleSlices = 10

// pacer shares each rate among a node's fetches that have it, in the order in which they ask. Rates
// are kept apart, or a slow move would set the pace of a fast one.
type pacer struct {
	mu     sync.Mutex
	booked map[int64]time.Time // until when, by rate
}

// reserve returns when some bytes may be sent.
func (p *pacer) reserve(bytes, perSecond int64, now time.Time) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The time that the last bytes took to send counts towards these. Time spent idle does not.
	maps.DeleteFunc(p.booked, func(_ int64, until time.Time) bool { return now.Sub(until) > time.Second/throttleSlices })
	if p.booked == nil {
		p.booked = map[int64]time.Time{}
	}
	p.booked[perSecond] = cmp.Or(p.booked[perSecond], now).Add(time.Duration(bytes * int64(time.Second) / perSecond))
	return p.booked[perSecond]
}

// allowance is what a throttled fetch may be sent. The partition's mu guards it.
type allowance struct {
	rate int64
	// balance is negative after a batch that was larger than it.
	balance int64
	// credited is the partition's count of written bytes when balance last took them in.
	credited int64
	// reserved bytes join the balance at due, when timer fires.
	reserved int64
	due      time.Time
	timer    *time.Timer
}

// throttle returns the rate that a follower is held to, or 0. It needs mu and a leadership.
func (p *partition) throttle(node NodeID) int64 {
	if !p.state.Move.Adds(node) || p.lead.inISR(node) || p.lead.isProposed(node) {
		return 0
	}
	return p.state.Move.BytesPerSecond
}

// allowed returns how many bytes the cursor may read now. If that is none, it will be queued again.
// It needs the partition's mu.
func (c *cursor) allowed(p *partition) int {
	node := c.feed.hello.From.Node
	if p.lead.progressOf(node) == nil { // It has heard of its move, and so of the throttle, before this node.
		return 0
	}
	rate := p.throttle(node)
	if c.allowance != nil && c.allowance.rate != rate { // A new rate does not wait for the old one.
		c.dropAllowance()
	}
	if rate <= 0 {
		return feedFrameBytes
	}
	if c.allowance == nil {
		c.allowance = &allowance{rate: rate, credited: p.writtenBytes}
	}
	a, now := c.allowance, time.Now()
	a.balance, a.credited = a.balance+p.writtenBytes-a.credited, p.writtenBytes
	if !now.Before(a.due) {
		a.balance, a.reserved = a.balance+a.reserved, 0
	}
	if a.balance <= 0 && a.reserved == 0 {
		a.reserved = min(max(rate/throttleSlices, 1), feedFrameBytes)
		a.due = p.m.pacer.reserve(a.reserved, rate, now)
		a.timer = time.AfterFunc(a.due.Sub(now), func() { c.feed.sendNow(c) })
	}
	return int(min(max(a.balance, 0), feedFrameBytes))
}

// charge and dropAllowance need the partition's mu.
func (c *cursor) charge(bytes int) {
	if c.allowance != nil {
		c.allowance.balance -= int64(bytes)
	}
}

func (c *cursor) dropAllowance() {
	if c.allowance != nil && c.allowance.timer != nil {
		c.allowance.timer.Stop()
	}
	c.allowance = nil
}
