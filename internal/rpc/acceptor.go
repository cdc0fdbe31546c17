package rpc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"

	"github.com/replog/replog/internal/accept"
	"github.com/replog/replog/internal/errcode"
)

// maxRefusals bounds the connections over the limit that are being told so. More are just closed.
const maxRefusals = 64

// Acceptor serves the streams of one listener.
type Acceptor struct {
	endpoint *endpoint
	listener net.Listener
	handle   func(context.Context, *Stream)
	// Only the accept loop raises these counts.
	served, refusing atomic.Int64

	ctx      context.Context
	cancel   context.CancelFunc
	routines sync.WaitGroup
}

// Serve accepts streams from l, which it then owns, and returns at once. It runs handle on a
// goroutine for each, and closes the stream when handle returns. handle's context ends when the
// stream breaks or is closed.
func Serve(l net.Listener, o Options, handle func(ctx context.Context, s *Stream)) *Acceptor {
	return newEndpoint(o).serve(l, handle)
}

func (e *endpoint) serve(l net.Listener, handle func(context.Context, *Stream)) *Acceptor {
	a := &Acceptor{endpoint: e, listener: l, handle: handle}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	a.routines.Go(func() { accept.Loop(a.ctx, l, e.Logger, a.admit) })
	return a
}

// Close closes the listener and every stream, and waits for the handlers.
func (a *Acceptor) Close() error {
	err := a.listener.Close()
	a.cancel()
	a.routines.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (a *Acceptor) admit(conn net.Conn) {
	count, refusal := &a.served, error(nil)
	if limit := a.endpoint.MaxConnections; a.served.Load() >= int64(limit) {
		if a.refusing.Load() >= maxRefusals {
			_ = conn.Close()
			return
		}
		count, refusal = &a.refusing, fmt.Errorf("the node is at its MaxConnections of %d; share or close clients", limit)
	}
	count.Add(1)
	a.routines.Go(func() {
		defer count.Add(-1)
		a.serveConn(conn, refusal)
	})
}

func (a *Acceptor) serveConn(conn net.Conn, refusal error) {
	e, peerAddr := a.endpoint, conn.RemoteAddr().String()
	stop := context.AfterFunc(a.ctx, func() { _ = conn.Close() })
	peer, err := e.answer(conn, refusal)
	if !stop() || err != nil {
		_ = conn.Close()
		level := slog.LevelDebug
		if refusal != nil || errors.Is(err, errcode.ErrWrongCluster) || errors.Is(err, ErrIncompatible) {
			level = slog.LevelWarn
		}
		e.Logger.Log(a.ctx, level, "turned a connection away", "peer", peerAddr, "error", err)
		return
	}
	s := e.newStream(conn, peerAddr, peer, e.StallTimeout)
	defer context.AfterFunc(a.ctx, func() { _ = s.fail(errcode.ErrClosed) })()
	a.handle(s.ctx, s)
	_ = s.Close()
}
