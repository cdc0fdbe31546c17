package produce

import (
	"context"
	"errors"
	"fmt"

	"github.com/replog/replog/replica"
)

// flush is a wait for a partition to have delivered a number of batches.
type flush struct {
	batches uint64
	done    chan struct{}
}

// failures sums up failed records that had no callback. A Flush that reports some starts the next
// link, so a Flush that is already running still finds them, and a later one does not.
type failures struct {
	records int
	err     error // the first, unless a later one has an unknown outcome and it has not
	next    *failures
}

func (f *failures) add(records int, err error) {
	f.records += records
	if f.err == nil || errors.Is(err, replica.ErrOutcomeUnknown) && !errors.Is(f.err, replica.ErrOutcomeUnknown) {
		f.err = err
	}
}

// Flush waits until every record sent before it has an outcome and its callback has returned. It
// returns the failures that had no callback and that no earlier Flush returned.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	since := p.failures
	p.mu.Unlock()
	if err := p.drain(ctx); err != nil {
		return err
	}
	return p.reportFailures(since)
}

func (p *Producer) drain(ctx context.Context) error {
	parts := p.activePartitions()
	waits := make([]<-chan struct{}, len(parts))
	for i, part := range parts {
		waits[i] = part.startFlush()
	}
	for i, done := range waits {
		if done == nil {
			continue
		}
		select {
		case <-done:
		case <-ctx.Done():
			return parts[i].unflushed(ctx.Err())
		}
	}
	return nil
}

// startFlush returns a channel that is closed once all batches so far are delivered, or nil if
// they are.
func (p *partition) startFlush() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b := p.openBatch(); b != nil {
		p.closeBatch(b)
		p.advance()
	}
	if p.delivered == p.created {
		return nil
	}
	if n := len(p.flushes); n == 0 || p.flushes[n-1].batches != p.created {
		p.flushes = append(p.flushes, flush{batches: p.created, done: make(chan struct{})})
	}
	return p.flushes[len(p.flushes)-1].done
}

func (p *partition) unflushed(reason error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fmt.Errorf("flush: partition %s still has records under way: %w", p.name, p.withCause(reason))
}

func (p *Producer) noteFailure(records int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failures.add(records, err)
}

func (p *Producer) reportFailures(since *failures) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var sum failures
	for f := since; f != nil; f = f.next {
		sum.add(f.records, f.err)
	}
	if p.failures.records > 0 {
		p.failures.next = &failures{}
		p.failures = p.failures.next
	}
	if sum.records == 0 {
		return nil
	}
	return fmt.Errorf("%d of the records sent without a callback failed: %w", sum.records, sum.err)
}
