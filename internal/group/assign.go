package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/replog/replog/replica"
)

// Subscriber is a member as an assignor sees it.
type Subscriber struct {
	MemberID, InstanceID string
	Topics               []string
	Owned                []replica.TopicPartition
}

// AssignRange splits each topic into runs of partitions, one for each of its subscribers. Where
// that does not come out even, the first ones get one more.
//
// Like the other assignors, it takes the number of partitions by topic, and returns an entry for
// each MemberID, sorted by topic and partition. The order of members and of their lists does not
// matter, and topics that are missing from partitions are skipped.
func AssignRange(members []Subscriber, partitions map[string]int) map[string][]replica.TopicPartition {
	s := newSubscriptions(members, partitions)
	shares := make([][]replica.TopicPartition, len(s.members))
	for _, t := range s.topics {
		each, extra := t.partitions/len(t.subscribers), t.partitions%len(t.subscribers)
		next := 0
		for i, m := range t.subscribers {
			for end := (i+1)*each + min(i+1, extra); next < end; next++ {
				shares[m] = append(shares[m], t.partition(next))
			}
		}
	}
	return s.byMemberID(shares)
}

// AssignRoundRobin deals out the partitions of all topics to one member after another, passing over
// those who do not subscribe to a partition's topic.
func AssignRoundRobin(members []Subscriber, partitions map[string]int) map[string][]replica.TopicPartition {
	s := newSubscriptions(members, partitions)
	shares := make([][]replica.TopicPartition, len(s.members))
	turn := 0
	for _, t := range s.topics {
		first, _ := slices.BinarySearch(t.subscribers, turn)
		for p := range t.partitions {
			m := t.subscribers[(first+p)%len(t.subscribers)]
			shares[m], turn = append(shares[m], t.partition(p)), m+1
		}
	}
	return s.byMemberID(shares)
}

// subscriptions is an assignor's input in a fixed order, with members known by their index.
type subscriptions struct {
	members []Subscriber
	// topics holds those that have partitions and subscribers, by name.
	topics []subscribedTopic
}

type subscribedTopic struct {
	name        string
	partitions  int
	subscribers []int // ascending
}

func (t *subscribedTopic) partition(p int) replica.TopicPartition {
	return replica.TopicPartition{Topic: t.name, Partition: int32(p)}
}

func newSubscriptions(members []Subscriber, partitions map[string]int) subscriptions {
	s := subscriptions{members: slices.SortedFunc(slices.Values(members), compareSubscribers)}
	byName := make(map[string]*subscribedTopic, len(partitions))
	for m, member := range s.members {
		for _, name := range member.Topics {
			t := byName[name]
			switch {
			case t == nil && partitions[name] > 0:
				byName[name] = &subscribedTopic{name: name, partitions: partitions[name], subscribers: []int{m}}
			case t != nil && t.subscribers[len(t.subscribers)-1] != m:
				t.subscribers = append(t.subscribers, m)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		s.topics = append(s.topics, *byName[name])
	}
	return s
}

// compareSubscribers puts static members first, by instance ID, since their member IDs change when
// they restart.
func compareSubscribers(a, b Subscriber) int {
	if (a.InstanceID == "") != (b.InstanceID == "") {
		return cmp.Compare(b.InstanceID, a.InstanceID)
	}
	return cmp.Or(cmp.Compare(a.InstanceID, b.InstanceID), cmp.Compare(a.MemberID, b.MemberID))
}

func (s subscriptions) byMemberID(shares [][]replica.TopicPartition) map[string][]replica.TopicPartition {
	assignment := make(map[string][]replica.TopicPartition, len(shares))
	for m, share := range shares {
		assignment[s.members[m].MemberID] = share
	}
	return assignment
}
