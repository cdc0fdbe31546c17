package group

import (
	"encoding/binary"
	"slices"

	"github.com/replog/replog/replica"
)

const nobody = -1

// AssignSticky spreads the partitions as evenly as the subscriptions allow: the largest share is as
// small as it can be, then the second largest, and so on. Of all such assignments, it picks one
// that leaves the most partitions with their owners.
func AssignSticky(members []Subscriber, partitions map[string]int) map[string][]replica.TopicPartition {
	s := newSubscriptions(members, partitions)
	holders := s.owners()
	flow := newPartitionFlow(len(s.members))
	pools := s.pools()
	for i := range pools {
		pools[i].count(flow, holders)
	}
	flow.balance()
	for i := range pools {
		pools[i].deal(holders)
	}
	shares := make([][]replica.TopicPartition, len(s.members))
	for _, t := range s.topics {
		for p, place := range holders[t.name] {
			m := t.subscribers[place]
			shares[m] = append(shares[m], t.partition(p))
		}
	}
	return s.byMemberID(shares)
}

// holders says who has each partition of each topic: a place in the topic's subscribers, or nobody.
type holders map[string][]int

// owners leaves out claims to partitions that do not exist or are no longer subscribed to.
func (s subscriptions) owners() holders {
	owners := make(holders, len(s.topics))
	subscribers := make(map[string][]int, len(s.topics))
	for _, t := range s.topics {
		owners[t.name], subscribers[t.name] = slices.Repeat([]int{nobody}, t.partitions), t.subscribers
	}
	for m, member := range s.members {
		for _, tp := range member.Owned {
			place, subscribed := slices.BinarySearch(subscribers[tp.Topic], m)
			if of := owners[tp.Topic]; subscribed && tp.Partition >= 0 && int(tp.Partition) < len(of) {
				of[tp.Partition] = place
			}
		}
	}
	return owners
}

// topicPool is the topics that have the same subscribers, whose partitions can stand in for one
// another. A group with equal subscriptions has one pool, however many topics it reads.
type topicPool struct {
	topics      []string
	subscribers []int
	stakes      []stake // by place in subscribers
}

func (s subscriptions) pools() (pools []topicPool) {
	bySubscribers := map[string]int{}
	var key []byte
	for _, t := range s.topics {
		key = key[:0]
		for _, m := range t.subscribers {
			key = binary.AppendUvarint(key, uint64(m))
		}
		i, known := bySubscribers[string(key)]
		if !known {
			i, bySubscribers[string(key)] = len(pools), len(pools)
			pools = append(pools, topicPool{subscribers: t.subscribers})
		}
		pools[i].topics = append(pools[i].topics, t.name)
	}
	// Members draw on pools in this order. Leaving the popular ones for last saves handing back.
	slices.SortStableFunc(pools, func(a, b topicPool) int { return len(a.subscribers) - len(b.subscribers) })
	return pools
}

// count enters the pool in flow, with how many of its partitions each subscriber owns.
func (p *topicPool) count(flow *partitionFlow, owners holders) {
	p.stakes = make([]stake, len(p.subscribers))
	size := 0
	for _, topic := range p.topics {
		size += len(owners[topic])
		for _, place := range owners[topic] {
			if place != nobody {
				p.stakes[place].owned++
			}
		}
	}
	flow.addPool(size, p.subscribers, p.stakes)
}

// deal changes holders so that each subscriber has the number that its stake was granted. What is
// given up is picked at even intervals, and handed out in turn, so that each topic stays spread.
func (p *topicPool) deal(h holders) {
	type need struct{ place, count int }
	var queue []need
	for place, s := range p.stakes {
		if s.granted > s.owned {
			queue = append(queue, need{place, s.granted - s.owned})
		}
	}
	credit := make([]int, len(p.stakes))
	for _, topic := range p.topics {
		for i, place := range h[topic] {
			if place != nobody {
				s := &p.stakes[place]
				if credit[place] += min(s.granted, s.owned); credit[place] >= s.owned {
					credit[place] -= s.owned
					continue
				}
			}
			next := queue[0]
			h[topic][i], queue = next.place, queue[1:]
			if next.count--; next.count > 0 {
				queue = append(queue, next)
			}
		}
	}
}
