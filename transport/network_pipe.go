package transport

import (
	"bytes"
	"time"
)

const (
	// windowBytes bounds what one direction of a connection buffers, in flight or unread.
	windowBytes = 4 << 20
	// segmentOverheadBytes is charged for each segment, so that tiny writes are bounded too.
	segmentOverheadBytes = 64
)

// segment is part of one Write, or with no data, the writer's close.
type segment struct {
	data []byte
	sent time.Time
	// greeting marks the first Write, which a mute lets through.
	greeting bool
}

// pipe is one direction of a connection. Nothing drives it: whoever looks calls advance first.
type pipe struct {
	fault    fault
	segments []segment
	// arrived counts the leading segments that can be read. No fault takes those back.
	arrived   int
	usedBytes int
	greeted   bool
}

func (p *pipe) room() int { return windowBytes - p.usedBytes }

func (p *pipe) push(data []byte, now time.Time) {
	p.segments = append(p.segments, segment{data: bytes.Clone(data), sent: now, greeting: !p.greeted && len(data) > 0})
	p.usedBytes += len(data) + segmentOverheadBytes
}

// advance lets segments arrive. It returns when the next one will, or zero if that is not known.
func (p *pipe) advance(now time.Time) time.Time {
	for ; p.arrived < len(p.segments); p.arrived++ {
		s := &p.segments[p.arrived]
		if p.fault.cut || p.fault.muted && !s.greeting {
			break
		}
		if due := s.sent.Add(p.fault.delay); due.After(now) {
			return due
		}
	}
	return time.Time{}
}

// closeArrived reports whether the writer's close has arrived, perhaps behind unread bytes.
func (p *pipe) closeArrived() bool { return p.arrived > 0 && len(p.segments[p.arrived-1].data) == 0 }

// pop moves bytes that have arrived into b.
func (p *pipe) pop(b []byte) (n int) {
	for n < len(b) && p.arrived > 0 && len(p.segments[0].data) > 0 {
		s := &p.segments[0]
		copied := copy(b[n:], s.data)
		n += copied
		if s.data = s.data[copied:]; len(s.data) == 0 {
			*s = segment{}
			p.segments, p.arrived = p.segments[1:], p.arrived-1
			p.usedBytes -= segmentOverheadBytes
		}
	}
	p.usedBytes -= n
	return n
}
