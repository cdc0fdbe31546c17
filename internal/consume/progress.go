package consume

import (
	"context"
	"math"
	"time"

	"github.com/replog/replog/replica"
)

// Progress is how far a partition has been read.
type Progress struct {
	// Placed is false while the position awaits Begin, a look-up or a Seek. Taken then means nothing.
	Placed bool
	// Taken is the place after all that has been handed out.
	Taken Offset
	// Unfinished is true if the taker of the last records has not come back for more.
	Unfinished bool
	// Finished is Taken less the unfinished records. It means something only if Moved is true.
	Finished Offset
	// Moved is true once a finished record, a Seek or a Jump has led to a known place.
	Moved bool
	// Seen spans the places after the records handed out, and those of Seek.
	Seen Span
}

// Span is the offsets from First to Last, both included.
type Span struct{ First, Last int64 }

func noSpan() Span { return Span{math.MaxInt64, -1} }

// With returns the least span that holds both.
func (s Span) With(other Span) Span { return Span{min(s.First, other.First), max(s.Last, other.Last)} }

// Holds reports whether offset is in s.
func (s Span) Holds(offset int64) bool { return s.First <= offset && offset <= s.Last }

func (c *cursor) progress() Progress {
	p := Progress{Placed: c.start.exact, Taken: c.taken, Unfinished: c.unfinished, Finished: c.taken, Seen: c.seen}
	if p.Moved = c.moved && (p.Placed || p.Unfinished); p.Unfinished {
		p.Finished = c.finished
	}
	return p
}

// Progress returns a partition's progress, which is zero unless it is assigned.
func (r *Reader) Progress(tp replica.TopicPartition) Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.cursor(tp); c != nil {
		return c.progress()
	}
	return Progress{}
}

// Finish counts the records that Take has handed out of a partition as finished, if all of them are
// before upTo, and returns its progress. Those of Serve are for their handler to finish.
func (r *Reader) Finish(tp replica.TopicPartition, upTo int64) Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.cursor(tp)
	if c == nil {
		return Progress{}
	}
	if c.taker == r.shared && c.taken.At <= upTo {
		r.finish(c)
	}
	return c.progress()
}

func (r *Reader) finish(c *cursor) {
	if !c.unfinished {
		return
	}
	if c.unfinished, c.moved = false, true; c.taker.last.cursor == c {
		c.taker.last = lastTake{}
	}
	if c.shed {
		c.shed = false
		r.restart(c)
	}
	r.progressed()
}

// comeBack settles what t has taken, because it asks for more.
func (r *Reader) comeBack(t *taker) {
	if t.left {
		t.left = false
		r.undo(t)
	}
	for _, c := range t.lent {
		r.finish(c)
	}
	clear(t.lent)
	t.lent = t.lent[:0]
	r.attend()
	r.progressed()
}

// attend spares a Reader without a deadline the cost of the clock.
func (r *Reader) attend() {
	if !r.deadline.IsZero() {
		r.attended = time.Now()
	}
}

// Takes returns a number that rises whenever records are handed out.
func (r *Reader) Takes() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.takes
}

// Serving reports whether Serve is running.
func (r *Reader) Serving() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.service != nil
}

// Unattended returns for how long neither Take nor Serve has run. It needs SetDeadline.
func (r *Reader) Unattended() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting || r.service != nil {
		return 0
	}
	return time.Since(r.attended)
}

// Await returns true once holds does, or false once ctx has ended. It asks again whenever a
// partition is moved, finished or dropped, and whenever a taker comes.
func (r *Reader) Await(ctx context.Context, holds func() bool) bool {
	for {
		r.mu.Lock()
		if r.progress == nil {
			r.progress = make(chan struct{})
		}
		progress := r.progress
		r.mu.Unlock()
		if holds() {
			return true
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return false
		}
	}
}

func (r *Reader) progressed() {
	if r.progress != nil {
		close(r.progress)
		r.progress = nil
	}
}
