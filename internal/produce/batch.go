package produce

import (
	"slices"
	"time"

	"github.com/replog/replog/log"
)

// batch is a run of records that are sent, and succeed or fail, together.
type batch struct {
	due    time.Time // when its linger ends and its delivery timeout starts
	closed bool      // it takes no more records

	contents  contents
	dataBytes int // charged to the budget for contents
	// lent is the attempt that uses contents without the mutex, to encode them or inside Append.
	lent *attempt

	// slots has each record's Callback, which is nil, the user's or a *waiter.
	slots     []Callback
	slotBytes int // charged to the budget for slots and for the batch itself
	callbacks int // slots that are the user's
	unheard   int // slots that are nil
	waiting   int // waiters whose Send has not ended
	withdrawn int // waiters whose record is to be taken out

	numbered bool
	id       log.Producer
	// round rises when the identity is taken back. Attempts of earlier rounds mean nothing.
	round      int
	attempt    *attempt // the one whose answer is awaited
	unanswered int      // attempts of this round that have not returned, abandoned ones too
	doubt      bool     // an attempt of this round returned without a refusal
	failures   int

	resolved bool
	offset   int64 // of the first record; -1 if there is none
	err      error
}

// absent reports whether the batch is in no log, and will not get there unless it is sent again.
func (b *batch) absent() bool { return !b.doubt && b.unanswered == 0 }

func (b *batch) abandonAttempt() {
	if b.attempt != nil {
		b.attempt.cancel()
		b.attempt = nil
	}
}

func (b *batch) add(r *log.Record, done Callback) {
	b.contents.builder.Add(*r)
	b.slots = append(b.slots, done)
	b.count(done)
}

func (b *batch) count(slot Callback) {
	switch slot := slot.(type) {
	case nil:
		b.unheard++
	case *waiter:
		if slot.batch = b; !slot.hasEnded {
			b.waiting++
		}
	default:
		b.callbacks++
	}
}

// recount follows a change to slots.
func (b *batch) recount() {
	b.callbacks, b.unheard, b.waiting = 0, 0, 0
	for _, slot := range b.slots {
		b.count(slot)
	}
}

// dropWithdrawn removes the slots of withdrawn records, and returns where they were.
func (b *batch) dropWithdrawn() (dropped []int) {
	if b.withdrawn == 0 {
		return nil
	}
	for i, slot := range b.slots {
		if isWithdrawn(slot) {
			dropped = append(dropped, i)
		}
	}
	b.slots, b.withdrawn = slices.DeleteFunc(b.slots, isWithdrawn), 0
	return dropped
}

func isWithdrawn(slot Callback) bool {
	w, ok := slot.(*waiter)
	return ok && w.withdrawn
}

// offsetOf returns the offset of the i-th record of a resolved batch.
func (b *batch) offsetOf(i int) int64 {
	if b.offset < 0 {
		return -1
	}
	return b.offset + int64(i)
}
