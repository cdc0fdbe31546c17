package rpc

import (
	"context"
	"net"
)

type peerKey struct{}

// PeerAddr returns the RemoteAddr of the connection that a handler's context belongs to, and nil
// for any other context.
func PeerAddr(ctx context.Context) net.Addr {
	addr, _ := ctx.Value(peerKey{}).(net.Addr)
	return addr
}

// Refuse answers the handshake of an accepted connection with reason, which becomes the dialler's
// error. The caller closes conn.
func Refuse(conn net.Conn, reason error) {
	_, _ = newEndpoint(Options{}).answer(conn, reason) // It can only fail.
}
