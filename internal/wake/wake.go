// Package wake holds the ways in which one goroutine ends another's wait.
package wake

import (
	"context"
	"time"
)

// Signal leaves a token in a channel of capacity one, unless one is there.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Await reports whether event, which may be nil, comes before limit has passed or ctx ends.
func Await(ctx context.Context, event <-chan struct{}, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-event:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

// Either returns a context like ctx that also ends when other does.
func Either(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	if other.Err() != nil {
		cancel()
	}
	return ctx, func() {
		stop()
		cancel()
	}
}
