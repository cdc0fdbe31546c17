package produce

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/replog/replog/log"
)

// A new producer ID fences nothing, so it is taken at a moment when nothing needs fencing. These
// start the wait for that moment long before the epoch or the sequence would overflow.
const (
	renewalEpoch    = math.MaxInt16 / 2
	renewalSequence = math.MaxInt32 / 2
)

// numbering hands out one partition's batch identities. The numbered batches of a queue are its
// first unresolved ones, and share an ID and an epoch.
type numbering struct {
	started bool
	next    log.Producer
	// spent is set when the epoch must number no more batches.
	spent bool
	// worn is set when the ID is due for renewal, and a batch of this epoch has fenced all earlier ones.
	worn bool
}

// mustDrain reports whether the next identity starts afresh, and so has to wait for all earlier batches.
func (n *numbering) mustDrain() bool { return n.spent || n.worn }

func (n *numbering) take(records int) log.Producer {
	switch {
	case n.spent && n.next.Epoch < math.MaxInt16:
		*n = numbering{started: true, next: log.Producer{ID: n.next.ID, Epoch: n.next.Epoch + 1}}
	case !n.started || n.mustDrain():
		*n = numbering{started: true, next: log.Producer{ID: rand.Int64()}}
	}
	id := n.next
	n.next.Sequence += int32(records)
	return id
}

func (n *numbering) acknowledged() {
	n.worn = n.scarceEpochs() || n.next.Sequence >= renewalSequence
}

func (n *numbering) scarceEpochs() bool { return n.next.Epoch >= renewalEpoch }

// unnumber takes back the identity of an absent batch and of those behind it, which cannot have
// been written without it. If a copy of one of them may still be on its way, the epoch is spent, so
// that the gap before that copy is never filled.
func (p *partition) unnumber(first *batch) {
	if !first.numbered {
		return
	}
	p.numbering.next.Sequence = first.id.Sequence
	for _, b := range p.queue[slices.Index(p.queue, first):] {
		if b.resolved {
			continue
		}
		if !b.numbered {
			break
		}
		p.numbering.spent = p.numbering.spent || !b.absent()
		b.abandonAttempt()
		b.numbered, b.doubt, b.unanswered = false, false, 0
		b.round++
	}
}

// unnumberAbsent leaves only those batches numbered that may have been written.
func (p *partition) unnumberAbsent() {
	if i := slices.IndexFunc(p.queue, func(b *batch) bool { return !b.resolved && b.absent() }); i >= 0 {
		p.unnumber(p.queue[i])
	}
}
