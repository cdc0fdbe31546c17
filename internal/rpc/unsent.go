package rpc

import (
	"fmt"
	"sync"
	"time"

	"github.com/replog/replog/internal/errcode"
)

// crowdedStallTimeout takes the place of StallTimeout while there is no room for replies. It is how
// long a peer may then take to read writeStepBytes.
const crowdedStallTimeout = time.Second

// unsentReplies bounds the replies that wait to be read, over all connections of a server.
type unsentReplies struct {
	limit int64

	mu      sync.Mutex
	total   int64
	streams map[*Stream]int64
}

// acquire fails rather than waits: the reply already exists, and only dropping it frees memory.
// Peers that have stopped reading go first, so that they cannot keep the room from those that read.
func (u *unsentReplies) acquire(s *Stream, size int) error {
	if size <= freeBytes {
		return nil
	}
	taken, stalled := u.take(s, int64(size))
	for _, s := range stalled {
		_ = s.fail(fmt.Errorf("the peer has not read for %v, while replies take up MaxInFlightBytes (%d)", crowdedStallTimeout, u.limit))
	}
	if !taken {
		return outcomeUnknown(fmt.Errorf("%w: the reply was dropped, as others wait to be read and leave no room within MaxInFlightBytes (%d)",
			errcode.ErrUnavailable, u.limit))
	}
	return nil
}

// take lets a reply that is larger than a limit go alone. The caller must break the stalled streams.
func (u *unsentReplies) take(s *Stream, n int64) (taken bool, stalled []*Stream) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.streams[s]+n > max(u.limit/connectionShares, n) || s.err() != nil {
		return false, nil
	}
	if u.total+n > u.limit {
		for other, held := range u.streams {
			if other != s && other.writer.blockedFor() >= crowdedStallTimeout {
				stalled, u.total = append(stalled, other), u.total-held
				delete(u.streams, other)
			}
		}
	}
	if taken = u.total+n <= max(u.limit, n); taken {
		u.total += n
		u.streams[s] += n
	}
	return taken, stalled
}

func (u *unsentReplies) release(s *Stream, size int) {
	if size <= freeBytes {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	n := min(int64(size), u.streams[s]) // A stalled stream's share is already taken back.
	u.total -= n
	if u.streams[s] -= n; u.streams[s] == 0 {
		delete(u.streams, s)
	}
}
