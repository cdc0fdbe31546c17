package portmux

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// service is where one service's connections meet its listener.
type service struct {
	muxCtx  context.Context
	conns   chan net.Conn
	waiting chan struct{} // a slot for each connection not yet accepted

	mu sync.Mutex
	// listener is the present one, the last one closed, or the one that the first Listen will give.
	listener *listener
	listened bool
}

func newService(ctx context.Context) *service {
	s := &service{muxCtx: ctx, conns: make(chan net.Conn), waiting: make(chan struct{}, maxPending)}
	s.listener = s.newListener()
	return s
}

func (s *service) newListener() *listener {
	l := &listener{conns: s.conns}
	l.ctx, l.cancel = context.WithCancel(s.muxCtx)
	return l
}

func (s *service) listen(addr net.Addr) (net.Listener, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.muxCtx.Err() != nil:
		return nil, fmt.Errorf("listen on %s: %w", addr, net.ErrClosed)
	case s.listener.ctx.Err() != nil:
		s.listener = s.newListener()
	case s.listened:
		return nil, fmt.Errorf("listen on %s: the service already has a listener", addr)
	}
	s.listened, s.listener.addr = true, addr
	return s.listener, nil
}

func (s *service) deliver(conn net.Conn) error {
	select {
	case s.waiting <- struct{}{}:
		defer func() { <-s.waiting }()
	default:
		return fmt.Errorf("%d connections already wait for its service", maxPending)
	}
	s.mu.Lock()
	l := s.listener
	s.mu.Unlock()
	select {
	case s.conns <- conn:
		return nil
	case <-l.ctx.Done():
		return errors.New("its service has stopped")
	case <-time.After(pendingTimeout):
		return fmt.Errorf("its service did not accept it within %v", pendingTimeout)
	}
}

type listener struct {
	addr   net.Addr
	conns  <-chan net.Conn
	ctx    context.Context
	cancel context.CancelFunc
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	if l.ctx.Err() == nil {
		select {
		case conn := <-l.conns:
			return conn, nil
		case <-l.ctx.Done():
		}
	}
	return nil, fmt.Errorf("accept on %s: %w", l.addr, net.ErrClosed)
}

func (l *listener) Close() error {
	l.cancel()
	return nil
}
