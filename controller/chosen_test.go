package controller

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replica"
)

func (s *story) growOnto(total int, replicas ...ids) error {
	return s.request(TopicChange{Kind: GrowTopic, Name: s.topic().Name, ID: s.partition.Topic, Config: replica.TopicConfig{Partitions: total}, Replicas: replicas})
}

func TestTopicGrowsOntoChosenReplicas(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{})
	for _, bad := range [][]ids{{{1, 2, 3}}, {{1, 2, 3}, {1, 2}}, {{1, 2, 3}, {1, 2, 9}}, {{1, 2, 3}, {1, 2, 2}}, {{1, 2, 3}, {1, 2, 3}, {1, 2, 3}}} {
		require.ErrorIs(t, s.growOnto(3, bad...), replica.ErrInvalidConfig, "%v", bad)
	}
	s.die(4, 5)
	require.ErrorIs(t, s.growOnto(2, ids{3, 4, 5}), replica.ErrNotEnoughReplicas)
	require.Len(t, s.topic().Partitions, 1)

	for range 2 { // A repeat changes nothing.
		require.NoError(t, s.growOnto(3, ids{3, 2, 1}, ids{5, 2, 3}))
		p := s.topic().Partitions
		require.Equal(t, []ids{{1, 2, 3}, {3, 2, 1}, {5, 2, 3}}, []ids{p[0].Replicas, p[1].Replicas, p[2].Replicas})
		require.Equal(t, ids{1, 3, 2}, ids{p[0].Leader, p[1].Leader, p[2].Leader})
	}
}

func TestPreferredLeaderIsElectedInTheChosenPartitionAlone(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	require.NoError(t, s.growOnto(2, ids{1, 2, 3}))
	for partition := range int32(2) {
		s.step(func(d *draft) {
			d.edit(replica.PartitionID{Topic: s.partition.Topic, Partition: partition}, func(_ rules, p replica.PartitionState) replica.PartitionState {
				p.Leader, p.LeaderEpoch = 2, p.LeaderEpoch+1
				return p
			})
		})
	}
	in := func(partitions ...int32) Operation {
		op := Operation{Kind: ElectPreferredLeaders}
		for _, p := range partitions {
			op.Partitions = append(op.Partitions, replica.TopicPartition{Topic: "orders", Partition: p})
		}
		return op
	}
	s.refuses(in(0, 2), "has 2 partitions")
	s.must(in(1, 1))
	require.Equal(t, ids{2, 1}, ids{s.topic().Partitions[0].Leader, s.topic().Partitions[1].Leader})
}
