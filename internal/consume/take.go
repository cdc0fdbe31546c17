package consume

import (
	"context"
	"fmt"
	"time"

	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// openBatch is the batch being taken from. It stays at the head of its cursor's queue until all of
// it has been taken.
type openBatch struct {
	cursor  *cursor // nil if there is none
	batch   log.Batch
	epoch   int32
	records []log.Record // part of Reader.decoded
	next    int          // the first of records not yet taken
	all     bool         // records runs to the end of the batch
}

func (o *openBatch) close() { *o = openBatch{} }

// lastTake is what Untake needs.
type lastTake struct {
	cursor *cursor // nil if it cannot be undone
	before Offset
	count  int
}

// Take waits for records, fills in run with up to limit of them, and counts them as handed out.
// Partitions take turns, a batch at a time.
//
// An error about a partition comes after its records. After a *Jump the partition is read from its
// new position. If ctx ends, the error also says why a partition cannot be read, if one cannot.
func (r *Reader) Take(ctx context.Context, run *Run, limit int) error {
	for ctx.Err() == nil {
		if err := r.take(run, limit, false); err != nil || len(run.Records) > 0 {
			return err
		}
		select {
		case <-r.arrived:
		case <-r.ctx.Done():
		case <-ctx.Done():
		}
	}
	if trouble := r.trouble(); trouble != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), trouble)
	}
	return ctx.Err()
}

// TakeMore is Take without waiting. It leaves run empty if nothing is at hand or an error is next.
func (r *Reader) TakeMore(run *Run, limit int) { _ = r.take(run, limit, true) }

func (r *Reader) take(run *Run, limit int, recordsOnly bool) error {
	run.Records = nil
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last = lastTake{}
	for !r.closed {
		if r.open.next < len(r.open.records) {
			r.takeOpen(run, limit)
			return nil
		}
		r.finishOpen()
		c := r.ready.first
		if c == nil {
			clear(r.decoded[:r.dirty]) // an idle reader should not keep old answers alive
			r.dirty = 0
			return nil
		}
		if len(c.queue) == 0 && c.notice != nil && recordsOnly {
			return nil
		}
		r.ready.pop()
		if len(c.queue) > 0 {
			r.openNext(c)
		} else if c.notice != nil {
			return r.takeNotice(c)
		}
	}
	return errClosed
}

func (r *Reader) takeOpen(run *Run, limit int) {
	o, c := &r.open, r.open.cursor
	records := o.records[o.next:][:min(limit, len(o.records)-o.next)]
	o.next += len(records)
	r.last = lastTake{c, c.taken, len(records)}
	c.taken.At, c.taken.LeaderEpoch = records[len(records)-1].Offset+1, o.epoch
	*run = Run{c.tp, c.taken.TopicID, o.epoch, records, max(r.heldRecords-o.next, 0)}
}

// openNext decodes c's next batch, letting go of mu meanwhile.
func (r *Reader) openNext(c *cursor) {
	batch, _, _ := log.NextBatch(c.queue[0].data) // verified when it came
	generation, from := c.generation, c.taken.At
	r.mu.Unlock()
	records, all, err := decode(r.cfg.Codec, r.decoded[:0], c.tp, batch, from)
	r.mu.Lock()
	r.decoded, r.dirty = records, max(r.dirty, len(records))
	switch {
	case c.generation != generation:
	case err != nil:
		r.rewind(c)
		r.report(c, err, nil)
	default:
		r.open = openBatch{cursor: c, batch: batch, epoch: batch.LeaderEpoch(), records: records, all: all}
		c.history = c.history.with(r.open.epoch, batch.BaseOffset())
	}
}

// finishOpen steps past the open batch, including any offsets at its end that have no record.
func (r *Reader) finishOpen() {
	c := r.open.cursor
	if c == nil {
		return
	}
	if batch := r.open.batch; r.open.all {
		c.taken.At, c.taken.LeaderEpoch = batch.NextOffset(), r.open.epoch
		head := &c.queue[0]
		head.data, head.records = head.data[len(batch):], head.records-batch.Count()
		r.heldRecords -= batch.Count()
		if len(head.data) == 0 {
			r.dequeue(c)
		}
	}
	r.open.close()
	if len(c.queue) > 0 || c.notice != nil {
		r.list(c)
	}
}

func (r *Reader) takeNotice(c *cursor) error {
	n, past := c.notice, c.history
	c.notice = nil
	if n.resume == nil {
		c.retryAt = time.Now().Add(errorPause)
	} else if r.moveTo(c, *n.resume); c.taken.LeaderEpoch != replica.NoEpoch {
		c.history = past.before(c.taken.At) // the fork may turn out to lie further back
	}
	r.restart(c)
	return n.err
}

// Untake gives back the records of the last Take, so that they come again. It does nothing if
// their partition has since been moved or dropped.
func (r *Reader) Untake() {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.last
	if r.last = (lastTake{}); last.cursor == nil {
		return
	}
	last.cursor.taken = last.before
	if r.open.cursor == last.cursor {
		r.open.next -= last.count
		return
	}
	r.rewind(last.cursor)
	r.restart(last.cursor)
}

func (r *Reader) trouble() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.topics {
		if t.trouble != nil {
			return t.trouble
		}
		if t.loaded && t.state == nil {
			return fmt.Errorf("topic %q: %w", t.name, replica.ErrUnknownTopic)
		}
		for _, c := range t.cursors {
			if c.trouble != nil && !c.paused {
				return fmt.Errorf("partition %s: %w", c.tp, c.trouble)
			}
		}
	}
	return nil
}
