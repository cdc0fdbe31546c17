package kafka

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// allowanceBytes of each budget are every connection's own, so that heartbeats and other small
	// calls never wait behind large ones.
	allowanceBytes = 16 << 10
	// entryBytes covers one item of a request as decoded, as passed to the node, and as answered.
	entryBytes = 512
	// Frames of up to 1<<maxRecycledBits bytes are used again.
	maxRecycledBits = 22
)

// memory holds a Server's budgets. A request draws on them in this order, and waits for nothing
// while it holds decoding, so no two requests can wait for each other.
type memory struct {
	frames   pool // requests as they were sent
	decoding pool // their bytes other than records, while they are decoded: kmsg can make 200 of one
	requests pool // requests as decoded
	surveys  pool // turns to gather a reply that may list a whole group or cluster
	replies  pool // replies, from before they are gathered until they are sent

	spare [maxRecycledBits + 1]sync.Pool // of *[]byte, by the logarithm of their size
}

type pool struct {
	size int64
	*semaphore.Weighted
}

func newMemory(l limits) *memory {
	sized := func(size int64) pool { return pool{size, semaphore.NewWeighted(size)} }
	return &memory{
		frames: sized(l.frameBytes), decoding: sized(maxStructureBytes), requests: sized(l.requestBytes),
		surveys: sized(maxSurveys), replies: sized(l.replyBytes),
	}
}

// buffer returns size bytes, which may be given to recycle.
func (m *memory) buffer(size int) []byte {
	class := bits.Len(uint(size - 1))
	if class > maxRecycledBits {
		return make([]byte, size)
	}
	if spare, ok := m.spare[class].Get().(*[]byte); ok {
		return (*spare)[:size]
	}
	return make([]byte, size, 1<<class)
}

func (m *memory) recycle(buffer []byte) {
	if class := bits.Len(uint(cap(buffer))) - 1; class >= 0 && class <= maxRecycledBits {
		m.spare[class].Put(&buffer)
	}
}

// budget is one connection's way to a pool.
type budget struct {
	pool
	own atomic.Int64 // how much of the allowance is in use
}

// try is take without the wait.
func (b *budget) try(n int) (grant, bool) {
	if b.own.Add(int64(n)) <= allowanceBytes {
		return grant{budget: b, size: int64(n)}, true
	}
	b.own.Add(-int64(n))
	if size := min(int64(n), b.size); b.TryAcquire(size) {
		return grant{budget: b, size: size, shared: true}, true
	}
	return grant{}, false
}

// take waits until there is room for n bytes. More than the pool holds takes all of it.
func (b *budget) take(ctx context.Context, n int) (g grant, err error) {
	g, granted := b.try(n)
	if !granted {
		err = b.enlarge(ctx, &g, n)
	}
	return g, err
}

// enlarge adds n bytes of the pool to a grant that has none of the allowance.
func (b *budget) enlarge(ctx context.Context, g *grant, n int) error {
	more := min(int64(n), b.size-g.size)
	if err := b.Acquire(ctx, more); err != nil {
		return err
	}
	*g = grant{budget: b, size: g.size + more, shared: true}
	return nil
}

// grant is what was taken from a budget. Its zero value holds nothing.
type grant struct {
	budget *budget
	size   int64
	shared bool
}

// shrink gives back all but n bytes.
func (g *grant) shrink(n int) {
	surplus := g.size - int64(n)
	switch {
	case surplus <= 0:
		return
	case g.shared:
		g.budget.Release(surplus)
	default:
		g.budget.own.Add(-surplus)
	}
	g.size = int64(n)
}

func (g *grant) release() { g.shrink(0) }
