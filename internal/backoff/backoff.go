// Package backoff paces retries.
package backoff

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/wake"
)

// Backoff yields pauses that double from Min up to Max, each shortened by up to a quarter at random.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.Min), b.Max)
	return b.last - rand.N(b.last/4+1)
}

// Reset makes the next pause the shortest.
func (b *Backoff) Reset() { b.last = 0 }

// Wait sleeps for the next pause and reports whether ctx is still alive.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Sleep waits for d or the end of ctx, and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	wake.Await(ctx, nil, d)
	return ctx.Err() == nil
}

// Retry repeats an idempotent call while it fails for a passing reason. When ctx ends first, the
// error wraps both the context's error and the last real cause.
func Retry(ctx context.Context, call func() error) error {
	pace := Backoff{Min: 2 * time.Millisecond, Max: 100 * time.Millisecond}
	var cause error
	for {
		err := call()
		switch {
		case err == nil:
			return nil
		case ctx.Err() == nil && !errcode.Transient(err):
			return err
		case ctx.Err() == nil || cause == nil:
			cause = err
		}
		if !pace.Wait(ctx) {
			return fmt.Errorf("%w: %w", ctx.Err(), cause)
		}
	}
}
