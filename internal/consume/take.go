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

// taker is the state of one goroutine that takes records.
type taker struct {
	arrived chan struct{}      // holds a token if there may be more to take
	decoded []log.Record       // scratch space
	dirty   int                // how much of decoded points at old records
	service *service           // nil for Reader.shared
	cancel  context.CancelFunc // ends a lane
	// oversized is true if a lane's last batch was larger than its quota.
	oversized bool

	// These are under Reader.mu.
	ready turns // the cursors that may have something to take
	open  openBatch
	last  lastTake
	left  bool      // last is to be undone when the taker comes back
	lent  []*cursor // those taken from since it last came back
}

func newTaker() *taker { return &taker{arrived: make(chan struct{}, 1)} }

// Take finishes what was taken before, waits for records, and fills in run with up to limit of
// them. Partitions take turns, a batch at a time.
//
// An error about a partition comes after its records. After a *Jump the partition is read from its
// new position. If ctx ends, the error also says why a partition cannot be read, if one cannot.
func (r *Reader) Take(ctx context.Context, run *Run, limit int) error {
	if err := r.await(ctx, r.shared, run, limit); err != nil || len(run.Records) > 0 {
		return err
	}
	if trouble := r.trouble(); trouble != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), trouble)
	}
	return ctx.Err()
}

// await leaves run empty if ctx ends.
func (r *Reader) await(ctx context.Context, t *taker, run *Run, limit int) error {
	run.Records = nil
	r.mu.Lock()
	defer r.mu.Unlock()
	r.comeBack(t)
	for ctx.Err() == nil {
		if err := r.take(t, run, limit, false); err != nil || len(run.Records) > 0 {
			return err
		}
		r.waiting = t == r.shared
		r.mu.Unlock()
		select {
		case <-t.arrived:
		case <-r.taking.Done():
		case <-ctx.Done():
		}
		r.mu.Lock()
		r.waiting, r.attended = false, time.Now()
	}
	return nil
}

// TakeMore adds to what Take has handed out, without waiting. It leaves run empty if nothing is at
// hand or an error is next.
func (r *Reader) TakeMore(run *Run, limit int) {
	run.Records = nil
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attend()
	_ = r.take(r.shared, run, limit, true)
}

func (r *Reader) take(t *taker, run *Run, limit int, recordsOnly bool) error {
	t.last = lastTake{}
	for r.stopped == nil && !r.barred(t) {
		if t.open.next < len(t.open.records) {
			r.takeOpen(t, run, limit)
			return nil
		}
		r.finishOpen(t)
		c := t.ready.first
		if c == nil {
			clear(t.decoded[:t.dirty]) // an idle reader should not keep old answers alive
			if t.dirty = 0; t.oversized {
				t.decoded = nil
			}
			return nil
		}
		if len(c.queue) == 0 && c.notice != nil && recordsOnly {
			return nil
		}
		t.ready.pop()
		if len(c.queue) > 0 {
			r.openNext(t, c)
		} else if c.notice != nil && !c.held {
			return r.takeNotice(c)
		}
	}
	return r.stopped
}

func (r *Reader) takeOpen(t *taker, run *Run, limit int) {
	o, c := &t.open, t.open.cursor
	records := o.records[o.next:][:min(limit, len(o.records)-o.next)]
	o.next += len(records)
	t.last = lastTake{c, c.taken, len(records)}
	if r.takes++; !c.unfinished {
		c.unfinished, c.finished, t.lent = true, c.taken, append(t.lent, c)
	}
	c.taken.At, c.taken.LeaderEpoch = records[len(records)-1].Offset+1, o.epoch
	c.seen = c.seen.With(Span{records[0].Offset + 1, c.taken.At})
	*run = Run{c.tp, c.taken.TopicID, o.epoch, records, max(r.heldRecords-o.next, 0)}
}

// openNext decodes c's next batch, letting go of mu meanwhile.
func (r *Reader) openNext(t *taker, c *cursor) {
	batch, _, _ := log.NextBatch(c.queue[0].data) // verified when it came
	generation, from := c.generation, c.taken.At
	t.oversized = t.service != nil && len(batch) > r.quota()
	r.mu.Unlock()
	records, all, err := decode(r.cfg.Codec, t.decoded[:0], c.tp, batch, from)
	r.mu.Lock()
	t.decoded, t.dirty = records, max(t.dirty, len(records))
	switch {
	case c.generation != generation:
	case err != nil:
		r.rewind(c)
		r.report(c, err, nil)
	default:
		t.open = openBatch{cursor: c, batch: batch, epoch: batch.LeaderEpoch(), records: records, all: all}
		c.history = c.history.with(t.open.epoch, batch.BaseOffset())
	}
}

// finishOpen steps past the open batch, including any offsets at its end that have no record.
func (r *Reader) finishOpen(t *taker) {
	c := t.open.cursor
	if c == nil {
		return
	}
	if batch := t.open.batch; t.open.all {
		c.taken.At, c.taken.LeaderEpoch = batch.NextOffset(), t.open.epoch
		head := &c.queue[0]
		head.data, head.records = head.data[len(batch):], head.records-batch.Count()
		r.heldRecords -= batch.Count()
		if len(head.data) == 0 {
			r.dequeue(c)
		}
	}
	t.open.close()
	if len(c.queue) > 0 || c.notice != nil {
		r.list(c)
	}
}

func (r *Reader) takeNotice(c *cursor) error {
	n, past := c.notice, c.history
	c.notice, c.moved = nil, c.moved || n.resume != nil
	if n.resume == nil {
		c.retryAt = time.Now().Add(errorPause)
	} else if r.moveTo(c, *n.resume); c.taken.LeaderEpoch != replica.NoEpoch && len(past.before(c.taken.At)) > 0 {
		c.history = past.before(c.taken.At) // the fork may turn out to lie further back
	}
	r.restart(c)
	if s := c.taker.service; s != nil {
		s.fail(n.err) // before another lane can take a notice that nobody would see
	}
	return n.err
}

// Untake has the records of the last Take come again, unless they are finished before the next, or
// their partition is moved or dropped.
func (r *Reader) Untake() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shared.left = r.shared.last.cursor != nil; !r.shared.left {
		r.comeBack(r.shared)
	}
}

// undo gives back the records that t took last.
func (r *Reader) undo(t *taker) {
	last := t.last
	if t.last = (lastTake{}); last.cursor == nil {
		return
	}
	last.cursor.taken, last.cursor.unfinished = last.before, false
	if t.open.cursor == last.cursor {
		t.open.next -= last.count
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
