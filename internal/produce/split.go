package produce

import (
	"slices"

	"github.com/replog/replog/log"
)

// divisible reports whether b's records can be sent in other batches without being stored twice.
func (b *batch) divisible() bool {
	return len(b.slots) > 1 && b.absent() && b.lent == nil && b.withdrawn == 0
}

// split moves the second half of a batch that a leader found too large into a new one behind it.
// Halves that are still too large are refused and split in their turn, so that in the end only a
// record that is too large by itself fails.
func (p *partition) split(b *batch) {
	half := len(b.slots) / 2
	front, back, err := p.producer.divide(b.contents.encoded, half)
	if err != nil {
		p.giveUp(b, err)
		return
	}
	p.unnumber(b)
	p.probing = true
	rest := &batch{due: b.due, closed: true, failures: b.failures, contents: back, dataBytes: cap(back.buffer)}
	rest.slots = append(p.producer.slots.get(roundUp(len(b.slots)-half)), b.slots[half:]...)
	rest.slotBytes = batchBytes + cap(rest.slots)*slotBytes
	clear(b.slots[half:])
	p.producer.buffers.put(b.contents.buffer)
	charge := cap(front.buffer) + rest.dataBytes + rest.slotBytes
	p.heldBytes += charge
	p.producer.budget.overdraw(charge)
	p.release(b.dataBytes)
	b.slots, b.contents, b.dataBytes = b.slots[:half], front, cap(front.buffer)
	b.recount()
	rest.recount()
	p.insertBehind(b, rest)
	p.withdrawLeavers(rest)
}

// insertBehind queues rest after b, and has the flushes that wait for b wait for it too.
func (p *partition) insertBehind(b, rest *batch) {
	i := slices.Index(p.queue, b)
	place := p.created - uint64(len(p.queue)-1-i)
	for j := range p.flushes {
		if p.flushes[j].batches >= place {
			p.flushes[j].batches++
		}
	}
	p.queue = slices.Insert(p.queue, i+1, rest)
	p.created++
}

// divide returns the first n records of a batch, and the others.
func (p *Producer) divide(encoded log.Batch, n int) (front, back contents, _ error) {
	var records []log.Record
	for record, err := range p.codec.Records(encoded) {
		if err != nil {
			return front, back, err
		}
		records = append(records, record)
	}
	return p.contentsOf(records[:n]), p.contentsOf(records[n:]), nil
}

// contentsOf builds the records twice, first to learn the size of the buffer that they need.
func (p *Producer) contentsOf(records []log.Record) (c contents) {
	var trial log.Builder
	for _, r := range records {
		trial.Add(r)
	}
	c.buffer = p.buffers.get(roundUp(trial.Size()))
	c.builder.Reset(c.buffer)
	for _, r := range records {
		c.builder.Add(r)
	}
	return c
}
