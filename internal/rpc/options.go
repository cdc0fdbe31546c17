package rpc

import (
	"cmp"
	"log/slog"
	"time"
)

// Options configure one side of a connection. The zero value works. Each side tells the other its
// limits in the handshake, so the two need not agree.
type Options struct {
	// Cluster returns this side's cluster ID at each handshake. Nil or "" means that it is not
	// known yet, and matches any.
	Cluster func() string
	// Logger defaults to none.
	Logger *slog.Logger

	// IdleTimeout is how long the peer may be silent while this side waits to read. It also bounds
	// a dial with its handshake. Default: 10s.
	IdleTimeout time.Duration
	// StallTimeout bounds how long a peer that is alive may take to read a frame, or to finish
	// sending a request; each 8 MiB of the frame earns it as long again. It also bounds a request's
	// wait for MaxInFlightBytes. A Client's writes are bounded by their contexts instead, since a
	// busy Server stops reading on purpose. Default: 30s.
	StallTimeout time.Duration
	// OrderedTimeout bounds how long an ordered handler may hold up the requests behind it. The
	// connection is then ended, so that they can be sent again on another. Default: no bound.
	OrderedTimeout time.Duration

	// MaxControlBytes bounds the control part of a message that this side receives. Default: 8 MiB.
	// At most LargeControlBytes.
	MaxControlBytes int
	// MaxPayloadBytes bounds the payload of a message that this side receives. Default: 65 MiB, for
	// the largest batch. At most 1 GiB.
	MaxPayloadBytes int

	// MaxConnections bounds the connections of one listener. More are refused. Default: 4,096.
	MaxConnections int
	// MaxCalls bounds the calls that a Server runs for one connection. Beyond 16 for each, all
	// connections together get four times as many. More wait. Default: 8,192.
	MaxCalls int
	// MaxInFlightBytes bounds the requests that a Server holds, and separately its replies that wait
	// to be read. One connection gets a quarter of each, or a single message if that is larger.
	// Messages of up to 1 KiB are bounded by MaxCalls alone. Default: 256 MiB.
	MaxInFlightBytes int64
}

// LargeControlBytes is the highest MaxControlBytes, for those who receive a cluster's metadata.
const LargeControlBytes = 64 << 20

func (o Options) withDefaults() Options {
	if o.Cluster == nil {
		o.Cluster = func() string { return "" }
	}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.IdleTimeout = positiveOr(o.IdleTimeout, 10*time.Second)
	o.StallTimeout = positiveOr(o.StallTimeout, 30*time.Second)
	o.MaxControlBytes = min(positiveOr(o.MaxControlBytes, 8<<20), LargeControlBytes)
	o.MaxPayloadBytes = min(positiveOr(o.MaxPayloadBytes, 65<<20), 1<<30)
	o.MaxConnections = positiveOr(o.MaxConnections, 4096)
	o.MaxCalls = positiveOr(o.MaxCalls, 8192)
	o.MaxInFlightBytes = positiveOr(o.MaxInFlightBytes, 256<<20)
	return o
}

func positiveOr[T ~int | ~int64](v, fallback T) T {
	if v > 0 {
		return v
	}
	return fallback
}

// transferTime is how long a peer may take over size bytes, given the StallTimeout.
func transferTime(stall time.Duration, size int) time.Duration {
	return stall + stall/8*time.Duration(size>>20)
}
