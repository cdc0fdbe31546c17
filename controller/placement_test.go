package controller

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replica"
)

func TestPlacementIsDistinctAndEven(t *testing.T) {
	for n := 1; n <= 7; n++ {
		ring := ids{1, 2, 3, 4, 5, 6, 7}[:n]
		for factor := 1; factor <= n; factor++ {
			const rounds = 6
			leads, holds := map[replica.NodeID]int{}, map[replica.NodeID]int{}
			for partition := range rounds * n {
				replicas := racks{}.place(ring, factor, 1<<30-1, partition)
				require.Len(t, slices.Compact(slices.Sorted(slices.Values(replicas))), factor)
				leads[replicas[0]]++
				for _, id := range replicas {
					holds[id]++
				}
			}
			for _, id := range ring {
				require.Equal(t, rounds, leads[id], "%d nodes, factor %d", n, factor)
				require.Equal(t, rounds*factor, holds[id], "%d nodes, factor %d", n, factor)
			}
		}
	}
}

func TestDeadNodesPartitionsFallToAllTheOthers(t *testing.T) {
	s := newStory(t, 5)
	s.create("orders", replica.TopicConfig{Partitions: 20})
	s.die(nodeA)
	leads := map[replica.NodeID]int{}
	for _, p := range s.topic().Partitions {
		leads[p.Leader]++
	}
	require.Equal(t, map[replica.NodeID]int{2: 5, 3: 5, 4: 5, 5: 5}, leads)
}

func TestGrowthCarriesOnTheRoundOfLeaders(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	require.NoError(t, s.change(GrowTopic, replica.TopicConfig{Partitions: 3}))
	for i, p := range s.topic().Partitions {
		require.EqualValues(t, i+1, p.Leader)
	}
}

func TestNodesThatAreDownOrStoppingGetReplicasOnlyIfTheyMust(t *testing.T) {
	s := newStory(t, 4)
	s.die(nodeA)
	s.beginShutdown(nodeB)
	s.create("two", replica.TopicConfig{Partitions: 4, ReplicationFactor: 2})
	for _, p := range s.topic().Partitions {
		require.ElementsMatch(t, ids{3, 4}, p.Replicas)
	}
	s.create("three", replica.TopicConfig{Partitions: 4})
	for _, p := range s.topic().Partitions {
		require.Len(t, p.Replicas, 3)
		require.ElementsMatch(t, ids{3, 4}, p.ISR)
		require.Contains(t, p.ISR, p.Leader)
	}
}

func TestVoterThatHasNeverRegisteredCountsAsKnown(t *testing.T) {
	s := newStory(t, 2)
	req := TopicChange{Kind: CreateTopic, Name: "orders", ID: replica.NewTopicID()}
	require.ErrorContains(t, s.request(req), "replication factor 3 needs 3 nodes, the cluster has 2")
	s.create("orders", replica.TopicConfig{}, nodeA, nodeB, nodeC)
	require.Equal(t, ids{1, 2, 3}, s.state().Replicas)
	s.expect("leader 1 isr [1 2] eligible [] doubtful []")
}

func TestTopicIsNotCreatedWhileMinISRCannotBeMet(t *testing.T) {
	s := newStory(t, 3)
	s.die(nodeA, nodeB)
	err := s.request(TopicChange{Kind: CreateTopic, Name: "orders", ID: replica.NewTopicID()})
	require.ErrorIs(t, err, replica.ErrNotEnoughReplicas)
}
