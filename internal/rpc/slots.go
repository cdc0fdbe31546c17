package rpc

import "context"

// ownCalls is how many calls a connection may have under way however busy the others are.
const ownCalls = 16

// slots bound the requests of one connection that are not yet answered. Each has a place in all,
// and one in either own or shared.
type slots struct {
	all, own chan struct{}
	shared   chan struct{} // the server's
}

func newSlots(maxCalls int, shared chan struct{}) slots {
	return slots{all: make(chan struct{}, maxCalls), own: make(chan struct{}, ownCalls), shared: shared}
}

// acquire returns what to pass to release, or nil if ctx ends first.
func (s slots) acquire(ctx context.Context) (pool chan struct{}) {
	select {
	case s.all <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	select {
	case s.own <- struct{}{}:
		return s.own
	default:
	}
	select {
	case s.own <- struct{}{}:
		return s.own
	case s.shared <- struct{}{}:
		return s.shared
	case <-ctx.Done():
		<-s.all
		return nil
	}
}

func (s slots) release(pool chan struct{}) {
	<-pool
	<-s.all
}
