package group

import (
	"math"
	"slices"
)

// partitionFlow decides how many partitions of each pool each member gets, as a flow of least cost.
//
// Partitions are granted in rounds, one to each member, which makes the shares even. A member gets
// its next one along a path: a pool that has one left grants it to a member, who hands one back to
// another pool, which grants it to the next member, and so on. A grant beyond what the member owns
// in that pool costs a move, and handing such a grant back saves one. As long as each path is a
// cheapest one, and the members with the cheapest paths go first, no assignment that is as even has
// fewer moves. A member to whom no path leads has its full share.
type partitionFlow struct {
	members []flowVertex
	// live holds the pools and members that a path may still lead to.
	live []*flowVertex
}

// A path's length counts its moves, and then its steps. Counting steps keeps the shortest paths
// free of cycles, so that one measurement serves for many of them.
const (
	stepLength  int64 = 1
	moveLength  int64 = 1 << 32
	unreachable int64 = math.MaxInt64
)

// flowVertex is a pool or a member.
type flowVertex struct {
	stakes []*stake
	// exits holds the stakes that a path may leave by: for a member, those ever granted anything.
	exits []*stake
	// left is how many partitions a pool has not granted. It is 0 for a member.
	left int
	// distance was that of the shortest path at the last measurement. Paths only get longer.
	distance int64
	// tried counts the stakes that no path of that length comes through any more.
	tried  int
	queued bool
}

// stake is a member's part in a pool.
type stake struct {
	pool, member   *flowVertex
	owned, granted int
	isExit         bool // of its member
}

// step returns what going through the stake to one of its ends adds to a path, and false if there
// is nothing to hand back.
func (s *stake) step(to *flowVertex) (length int64, open bool) {
	switch {
	case to == s.member && s.granted >= s.owned:
		return stepLength + moveLength, true
	case to == s.pool && s.granted > s.owned:
		return stepLength - moveLength, true
	}
	return stepLength, to == s.member || s.granted > 0
}

func (s *stake) grant() {
	if s.granted++; !s.isExit {
		s.isExit, s.member.exits = true, append(s.member.exits, s)
	}
}

func (s *stake) across(from *flowVertex) *flowVertex {
	if from == s.pool {
		return s.member
	}
	return s.pool
}

func newPartitionFlow(members int) *partitionFlow {
	return &partitionFlow{members: make([]flowVertex, members)}
}

// addPool takes a stake for each subscriber, with owned set. Balance sets granted.
func (f *partitionFlow) addPool(size int, subscribers []int, stakes []stake) {
	pool := &flowVertex{left: size, stakes: make([]*stake, len(stakes))}
	for i, m := range subscribers {
		s := &stakes[i]
		s.pool, s.member = pool, &f.members[m]
		pool.stakes[i], s.member.stakes = s, append(s.member.stakes, s)
	}
	pool.exits, f.live = pool.stakes, append(f.live, pool)
}

// balance grants every partition.
func (f *partitionFlow) balance() {
	var waiting, served []*flowVertex // in this round
	for m := range f.members {
		waiting = append(waiting, &f.members[m])
	}
	f.live = append(f.live, waiting...)
	for stale := true; len(waiting) > 0; {
		if stale {
			f.measure()
			waiting = slices.DeleteFunc(waiting, (*flowVertex).cutOff)
			served = slices.DeleteFunc(served, (*flowVertex).cutOff)
		}
		if waiting, served, stale = serveCheapest(waiting, served); len(waiting) == 0 {
			waiting, served = served, waiting
		}
	}
}

// serveCheapest grants a partition to each of the waiting members that cost the fewest moves, and
// reports whether the distance of any of them was out of date.
func serveCheapest(waiting, served []*flowVertex) (stillWaiting, nowServed []*flowVertex, stale bool) {
	fewest := unreachable
	for _, m := range waiting {
		fewest = min(fewest, m.distance/moveLength)
	}
	stillWaiting = waiting[:0]
	for _, m := range waiting {
		cheapest := m.distance/moveLength == fewest
		if cheapest && m.draw() {
			served = append(served, m)
			continue
		}
		stillWaiting, stale = append(stillWaiting, m), stale || cheapest
	}
	return stillWaiting, served, stale
}

func (v *flowVertex) cutOff() bool { return v.distance == unreachable }

// draw brings one partition to v along a path as long as its distance, if there is still one.
func (v *flowVertex) draw() bool {
	if v.left > 0 {
		v.left--
		return true
	}
	for ; v.tried < len(v.stakes); v.tried++ {
		s := v.stakes[v.tried]
		from := s.across(v)
		if length, open := s.step(v); !open || from.distance != v.distance-length || !from.draw() {
			continue
		}
		if v == s.member {
			s.grant()
		} else {
			s.granted--
		}
		return true
	}
	return false
}

// measure finds each vertex's distance from the pools that have partitions left. It ends because
// no cycle saves moves.
func (f *partitionFlow) measure() {
	var queue []*flowVertex
	for _, v := range f.live {
		if v.distance, v.tried = unreachable, 0; v.left > 0 {
			v.distance, queue = 0, append(queue, v)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		from.queued = false
		for _, s := range from.exits {
			to := s.across(from)
			if length, open := s.step(to); open && from.distance+length < to.distance {
				if to.distance = from.distance + length; !to.queued {
					to.queued, queue = true, append(queue, to)
				}
			}
		}
	}
	f.live = slices.DeleteFunc(f.live, (*flowVertex).cutOff)
}
