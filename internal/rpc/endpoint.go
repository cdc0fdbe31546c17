package rpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/transport"
)

// endpoint is what the connections of one Client, Server or Acceptor share.
type endpoint struct {
	Options
	codec  *wire.Codec
	frames sync.Pool // of *outFrame
}

func newEndpoint(o Options) *endpoint {
	e := &endpoint{Options: o.withDefaults(), codec: wire.NewCodec()}
	e.frames.New = func() any { return &outFrame{head: make([]byte, headerBytes, 512)} }
	return e
}

// Dial opens a stream to addr. ctx bounds the dial and the handshake alone. Every error matches
// errcode.ErrUnavailable, and also its cause, such as transport.ErrRefused,
// errcode.ErrWrongCluster or ErrIncompatible.
func Dial(ctx context.Context, t transport.Transport, addr string, o Options) (*Stream, error) {
	e := newEndpoint(o)
	conn, peer, err := e.dial(ctx, t, addr)
	if err != nil {
		return nil, err
	}
	return e.newStream(conn, addr, peer, e.StallTimeout), nil
}

func (e *endpoint) dial(ctx context.Context, t transport.Transport, addr string) (net.Conn, hello, error) {
	bounded, cancel := context.WithTimeout(ctx, e.IdleTimeout)
	defer cancel()
	conn, err := t.Dial(bounded, addr)
	if err == nil {
		stop := context.AfterFunc(bounded, func() { _ = conn.Close() })
		var peer hello
		if peer, err = e.greet(conn); stop() && err == nil {
			return conn, peer, nil
		}
		_ = conn.Close()
	}
	// The caller must not mistake the timeout set here for the end of its own context.
	if ctx.Err() != nil {
		err = ctx.Err()
	} else if bounded.Err() != nil || errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer to a dial, which may take %v", e.IdleTimeout)
	}
	return nil, hello{}, unavailable(addr, err)
}
