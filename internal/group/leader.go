package group

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/memberdata"
	"github.com/replog/replog/replica"
)

// lead returns every member's assignment, encoded.
func (m *Member) lead(ctx context.Context, joined coordinator.JoinResult) (map[string][]byte, error) {
	i := slices.IndexFunc(m.cfg.Assignors, func(a Assignor) bool { return a.Name == joined.Protocol })
	if i < 0 {
		return nil, fmt.Errorf("%w: group %q has chosen the assignor %q", coordinator.ErrInconsistentProtocol, m.cfg.Group, joined.Protocol)
	}
	partitions := m.measure(ctx, &m.shared, joined.Members)
	if err := m.shared.refusal; err != nil { // Going on would leave the topic unread, and nobody the wiser.
		return nil, fmt.Errorf("assign the partitions of group %q: %w", m.cfg.Group, err)
	}
	m.callbacks.Add(1)
	defer m.callbacks.Add(-1)
	shares, err := distribute(m.cfg.Assignors[i], joined.Members, partitions)
	if err != nil {
		return nil, fmt.Errorf("%w: assignor %q %w", errcode.ErrInvalidConfig, joined.Protocol, err)
	}
	least := leastOrigins(joined.Members)
	assignments := make(map[string][]byte, len(joined.Members))
	for _, member := range joined.Members {
		share := shares[member.ID]
		assignments[member.ID] = memberdata.Assignment{Partitions: byTopic(share), UserData: least.encodeFor(share)}.Encode()
	}
	return assignments, nil
}

// measure has list watch the members' topics, and returns the sizes of those that exist.
func (m *Member) measure(ctx context.Context, list *watchList, members []coordinator.Member) map[string]int {
	topics := map[string]bool{}
	for _, member := range members {
		for _, name := range subscriptionOf(member).Topics {
			topics[name] = true
		}
	}
	list.set(slices.Collect(maps.Keys(topics)))
	return list.load(ctx)
}

// subscriptionOf takes a member that cannot be understood for one that wants nothing.
func subscriptionOf(member coordinator.Member) memberdata.Subscription {
	s, err := memberdata.DecodeSubscription(member.Metadata)
	if err != nil {
		return memberdata.Subscription{}
	}
	slices.Sort(s.Topics)
	s.Topics = slices.Compact(s.Topics)
	return s
}

// claim is the latest word on who owns a partition.
type claim struct {
	memberID   string // empty if two members claim it from the same generation
	generation int32
}

// distribute returns, by member ID, what each may have now: the assignor's choice, less what
// another member has yet to give up.
func distribute(assignor Assignor, members []coordinator.Member, partitions map[string]int) (map[string][]replica.TopicPartition, error) {
	topics, claims := make(map[string][]string, len(members)), map[replica.TopicPartition]claim{}
	for _, member := range members {
		s := subscriptionOf(member)
		topics[member.ID] = s.Topics
		for tp := range each(s.Owned) {
			if rival, ok := claims[tp]; !ok || rival.generation < s.Generation {
				claims[tp] = claim{member.ID, s.Generation}
			} else if rival.generation == s.Generation && rival.memberID != member.ID {
				claims[tp] = claim{"", s.Generation}
			}
		}
	}
	// The assignor gets copies, so that nothing it does to them can mislead the check.
	target := assignor.Assign(subscribers(members, topics, claims, partitions), maps.Clone(partitions))
	if err := checkTarget(target, topics, partitions); err != nil {
		return nil, err
	}
	shares := make(map[string][]replica.TopicPartition, len(target))
	for id, tps := range target {
		shares[id] = slices.DeleteFunc(slices.Clone(tps), func(tp replica.TopicPartition) bool {
			c, claimed := claims[tp]
			return claimed && c.memberID != id
		})
	}
	return shares, nil
}

func subscribers(members []coordinator.Member, topics map[string][]string, claims map[replica.TopicPartition]claim, partitions map[string]int) []Subscriber {
	owned := map[string][]replica.TopicPartition{}
	for tp, c := range claims {
		if exists(tp, partitions) {
			owned[c.memberID] = append(owned[c.memberID], tp)
		}
	}
	list := make([]Subscriber, len(members))
	for i, member := range members {
		slices.SortFunc(owned[member.ID], consume.Compare)
		list[i] = Subscriber{MemberID: member.ID, InstanceID: member.InstanceID, Topics: slices.Clone(topics[member.ID]), Owned: owned[member.ID]}
	}
	return list
}

func exists(tp replica.TopicPartition, partitions map[string]int) bool {
	return tp.Partition >= 0 && int(tp.Partition) < partitions[tp.Topic]
}

// checkTarget requires each partition to go to exactly one of its topic's subscribers.
func checkTarget(target map[string][]replica.TopicPartition, topics map[string][]string, partitions map[string]int) error {
	given := map[replica.TopicPartition]bool{}
	for id, tps := range target {
		subscribed, member := topics[id]
		for _, tp := range tps {
			_, wanted := slices.BinarySearch(subscribed, tp.Topic)
			switch {
			case !member:
				return fmt.Errorf("gives partition %s to %q, which is not a member's ID", tp, id)
			case !exists(tp, partitions):
				return fmt.Errorf("gives out partition %s, which does not exist", tp)
			case !wanted:
				return fmt.Errorf("gives partition %s to member %q, which does not subscribe to the topic", tp, id)
			case given[tp]:
				return fmt.Errorf("gives out partition %s twice", tp)
			}
			given[tp] = true
		}
	}
	if tp, found := firstMissing(given, partitions); found {
		return fmt.Errorf("gives partition %s to nobody", tp)
	}
	return nil
}

func firstMissing(given map[replica.TopicPartition]bool, partitions map[string]int) (replica.TopicPartition, bool) {
	for topic, count := range partitions {
		for p := range int32(count) {
			if tp := (replica.TopicPartition{Topic: topic, Partition: p}); !given[tp] {
				return tp, true
			}
		}
	}
	return replica.TopicPartition{}, false
}

// covers reports whether the members' assignments are exactly the given partitions.
func covers(members []coordinator.Member, partitions map[string]int) bool {
	given := map[replica.TopicPartition]bool{}
	for _, member := range members {
		assignment, _ := memberdata.DecodeAssignment(member.Assignment)
		for tp := range each(assignment.Partitions) {
			if given[tp] = true; !exists(tp, partitions) {
				return false
			}
		}
	}
	_, missing := firstMissing(given, partitions)
	return !missing
}
