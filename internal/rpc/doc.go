// Package rpc carries messages and calls over a transport's connections. It owns the handshake,
// framing, liveness and the limits on what a peer can make this process hold. It knows nothing of
// what is said, and never retries.
//
// A message has a control part, encoded by package wire, and a payload of raw bytes, which is
// written from the caller's buffers unless it is small. [Dial] and [Serve] give a plain [Stream]
// of messages. [Client] and [Server] multiplex calls on one.
//
// A call's error says how far it got:
//   - errcode.ErrUnavailable alone: no byte of it can have reached the peer.
//   - with errcode.ErrOutcomeUnknown: the handler may have run, or may yet.
//   - [ErrTooLarge] or [ErrUnknownMethod] alone: no handler ran, and trying again will not help.
//   - anything else is the handler's error, as errcode.ToWire carries it.
package rpc
