package group_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/replog/replog/internal/group"
	"github.com/replog/replog/replica"
)

type (
	sharesByMember = map[string][]replica.TopicPartition
	assignFunc     = func([]group.Subscriber, map[string]int) sharesByMember
)

// assignCase is an assignor's input.
type assignCase struct {
	Members    []group.Subscriber
	Partitions map[string]int
}

type caseLimits struct {
	members, topics, partitions int
	equal                       bool
}

// assignCases makes groups with repeated and missing topics, and with claims to partitions that do
// not exist or are not subscribed to.
func assignCases(limits caseLimits) *rapid.Generator[assignCase] {
	return rapid.Custom(func(t *rapid.T) assignCase {
		c := assignCase{Partitions: map[string]int{}}
		names := []string{"missing"}
		for i := range rapid.IntRange(1, limits.topics).Draw(t, "topics") {
			names = append(names, fmt.Sprint("t", i))
			c.Partitions[names[i+1]] = rapid.IntRange(0, limits.partitions).Draw(t, "partitions")
		}
		for i := range rapid.IntRange(1, limits.members).Draw(t, "members") {
			m := group.Subscriber{MemberID: fmt.Sprint("m", i), Topics: names}
			if !limits.equal {
				m.Topics = rapid.SliceOfN(rapid.SampledFrom(names), 0, len(names)).Draw(t, "subscription")
			}
			if rapid.Bool().Draw(t, "static") {
				m.InstanceID = fmt.Sprint("i", limits.members-i)
			}
			c.Members = append(c.Members, m)
		}
		for _, name := range names {
			for p := -1; p <= c.Partitions[name]; p++ {
				if m := rapid.IntRange(0, len(c.Members)).Draw(t, "owner"); m < len(c.Members) {
					c.Members[m].Owned = append(c.Members[m].Owned, replica.TopicPartition{Topic: name, Partition: int32(p)})
				}
			}
		}
		return c
	})
}

// checkCases checks a property of the same cases at every run.
func checkCases(t *testing.T, count int, limits caseLimits, property func(*testing.T, assignCase)) {
	t.Helper()
	cases := assignCases(limits)
	for seed := 0; seed < count && !t.Failed(); seed++ {
		c := cases.Example(seed)
		func() {
			defer func() {
				if t.Failed() {
					t.Logf("seed %d: %+v", seed, c)
				}
			}()
			property(t, c)
		}()
	}
}

// subscribed returns the partitions that have a subscriber, sorted.
func (c assignCase) subscribed() (all []replica.TopicPartition) {
	for _, topic := range slices.Sorted(maps.Keys(c.Partitions)) {
		if slices.ContainsFunc(c.Members, func(m group.Subscriber) bool { return slices.Contains(m.Topics, topic) }) {
			for p := range c.Partitions[topic] {
				all = append(all, replica.TopicPartition{Topic: topic, Partition: int32(p)})
			}
		}
	}
	return all
}

