package consume

import (
	"time"

	"github.com/replog/replog/internal/wake"
	"github.com/replog/replog/replica"
)

// Reserve assigns a partition that has no position until Begin or Seek, and is not read until
// Release.
func (r *Reader) Reserve(tp replica.TopicPartition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed && r.cursor(tp) == nil {
		s := Start{undecided: true}
		c := r.newCursor(r.ensureTopic(tp.Topic, s), tp.Partition, s)
		c.held = true
	}
}

// Begin gives a reserved partition its position, unless Seek has.
func (r *Reader) Begin(tp replica.TopicPartition, s Start) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.cursor(tp); c != nil && c.start.undecided {
		r.moveTo(c, s)
		r.restart(c)
	}
}

// Release has a reserved partition read.
func (r *Reader) Release(tp replica.TopicPartition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.cursor(tp); c != nil {
		if c.held = false; c.notice != nil {
			r.list(c)
		}
		r.restart(c)
	}
}

// Withdraw hands out nothing more of a partition, and ends the context of its handler. What has
// been handed out can still be finished.
func (r *Reader) Withdraw(tp replica.TopicPartition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.cursor(tp); c != nil {
		c.held = true
		r.rewind(c)
		c.taker.interrupt()
	}
}

// SetSuspended keeps Take, but not Serve, from handing out anything. Fetching goes on.
func (r *Reader) SetSuspended(suspended bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.suspended = suspended
	wake.Signal(r.shared.arrived)
}

// SetDeadline has nothing handed out from t on. The taker looks at the clock itself, because after
// a pause of the process it may run before any timer does.
func (r *Reader) SetDeadline(t time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.attended.Before(r.deadline) {
		for c := range r.cursors {
			wake.Signal(c.taker.arrived)
		}
	}
	r.deadline = t
}

// Stop has Take and Serve return err from now on. Positions stay until Close.
func (r *Reader) Stop(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.stopped = err
	}
	r.stopTaking()
}

// barred reports whether t must wait, whatever is at hand.
func (r *Reader) barred(t *taker) bool {
	if !r.deadline.IsZero() && !r.attended.Before(r.deadline) {
		return true
	}
	if t.service != nil {
		return t.service.ctx.Err() != nil
	}
	return r.suspended
}
