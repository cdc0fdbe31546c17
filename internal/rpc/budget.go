package rpc

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/replog/replog/internal/errcode"
)

const (
	// A message of up to freeBytes costs less than its goroutine and is not counted, so
	// heartbeats do not queue behind other connections' bulk.
	freeBytes = 1 << 10
	// connectionShares is how many connections it takes to use up a server's budget.
	connectionShares = 4
)

// budget is one connection's claim on a server's MaxInFlightBytes. A request is charged in full
// before its body is read, since requests charged in part could wait for each other for ever.
type budget struct {
	total, share           *semaphore.Weighted
	totalBytes, shareBytes int64
	maxWait                time.Duration
}

func newBudget(total *semaphore.Weighted, totalBytes int64, maxWait time.Duration) *budget {
	shareBytes := max(totalBytes/connectionShares, 1)
	return &budget{
		total: total, totalBytes: totalBytes,
		share: semaphore.NewWeighted(shareBytes), shareBytes: shareBytes,
		maxWait: maxWait,
	}
}

// charges are capped so that a request larger than a limit can run alone.
func (b *budget) charges(size int) (share, total int64) {
	return min(int64(size), b.shareBytes), min(int64(size), b.totalBytes)
}

func (b *budget) acquireRequest(ctx context.Context, size int) error {
	if size <= freeBytes {
		return nil
	}
	share, total := b.charges(size)
	if b.acquire(ctx, b.share, share) {
		if b.acquire(ctx, b.total, total) {
			return nil
		}
		b.share.Release(share)
	}
	return fmt.Errorf("%w: a request of %d bytes found no room within MaxInFlightBytes (%d) for %v",
		errcode.ErrUnavailable, size, b.totalBytes, b.maxWait)
}

func (b *budget) acquire(ctx context.Context, from *semaphore.Weighted, n int64) bool {
	if from.TryAcquire(n) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, b.maxWait)
	defer cancel()
	return from.Acquire(ctx, n) == nil
}

func (b *budget) releaseRequest(size int) {
	if size > freeBytes {
		share, total := b.charges(size)
		b.share.Release(share)
		b.total.Release(total)
	}
}
