// Package memberdata reads and writes what consumers tell each other through their group, in
// Kafka's consumer encoding, so that native and Kafka consumers can share a group.
//
// Integers are big-endian. A string has an int16 length, and bytes and arrays an int32 one; -1
// stands for none. A later version only adds fields at the end.
//
//	subscription: version int16, topics []string, user data bytes,
//	              owned partitions (from 1), generation int32 (from 2), rack string (from 3)
//	assignment:   version int16, partitions, user data bytes
//	partitions:   [](topic string, []int32)
package memberdata

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
)

// ProtocolType is the group protocol type of consumers.
const ProtocolType = "consumer"

const version = 3

// ErrMalformed means that the bytes are not in the consumer encoding.
var ErrMalformed = errors.New("malformed consumer metadata")

// Partitions lists partitions by topic.
type Partitions map[string][]int32

// Subscription is a member's metadata. Its strings are at most 32,767 bytes long.
type Subscription struct {
	Topics   []string
	UserData []byte
	Owned    Partitions
	// Generation is the one in which Owned was assigned, or -1.
	Generation int32
	Rack       string
}

// Assignment is what the leader gives a member.
type Assignment struct {
	Partitions Partitions
	UserData   []byte
}

// Encode returns the subscription's bytes, which are the same for equal subscriptions.
func (s Subscription) Encode() []byte {
	b := appendInt32(appendPartitions(s.encodeStart(version), s.Owned), s.Generation)
	if s.Rack == "" {
		return append(b, 0xff, 0xff)
	}
	return appendString(b, s.Rack)
}

// EncodeEager is Encode for an assignor that has no use for what members own. It writes version 0,
// since a kafka-go member that leads the group fails on any field after the user data.
func (s Subscription) EncodeEager() []byte { return s.encodeStart(0) }

func (s Subscription) encodeStart(version uint16) []byte {
	b := appendInt32(binary.BigEndian.AppendUint16(nil, version), len(s.Topics))
	for _, topic := range s.Topics {
		b = appendString(b, topic)
	}
	return appendBytes(b, s.UserData)
}

// Encode returns the assignment's bytes.
func (a Assignment) Encode() []byte {
	return appendBytes(appendPartitions(binary.BigEndian.AppendUint16(nil, version), a.Partitions), a.UserData)
}

func appendInt32[T int | int32](b []byte, v T) []byte {
	return binary.BigEndian.AppendUint32(b, uint32(v))
}

func appendString(b []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...)
}

func appendBytes(b, data []byte) []byte {
	if data == nil {
		return appendInt32(b, -1)
	}
	return append(appendInt32(b, len(data)), data...)
}

func appendPartitions(b []byte, partitions Partitions) []byte {
	b = appendInt32(b, len(partitions))
	for _, topic := range slices.Sorted(maps.Keys(partitions)) {
		b = appendInt32(appendString(b, topic), len(partitions[topic]))
		for _, p := range partitions[topic] {
			b = appendInt32(b, p)
		}
	}
	return b
}

// DecodeSubscription reads a subscription of any version. UserData points into data.
func DecodeSubscription(data []byte) (Subscription, error) {
	r := reader{rest: data}
	s := Subscription{Generation: -1}
	v := r.int16()
	for n := r.int32(); n > 0 && r.err == nil; n-- {
		s.Topics = append(s.Topics, r.string())
	}
	s.UserData = r.take(int(r.int32()))
	if v > 1 || v == 1 && len(r.rest) > 0 { // kafka-go says 1, and writes 0.
		s.Owned = r.partitions()
	}
	if v >= 2 {
		s.Generation = r.int32()
	}
	if v >= 3 {
		s.Rack = r.string()
	}
	return s, r.err
}

// DecodeAssignment reads an assignment of any version. No bytes at all are an empty assignment.
// UserData points into data.
func DecodeAssignment(data []byte) (Assignment, error) {
	if len(data) == 0 {
		return Assignment{}, nil
	}
	r := reader{rest: data}
	r.int16()
	a := Assignment{Partitions: r.partitions()}
	a.UserData = r.take(int(r.int32()))
	return a, r.err
}

// reader yields zeros once it has run out of bytes. It allocates only for bytes that are there.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.rest, r.err = nil, ErrMalformed
	}
	if n < 0 || r.err != nil {
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) int16() int16 {
	if b := r.take(2); b != nil {
		return int16(binary.BigEndian.Uint16(b))
	}
	return 0
}

func (r *reader) int32() int32 {
	if b := r.take(4); b != nil {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (r *reader) string() string { return string(r.take(int(r.int16()))) }

func (r *reader) partitions() (partitions Partitions) {
	for topics := r.int32(); topics > 0 && r.err == nil; topics-- {
		topic := r.string()
		for n := r.int32(); n > 0 && r.err == nil; n-- {
			if partitions == nil {
				partitions = Partitions{}
			}
			partitions[topic] = append(partitions[topic], r.int32())
		}
	}
	return partitions
}