func orderOfPartitions(a, b replica.TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

func shareSizes(shares sharesByMember) (descending []int) {
	for _, share := range shares {
		descending = append(descending, len(share))
	}
	slices.Sort(descending)
	slices.Reverse(descending)
	return descending
}

func sharesAsText(shares sharesByMember) map[string]string {
	text := map[string]string{}
	for id, share := range shares {
		text[id] = fmt.Sprint(share)
	}
	return text
}

func forEachAssignor(t *testing.T, test func(*testing.T, assignFunc)) {
	t.Run("range", func(t *testing.T) { test(t, group.AssignRange) })
	t.Run("round robin", func(t *testing.T) { test(t, group.AssignRoundRobin) })
	t.Run("sticky", func(t *testing.T) { test(t, group.AssignSticky) })
}

func TestAssignorsGiveEachPartitionToOneSubscriber(t *testing.T) {
	forEachAssignor(t, func(t *testing.T, assign assignFunc) {
		checkCases(t, 200, caseLimits{members: 12, topics: 6, partitions: 15}, func(t *testing.T, c assignCase) {
			shares := assign(c.Members, c.Partitions)
			require.Len(t, shares, len(c.Members))
			var all []replica.TopicPartition
			for _, m := range c.Members {
				require.True(t, slices.IsSortedFunc(shares[m.MemberID], orderOfPartitions))
				for _, tp := range shares[m.MemberID] {
					require.Contains(t, m.Topics, tp.Topic)
					all = append(all, tp)
				}
			}
			slices.SortFunc(all, orderOfPartitions)
			require.Equal(t, c.subscribed(), all)
		})
		assert.Empty(t, assign(nil, map[string]int{"t": 3}))
	})
}

func TestAssignorsIgnoreTheOrderOfTheirInput(t *testing.T) {
	forEachAssignor(t, func(t *testing.T, assign assignFunc) {
		checkCases(t, 100, caseLimits{members: 8, topics: 5, partitions: 10}, func(t *testing.T, c assignCase) {
			var reversed []group.Subscriber
			for _, m := range slices.Backward(c.Members) {
				m.Topics, m.Owned = slices.Clone(m.Topics), slices.Clone(m.Owned)
				slices.Reverse(m.Topics)
				slices.Reverse(m.Owned)
				reversed = append(reversed, m)
			}
			before := fmt.Sprint(c)
			require.Equal(t, assign(c.Members, c.Partitions), assign(reversed, c.Partitions))
			require.Equal(t, before, fmt.Sprint(c), "the input is left as it was")
		})
	})
}

func TestAssignorsOrderStaticMembersByInstanceID(t *testing.T) {
	members := []group.Subscriber{
		{MemberID: "a", Topics: []string{"t"}},
		{MemberID: "b", InstanceID: "y", Topics: []string{"t"}},
		{MemberID: "c", InstanceID: "x", Topics: []string{"t"}},
	}
	forEachAssignor(t, func(t *testing.T, assign assignFunc) {
		assert.Equal(t, map[string]string{"c": "[t-0]", "b": "[t-1]", "a": "[t-2]"}, sharesAsText(assign(members, map[string]int{"t": 3})))
	})
}

func TestRangeGivesWhatIsLeftOverToTheFirstMembers(t *testing.T) {
	members := []group.Subscriber{
		{MemberID: "a", Topics: []string{"s", "t"}},
		{MemberID: "b", Topics: []string{"s", "t"}},
		{MemberID: "c", Topics: []string{"t"}},
	}
	assert.Equal(t, map[string]string{"a": "[s-0 s-1 t-0 t-1]", "b": "[s-2 t-2 t-3]", "c": "[t-4]"},
		sharesAsText(group.AssignRange(members, map[string]int{"s": 3, "t": 5})))
}

func TestRangeSplitsEachTopicIntoEvenRuns(t *testing.T) {
	checkCases(t, 200, caseLimits{members: 8, topics: 4, partitions: 30}, func(t *testing.T, c assignCase) {
		shares := group.AssignRange(c.Members, c.Partitions)
		for topic := range c.Partitions {
			var sizes []int
			for _, m := range c.Members {
				run := slices.DeleteFunc(slices.Clone(shares[m.MemberID]), func(tp replica.TopicPartition) bool { return tp.Topic != topic })
				if len(run) > 0 {
					require.EqualValues(t, len(run)-1, run[len(run)-1].Partition-run[0].Partition)
				}
				if slices.Contains(m.Topics, topic) {
					sizes = append(sizes, len(run))
				}
			}
			if len(sizes) > 0 {
				require.LessOrEqual(t, slices.Max(sizes)-slices.Min(sizes), 1)
			}
		}
	})
}

func TestRoundRobinPassesOverThoseWhoDoNotSubscribe(t *testing.T) {
	checkCases(t, 200, caseLimits{members: 8, topics: 4, partitions: 10}, func(t *testing.T, c assignCase) {
		want := sharesByMember{}
		for i := range c.Members {
			c.Members[i].InstanceID, want[c.Members[i].MemberID] = "", nil
		}
		turn := 0
		for _, tp := range c.subscribed() {
			for !slices.Contains(c.Members[turn%len(c.Members)].Topics, tp.Topic) {
				turn++
			}
			id := c.Members[turn%len(c.Members)].MemberID
			want[id], turn = append(want[id], tp), turn+1
		}
		require.Equal(t, want, group.AssignRoundRobin(c.Members, c.Partitions))
	})
}

func TestEqualSubscriptionsGetSharesWithinOne(t *testing.T) {
	checkCases(t, 200, caseLimits{members: 20, topics: 5, partitions: 25, equal: true}, func(t *testing.T, c assignCase) {
		for _, assign := range []assignFunc{group.AssignRoundRobin, group.AssignSticky} {
			sizes := shareSizes(assign(c.Members, c.Partitions))
			require.LessOrEqual(t, sizes[0]-sizes[len(sizes)-1], 1)
		}
	})
}
