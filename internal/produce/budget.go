package produce

import (
	"math/bits"
	"sync"
)

// budget bounds the memory of a producer's batches. It counts the capacity of their buffers.
//
// A partition may never hold more than it leaves free. So those that are stuck cannot take all, and
// the others go on.
type budget struct {
	mu          sync.Mutex
	limit, used int
	freed       chan struct{} // made by a refusal, closed by the next release
}

// reserve takes n bytes for a partition that has held already. If it cannot, it returns a channel
// that is closed when it is worth asking again. A partition with nothing may overdraw what is left,
// so that a message of any size gets its turn.
func (b *budget) reserve(held, n int) (freed <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if free := b.limit - b.used; held == 0 && free > 0 || held+n <= free-n {
		b.used += n
		return nil
	}
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	return b.freed
}

// overdraw takes n bytes whether or not they are free, for records that were already let in.
func (b *budget) overdraw(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += n
}

func (b *budget) release(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= n
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

func (b *budget) free() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limit - b.used
}

func (b *budget) exhausted() bool { return b.free() <= 0 }

// pool recycles slices whose capacities are powers of two. What lies unused goes to the garbage
// collector.
type pool[T any] struct {
	classes [32]sync.Pool
}

// roundUp returns the least power of two that is at least n, which must be positive.
func roundUp(n int) int { return 1 << bits.Len(uint(n-1)) }

// get returns an empty slice of the given capacity, which roundUp gave.
func (p *pool[T]) get(capacity int) []T {
	if s, ok := p.classes[bits.TrailingZeros(uint(capacity))].Get().(*[]T); ok {
		return *s
	}
	return make([]T, 0, capacity)
}

func (p *pool[T]) put(s []T) {
	s = s[:0]
	p.classes[bits.TrailingZeros(uint(cap(s)))].Put(&s)
}
