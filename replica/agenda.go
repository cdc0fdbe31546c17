package replica

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/replog/replog/internal/wake"
)

// appointment is a time at which to look at a partition. The zero value is none.
type appointment struct {
	at        time.Time
	serial    uint64
	partition *partition
}

// agenda keeps the appointments of all partitions with one timer, so that waiting costs nothing.
// It may be used with a partition's mu held.
type agenda struct {
	wake chan struct{}

	mu     sync.Mutex
	serial uint64
	queue  *btree.BTreeG[appointment]
}

func newAgenda() *agenda {
	const degree = 16
	return &agenda{wake: make(chan struct{}, 1), queue: btree.NewG(degree, func(a, b appointment) bool {
		return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.serial, b.serial)) < 0
	})}
}

func (a *agenda) add(p *partition, at time.Time) appointment {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.serial++
	made := appointment{at, a.serial, p}
	a.queue.ReplaceOrInsert(made)
	if first, _ := a.queue.Min(); first == made {
		wake.Signal(a.wake)
	}
	return made
}

func (a *agenda) cancel(made appointment) {
	if made.partition != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.queue.Delete(made)
	}
}

// first returns the earliest appointment, and removes it if it is due.
func (a *agenda) first() (first appointment, due bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	first, found := a.queue.Min()
	if due = found && !first.at.After(time.Now()); due {
		a.queue.DeleteMin()
	}
	return first, due
}

// run calls keep with each appointment as it falls due.
func (a *agenda) run(ctx context.Context, keep func(*partition, appointment)) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		first, due := a.first()
		if due {
			keep(first.partition, first)
			continue
		}
		if timer.Stop(); first.partition != nil {
			timer.Reset(time.Until(first.at))
		}
		select {
		case <-timer.C:
		case <-a.wake:
		case <-ctx.Done():
		}
	}
}
