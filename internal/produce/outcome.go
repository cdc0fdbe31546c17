package produce

import (
	"errors"
	"fmt"
	"slices"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/replica"
)

// giveUp fails a batch, as not written if it is absent and otherwise as unknown.
func (p *partition) giveUp(b *batch, reason error) {
	if b.absent() {
		p.unnumber(b)
		p.resolve(b, -1, p.notWritten(reason))
		return
	}
	p.numbering.spent = p.numbering.spent || b.numbered
	p.resolve(b, -1, p.unknown(reason))
}

// resolve settles a batch's outcome and frees its records.
func (p *partition) resolve(b *batch, offset int64, err error) {
	b.abandonAttempt()
	b.closed, b.resolved, b.offset, b.err = true, true, offset, err
	if b.lent == nil {
		p.producer.buffers.put(b.contents.buffer)
	}
	b.contents = contents{}
	p.release(b.dataBytes)
	p.wakeWaiters(b)
	if err != nil && b.unheard > 0 {
		p.producer.noteFailure(b.unheard, err)
	}
}

// finish has the callbacks of a resolved batch run, after those of earlier ones.
func (p *partition) finish(b *batch) {
	if b.callbacks == 0 && !p.delivering {
		p.release(b.slotBytes)
		p.markDelivered(b)
		return
	}
	p.finished = append(p.finished, b)
	if !p.delivering {
		p.delivering = true
		p.producer.goroutines.Go(p.deliver)
	}
}

// deliver runs callbacks until none is left. The batches behind the current one stay charged to the
// budget, so that slow callbacks slow the senders.
func (p *partition) deliver() {
	p.mu.Lock()
	for len(p.finished) > 0 {
		b := p.finished[0]
		p.finished = slices.Delete(p.finished, 0, 1)
		p.release(b.slotBytes)
		p.mu.Unlock()
		for i, slot := range b.slots {
			if _, isWaiter := slot.(*waiter); slot != nil && !isWaiter {
				slot.Done(p.position(b.offsetOf(i)), b.err)
			}
		}
		p.mu.Lock()
		p.markDelivered(b)
	}
	p.delivering = false
	p.mu.Unlock()
}

func (p *partition) markDelivered(b *batch) {
	clear(b.slots)
	p.producer.slots.put(b.slots)
	b.slots = nil
	p.delivered++
	for len(p.flushes) > 0 && p.flushes[0].batches <= p.delivered {
		close(p.flushes[0].done)
		p.flushes = slices.Delete(p.flushes, 0, 1)
	}
	if p.delivered == p.created {
		p.producer.deactivate(p)
	}
}

func (p *partition) position(offset int64) Position {
	return Position{Topic: p.name.Topic, Partition: p.name.Partition, Offset: offset}
}

func (p *partition) notWritten(reason error) error {
	return fmt.Errorf("partition %s: not written: %w", p.name, reason)
}

func (p *partition) unknown(reason error) error {
	if errors.Is(reason, replica.ErrOutcomeUnknown) {
		return fmt.Errorf("partition %s: %w", p.name, reason)
	}
	return fmt.Errorf("partition %s: %w: %w", p.name, replica.ErrOutcomeUnknown, reason)
}

// refuse is the error for a record that never got into a batch.
func (p *partition) refuse(reason error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.notWritten(p.withCause(reason))
}

// withCause adds to the reason why a wait ended what the partition was held up by.
func (p *partition) withCause(reason error) error {
	switch {
	case p.cause != nil:
		return fmt.Errorf("%w; the partition's last failure: %w", reason, withoutDoubt(p.cause))
	case p.sending != nil && p.sending.batch != nil, len(p.queue) > 0 && p.queue[0].attempt != nil:
		return fmt.Errorf("%w; no answer from the leader: %w", reason, errcode.ErrUnavailable)
	}
	return reason
}

// withoutDoubt returns err, but not matching ErrOutcomeUnknown: one request's doubt must not be
// passed on to a record that it did not carry.
func withoutDoubt(err error) error {
	if !errors.Is(err, replica.ErrOutcomeUnknown) {
		return err
	}
	doubt, flat := errcode.ToWire(replica.ErrOutcomeUnknown).Codes[0], errcode.ToWire(err)
	flat.Codes = slices.DeleteFunc(flat.Codes, func(code string) bool { return code == doubt })
	return flat
}
