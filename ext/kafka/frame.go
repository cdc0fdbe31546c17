package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Every message is a frame: an int32 size, and then that many bytes. Integers are big-endian.
//
//	request: key int16 | version int16 | correlation ID int32 | client ID | tags | body
//	reply:   correlation ID int32 | tags | body
//
// Tags are there only in an API's flexible versions, and never in the header of an ApiVersions
// reply. The client ID has an int16 length in all versions.
const (
	sizeBytes = 4
	// preambleBytes reach to the end of the correlation ID.
	preambleBytes = 8
)

var errMalformed = errors.New("malformed request")

// preamble is the start of a request, which is enough to decide whether to read the rest.
type preamble struct {
	size        int // of the frame
	key         kmsg.Key
	version     int16
	correlation int32
}

func parsePreamble(b []byte) preamble {
	s := scanner{rest: b}
	return preamble{size: s.int32(), key: kmsg.Key(s.int16()), version: int16(s.int16()), correlation: int32(s.int32())}
}

func (p preamble) String() string {
	return fmt.Sprintf("%s (key %d) version %d", p.key.Name(), int16(p.key), p.version)
}

// splitRequest returns a frame's client ID and its body.
func splitRequest(frame []byte, flexible bool) (clientID string, body []byte, err error) {
	s := scanner{rest: frame}
	s.skip(preambleBytes)
	clientID = string(s.skip(s.int16()))
	s.flexible = flexible
	s.skipTags()
	return clientID, s.rest, s.err
}

// recordBytes adds up the records in the body of a Produce. It allocates nothing, and succeeds only
// if every array has the elements that it declares, for which kmsg allocates before it looks.
func recordBytes(body []byte, req kmsg.Request) (total int, err error) {
	s := scanner{rest: body, flexible: req.IsFlexible()}
	if req.GetVersion() >= 3 {
		s.skipString() // the transactional ID
	}
	s.skip(2 + 4) // acks and timeout
	for topics := s.length(); topics > 0 && s.err == nil; topics-- {
		s.skipString()
		for partitions := s.length(); partitions > 0 && s.err == nil; partitions-- {
			s.skip(4)
			total += len(s.skip(s.length()))
			s.skipTags()
		}
		s.skipTags()
	}
	return total, s.err
}

// appendReply frames a response.
func appendReply(dst []byte, correlation int32, resp kmsg.Response) []byte {
	start := len(dst)
	dst = binary.BigEndian.AppendUint32(append(dst, make([]byte, sizeBytes)...), uint32(correlation))
	if resp.IsFlexible() && kmsg.Key(resp.Key()) != kmsg.ApiVersions {
		dst = append(dst, 0)
	}
	dst = resp.AppendTo(dst)
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-sizeBytes))
	return dst
}

// scanner steps over the protocol's fields. It yields zeros once it has run out of bytes.
type scanner struct {
	rest     []byte
	flexible bool
	err      error
}

// skip returns the next n bytes. A negative n, which stands for null, takes none.
func (s *scanner) skip(n int) []byte {
	if n > len(s.rest) {
		s.rest, s.err = nil, errMalformed
	}
	if n < 0 || s.err != nil {
		return nil
	}
	skipped := s.rest[:n]
	s.rest = s.rest[n:]
	return skipped
}

func (s *scanner) int16() int {
	if b := s.skip(2); b != nil {
		return int(int16(binary.BigEndian.Uint16(b)))
	}
	return 0
}

func (s *scanner) int32() int {
	if b := s.skip(4); b != nil {
		return int(int32(binary.BigEndian.Uint32(b)))
	}
	return 0
}

func (s *scanner) uvarint() int {
	v, n := binary.Uvarint(s.rest)
	if n <= 0 || n > binary.MaxVarintLen32 || v > math.MaxInt32 {
		s.rest, s.err = nil, errMalformed
		return 0
	}
	s.skip(n)
	return int(v)
}

// length reads that of an array or a byte string.
func (s *scanner) length() int {
	if s.flexible {
		return s.uvarint() - 1
	}
	return s.int32()
}

func (s *scanner) skipString() {
	if s.flexible {
		s.skip(s.length())
	} else {
		s.skip(s.int16())
	}
}

func (s *scanner) skipTags() {
	if !s.flexible {
		return
	}
	for tags := s.uvarint(); tags > 0 && s.err == nil; tags-- {
		s.uvarint()
		s.skip(s.uvarint())
	}
}
