package rpc

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/transport"
)

// A connection starts with a hello from the dialler and one in answer. This envelope never changes:
//
//	"rrpc" | size (2 bytes, big-endian) | hello, encoded by package wire
//
// Both sides then speak the highest version that both ranges hold. Each judges the pair of hellos
// for itself, and so can explain a mismatch in its own words.
const (
	helloMagic       = "rrpc"
	helloPrefixBytes = len(helloMagic) + 2

	// tlsAlert is how a TLS listener's answer to plaintext begins.
	tlsAlert = "\x15\x03"

	oldestVersion = 1
	newestVersion = 1
)

type hello struct {
	MinVersion, MaxVersion int
	Cluster                string
	IdleTimeout            time.Duration
	MaxControlBytes        int64
	MaxPayloadBytes        int64
	MaxCalls               int32
	// Refusal is set by an accepting side that is about to close the connection.
	Refusal *errcode.Wire
}

func (h hello) limits() frameLimits {
	return frameLimits{min(h.MaxControlBytes, math.MaxInt32), min(h.MaxPayloadBytes, math.MaxInt32)}
}

func (e *endpoint) hello() hello {
	return hello{
		MinVersion:      oldestVersion,
		MaxVersion:      newestVersion,
		Cluster:         e.Cluster(),
		IdleTimeout:     e.IdleTimeout,
		MaxControlBytes: int64(e.MaxControlBytes),
		MaxPayloadBytes: int64(e.MaxPayloadBytes),
		MaxCalls:        int32(min(e.MaxCalls, math.MaxInt32)),
	}
}

// greet is the dialling side of the handshake.
func (e *endpoint) greet(conn net.Conn) (peer hello, err error) {
	own := e.hello()
	if err := e.writeHello(conn, own); err != nil {
		return peer, err
	}
	if peer, err = e.readHello(conn); err != nil {
		return peer, err
	}
	return peer, agree(own, peer)
}

// answer is the accepting side of the handshake. Its hello is its first Write, and a single one,
// which is what transport.Network.Mute lets through.
func (e *endpoint) answer(conn net.Conn, refusal error) (peer hello, err error) {
	if err := conn.SetDeadline(time.Now().Add(e.IdleTimeout)); err != nil {
		return peer, err
	}
	if peer, err = e.readHello(conn); err != nil {
		return peer, err
	}
	own := e.hello()
	own.Refusal = errcode.ToWire(refusal)
	if err := e.writeHello(conn, own); err != nil {
		return peer, err
	}
	if refusal != nil {
		return peer, refusal
	}
	return peer, agree(own, peer)
}

func agree(own, peer hello) error {
	switch {
	case max(own.MinVersion, peer.MinVersion) > min(own.MaxVersion, peer.MaxVersion):
		return fmt.Errorf("%w: the peer speaks versions %d to %d and this side %d to %d; upgrade the older one",
			ErrIncompatible, peer.MinVersion, peer.MaxVersion, own.MinVersion, own.MaxVersion)
	case own.Cluster != "" && peer.Cluster != "" && own.Cluster != peer.Cluster:
		return fmt.Errorf("%w: the peer belongs to cluster %.64q and this side to %q; check the addresses",
			errcode.ErrWrongCluster, peer.Cluster, own.Cluster)
	}
	return peer.Refusal.Err()
}

func (e *endpoint) writeHello(w io.Writer, h hello) error {
	b, err := wire.Append(e.codec, append([]byte(helloMagic), 0, 0), &h)
	if err != nil {
		return err
	}
	size := len(b) - helloPrefixBytes
	if size > math.MaxUint16 {
		return fmt.Errorf("%w: the handshake has %d bytes; shorten the cluster ID", ErrTooLarge, size)
	}
	binary.BigEndian.PutUint16(b[len(helloMagic):], uint16(size))
	_, err = w.Write(b)
	return err
}

func (e *endpoint) readHello(r io.Reader) (h hello, err error) {
	var prefix [helloPrefixBytes]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return h, fmt.Errorf("handshake: %w", err)
	}
	if string(prefix[:len(tlsAlert)]) == tlsAlert {
		return h, fmt.Errorf("%w: the peer speaks TLS and this side does not; use transport.TLS", transport.ErrHandshake)
	}
	if string(prefix[:len(helloMagic)]) != helloMagic {
		return h, fmt.Errorf("%w: the peer began with %q; check that the address is a node's", ErrIncompatible, prefix)
	}
	b := make([]byte, binary.BigEndian.Uint16(prefix[len(helloMagic):]))
	if _, err := io.ReadFull(r, b); err != nil {
		return h, fmt.Errorf("handshake: %w", err)
	}
	err = wire.Decode(e.codec, b, &h)
	return h, err
}
