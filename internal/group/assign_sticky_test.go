package group_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/group"
	"github.com/replog/replog/replica"
)

// kept counts the partitions that stay with their owners.
func (c assignCase) kept(shares sharesByMember) (count int) {
	for _, m := range c.Members {
		for _, tp := range shares[m.MemberID] {
			if slices.Contains(m.Owned, tp) {
				count++
			}
		}
	}
	return count
}

// settle has each member own its sticky share.
func (c assignCase) settle() sharesByMember {
	shares := group.AssignSticky(c.Members, c.Partitions)
	for i, m := range c.Members {
		c.Members[i].Owned = shares[m.MemberID]
	}
	return shares
}

// best tries every assignment, keeping only the best of those that give each member equally many.
func (c assignCase) best() (sizes []int, kept int) {
	type loads [6]int
	keptAt := map[loads]int{{}: 0}
	for _, tp := range c.subscribed() {
		next := map[loads]int{}
		for i, m := range c.Members {
			if !slices.Contains(m.Topics, tp.Topic) {
				continue
			}
			stays := 0
			if slices.Contains(m.Owned, tp) {
				stays = 1
			}
			for l, k := range keptAt {
				l[i]++
				next[l] = max(next[l], k+stays)
			}
		}
		keptAt = next
	}
	for l, k := range keptAt {
		s := slices.SortedFunc(slices.Values(l[:len(c.Members)]), func(a, b int) int { return b - a })
		if sizes == nil || cmp.Or(slices.Compare(s, sizes), kept-k) < 0 {
			sizes, kept = s, k
		}
	}
	return sizes, kept
}

func TestStickyIsAsEvenAndMovesAsLittleAsAnyAssignment(t *testing.T) {
	checkCases(t, 2000, caseLimits{members: 6, topics: 5, partitions: 4}, func(t *testing.T, c assignCase) {
		shares := group.AssignSticky(c.Members, c.Partitions)
		sizes, kept := c.best()
		require.Equal(t, sizes, shareSizes(shares))
		require.Equal(t, kept, c.kept(shares))
	})
}

func TestStickyMovesOnlyTheSurplusOfEqualSubscribers(t *testing.T) {
	checkCases(t, 200, caseLimits{members: 20, topics: 5, partitions: 25, equal: true}, func(t *testing.T, c assignCase) {
		all := c.subscribed()
		each, extra := len(all)/len(c.Members), len(all)%len(c.Members)
		want := 0
		for _, m := range c.Members {
			owned := c.kept(sharesByMember{m.MemberID: all})
			if want += min(owned, each); owned > each && extra > 0 {
				want, extra = want+1, extra-1
			}
		}
		require.Equal(t, want, c.kept(group.AssignSticky(c.Members, c.Partitions)))
	})
}

func TestStickyLeavesItsOwnAssignmentAlone(t *testing.T) {
	checkCases(t, 200, caseLimits{members: 30, topics: 10, partitions: 20}, func(t *testing.T, c assignCase) {
		first := c.settle()
		require.Equal(t, first, c.settle())
	})
}

// Between a cooperative rebalance's two rounds, the partitions that move have no owner.
func TestStickyTakesNothingMoreInTheSecondRound(t *testing.T) {
	checkCases(t, 200, caseLimits{members: 30, topics: 10, partitions: 20}, func(t *testing.T, c assignCase) {
		target := group.AssignSticky(c.Members, c.Partitions)
		for i, m := range c.Members {
			c.Members[i].Owned = slices.DeleteFunc(m.Owned, func(tp replica.TopicPartition) bool { return !slices.Contains(target[m.MemberID], tp) })
		}
		require.Equal(t, c.kept(target), c.kept(group.AssignSticky(c.Members, c.Partitions)))
	})
}

func TestStickySpreadsEachTopic(t *testing.T) {
	topics := []string{"s", "t"}
	c := assignCase{
		Members:    []group.Subscriber{{MemberID: "a", Topics: topics}},
		Partitions: map[string]int{"s": 4, "t": 4},
	}
	c.settle()
	c.Members = append(c.Members, group.Subscriber{MemberID: "b", Topics: topics})
	assert.Equal(t, map[string]string{"a": "[s-1 s-3 t-1 t-3]", "b": "[s-0 s-2 t-0 t-2]"}, sharesAsText(c.settle()))
}

// largeGroup has members who subscribe to the topics that reads picks. All but a tenth of them own
// what they got before the others came.
func largeGroup(members, topics, partitions int, reads func(member, topic int) bool) assignCase {
	c := assignCase{Members: make([]group.Subscriber, members), Partitions: map[string]int{}}
	for t := range topics {
		name := fmt.Sprint("topic-", t)
		c.Partitions[name] = partitions / topics
		for m := range c.Members {
			if reads(m, t) {
				c.Members[m].Topics = append(c.Members[m].Topics, name)
			}
		}
	}
	for m := range c.Members {
		c.Members[m].MemberID = fmt.Sprint("member-", m)
	}
	assignCase{c.Members[:members*9/10], c.Partitions}.settle()
	return c
}

func BenchmarkAssignSticky(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	shapes := []struct {
		name  string
		reads func(member, topic int) bool
	}{
		{"equal", func(int, int) bool { return true }},
		{"half", func(int, int) bool { return random.IntN(2) == 0 }},
		{"few", func(int, int) bool { return random.IntN(30) == 0 }},
		{"nested", func(m, t int) bool { return t <= m%100 }},
		{"chain", func(m, t int) bool { return t == m/50 || t == m/50+1 }},
	}
	for _, size := range []struct{ members, partitions int }{{100, 1000}, {5000, 100_000}} {
		for _, shape := range shapes {
			b.Run(fmt.Sprintf("%d members/%s", size.members, shape.name), func(b *testing.B) {
				c := largeGroup(size.members, 100, size.partitions, shape.reads)
				for b.Loop() {
					group.AssignSticky(c.Members, c.Partitions)
				}
			})
		}
	}
}
