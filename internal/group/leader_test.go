package group

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/memberdata"
	"github.com/replog/replog/replica"
)

func claimant(id string, generation int32, owned ...int32) coordinator.Member {
	s := memberdata.Subscription{Topics: []string{"t"}, Owned: memberdata.Partitions{"t": owned}, Generation: generation}
	return coordinator.Member{ID: id, Metadata: s.Encode()}
}

func ofT(partitions ...int32) (tps []replica.TopicPartition) {
	for _, p := range partitions {
		tps = append(tps, replica.TopicPartition{Topic: "t", Partition: p})
	}
	return tps
}

func TestLaterClaimWinsAndWhatAnotherOwnsIsWithheld(t *testing.T) {
	// 0 is disputed across generations, 1 within one, 2 is to move, 3 to stay, 4 is free, 9 is gone.
	members := []coordinator.Member{claimant("old", 1, 0), claimant("a", 2, 0, 1, 9), claimant("b", 2, 1, 2, 3)}
	shares, err := distribute(Assignor{Assign: func(subscribers []Subscriber, _ map[string]int) map[string][]replica.TopicPartition {
		require.Empty(t, subscribers[0].Owned)
		require.Equal(t, ofT(0), subscribers[1].Owned)
		require.Equal(t, ofT(2, 3), subscribers[2].Owned)
		return map[string][]replica.TopicPartition{"old": ofT(0, 4), "a": ofT(1, 2), "b": ofT(3)}
	}}, members, map[string]int{"t": 5})
	require.NoError(t, err)
	require.Equal(t, map[string][]replica.TopicPartition{"old": ofT(4), "a": {}, "b": ofT(3)}, shares)
}

func TestEachKindOfBadTargetIsNamed(t *testing.T) {
	members := []coordinator.Member{claimant("a", 1), claimant("b", 1), {ID: "garbled", Metadata: []byte{0, 3, 0}}}
	for says, target := range map[string]map[string][]replica.TopicPartition{
		"t-0 twice":                   {"a": ofT(0, 1), "b": ofT(0)},
		"t-1 to nobody":               {"a": ofT(0)},
		"t-2, which does not exist":   {"a": ofT(0, 1, 2)},
		`"c", which is not a member`:  {"a": ofT(0), "c": ofT(1)},
		"does not subscribe to the t": {"a": ofT(0), "garbled": ofT(1)},
	} {
		_, err := distribute(Assignor{Assign: func(_ []Subscriber, partitions map[string]int) map[string][]replica.TopicPartition {
			clear(partitions)
			return target
		}}, members, map[string]int{"t": 2})
		require.ErrorContains(t, err, says)
	}
}
