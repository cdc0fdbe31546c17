package rpc

import (
	"encoding/binary"
	"fmt"
)

// After the handshake, each direction is a sequence of frames. Numbers are big-endian.
//
//	0      1          2        4         12             16             20
//	+------+----------+--------+---------+--------------+--------------+---------+---------+
//	| kind | reserved | method | call ID | control size | payload size | control | payload |
//	+------+----------+--------+---------+--------------+--------------+---------+---------+
//
// A field that a kind has no use for is zero. Every request gets exactly one reply or failure,
// even if it is cancelled, so both sides count the same calls in flight.
const headerBytes = 20

type frameKind uint8

const (
	pingFrame    frameKind = iota + 1 // only shows that the sender is alive
	messageFrame                      // from Send
	requestFrame
	notifyFrame // a request that wants no reply
	cancelFrame
	replyFrame
	failureFrame // a reply whose control part is an errcode.Wire
)

type header struct {
	kind                       frameKind
	method                     uint16
	id                         uint64
	controlBytes, payloadBytes int
}

func (h header) bodyBytes() int { return h.controlBytes + h.payloadBytes }

func (h header) put(b []byte) {
	b[0], b[1] = byte(h.kind), 0
	binary.BigEndian.PutUint16(b[2:], h.method)
	binary.BigEndian.PutUint64(b[4:], h.id)
	binary.BigEndian.PutUint32(b[12:], uint32(h.controlBytes))
	binary.BigEndian.PutUint32(b[16:], uint32(h.payloadBytes))
}

func parseHeader(b []byte, limits frameLimits) (header, error) {
	control, payload := binary.BigEndian.Uint32(b[12:]), binary.BigEndian.Uint32(b[16:])
	if err := limits.check(int64(control), int64(payload)); err != nil {
		return header{}, err
	}
	h := header{
		kind:         frameKind(b[0]),
		method:       binary.BigEndian.Uint16(b[2:]),
		id:           binary.BigEndian.Uint64(b[4:]),
		controlBytes: int(control),
		payloadBytes: int(payload),
	}
	if (h.kind == pingFrame || h.kind == cancelFrame) && h.bodyBytes() > 0 {
		return header{}, fmt.Errorf("a frame of kind %d has a body", h.kind)
	}
	return h, nil
}

// split divides a frame's body. An empty payload is nil.
func (h header) split(body []byte) (control, payload []byte) {
	if h.payloadBytes == 0 {
		return body, nil
	}
	return body[:h.controlBytes], body[h.controlBytes:len(body):len(body)]
}

// frameLimits are the largest parts that one side receives.
type frameLimits struct{ controlBytes, payloadBytes int64 }

func (l frameLimits) check(control, payload int64) error {
	const format = "%w: its %s has %d bytes and the receiver's %s is %d; send less at a time"
	if control > l.controlBytes {
		return fmt.Errorf(format, ErrTooLarge, "control part", control, "MaxControlBytes", l.controlBytes)
	}
	if payload > l.payloadBytes {
		return fmt.Errorf(format, ErrTooLarge, "payload", payload, "MaxPayloadBytes", l.payloadBytes)
	}
	return nil
}
