package produce

import (
	"context"
	"time"
)

// waiter is the slot of a synchronous Send. Its partition's mutex guards it.
type waiter struct {
	batch *batch
	// reason is why the Send no longer wants its record sent: the error of its context.
	reason error
	// withdrawn is set if the record will be taken out of the batch before any further attempt.
	withdrawn bool

	ended    chan struct{} // closed once position and err are set
	hasEnded bool
	position Position
	err      error
}

// Done ends the Send. Unlike a user's callback it never waits, so it is called under the mutex.
func (w *waiter) Done(position Position, err error) {
	w.position, w.err, w.hasEnded = position, err, true
	close(w.ended)
}

func (p *partition) endWait(w *waiter, offset int64, err error) {
	w.batch.waiting--
	p.waking++
	w.Done(p.position(offset), err)
}

func (p *partition) wakeWaiters(b *batch) {
	for i := 0; b.waiting > 0; i++ {
		if w, ok := b.slots[i].(*waiter); ok && !w.hasEnded {
			p.endWait(w, b.offsetOf(i), b.err)
		}
	}
}

// await returns the outcome of a Send.
func (p *partition) await(ctx context.Context, w *waiter) (Position, error) {
	select {
	case <-w.ended:
	case <-ctx.Done():
		if p.tryToLeave(w, ctx.Err()) {
			select {
			case <-w.ended:
			case <-time.After(answerGrace):
			}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	left := !w.hasEnded
	if left {
		p.leaveInDoubt(w)
	}
	if p.waking--; left || p.waking == 0 && len(p.queue) > 0 {
		p.advance()
	}
	return w.position, w.err
}

// tryToLeave withdraws the record if it can. It reports whether an answer that would allow that
// is worth waiting for.
func (p *partition) tryToLeave(w *waiter, reason error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.hasEnded {
		return false
	}
	w.reason = reason
	if w.batch.absent() {
		p.withdraw(w)
		p.advance()
		return false
	}
	return p.expectsRefusal(w.batch)
}

// withdraw takes a record out of an absent batch.
func (p *partition) withdraw(w *waiter) {
	b := w.batch
	err := p.notWritten(p.withCause(w.reason))
	p.unnumber(b)
	w.withdrawn = true
	if !w.hasEnded {
		p.endWait(w, -1, err)
	}
	if b.withdrawn++; b.withdrawn == len(b.slots) {
		p.resolve(b, -1, err)
	}
}

// withdrawLeavers withdraws the records whose Sends could not while an attempt was under way.
func (p *partition) withdrawLeavers(b *batch) {
	for i := 0; !b.resolved && b.absent() && i < len(b.slots); i++ {
		if w, ok := b.slots[i].(*waiter); ok && w.reason != nil && !w.withdrawn {
			p.withdraw(w)
		}
	}
}

// leaveInDoubt ends a Send whose record has gone out. A batch that nobody waits for any more is
// given up, so that it holds up neither later sends nor Close, unless the batches numbered behind
// it need it or the epoch that this costs is scarce.
func (p *partition) leaveInDoubt(w *waiter) {
	b := w.batch
	if b.absent() {
		p.withdraw(w)
		return
	}
	p.endWait(w, -1, p.unknown(p.withCause(w.reason)))
	needed := b.numbered && p.numbering.next.Sequence != b.id.Sequence+int32(len(b.slots))
	if b.waiting+b.callbacks+b.unheard == 0 && !needed && !p.numbering.scarceEpochs() {
		p.giveUp(b, w.reason)
	}
}
