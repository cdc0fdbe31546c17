package controller

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replica"
)

func backgroundSync() replica.TopicConfig { return replica.TopicConfig{SyncInterval: time.Second} }
func uncleanStop() replica.Report         { return replica.Report{UncleanStop: true} }

func TestDeadLeaderIsSucceededFromTheISR(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	s.propose(nodeA, nodeC)
	s.die(nodeA)
	s.expect("leader 3 isr [3] eligible [1] doubtful []")
	require.EqualValues(t, 2, s.state().LeaderEpoch)
	require.Zero(t, s.state().UncleanEpoch)
}

func TestDeadFollowerLeavesTheISRInTheSameLeaderEpoch(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	s.die(nodeB)
	s.expect("leader 1 isr [1 3] eligible [] doubtful []")
	require.EqualValues(t, 1, s.state().LeaderEpoch)
	require.EqualValues(t, 2, s.state().Epoch)
}

func TestReplicaThatMissedCommitsNeverLeadsByDefault(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	s.propose(nodeA, nodeB)
	s.die(nodeA, nodeB)
	s.tellEnd(nodeC, 1, 100)
	s.expect("leader -1 isr [] eligible [1 2] doubtful []")
	s.start(nodeB, replica.Report{})
	s.expect("leader 2 isr [2] eligible [1] doubtful []")
}

func TestEligibilityEndsOnceCommitsArePossible(t *testing.T) {
	for name, resume := range map[string]func(*story){
		"the ISR recovers": func(s *story) {
			s.start(nodeC, replica.Report{})
			s.propose(nodeA, nodeC)
		},
		"min ISR is lowered": func(s *story) {
			require.NoError(s.t, s.change(AlterTopic, replica.TopicConfig{MinInSyncReplicas: 1}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newPartitionStory(t, replica.TopicConfig{})
			s.die(nodeC)
			s.die(nodeB)
			s.expect("leader 1 isr [1] eligible [2] doubtful []")
			resume(s)
			s.die(nodeA, nodeC)
			s.start(nodeB, replica.Report{})
			require.Equal(t, replica.NoNode, s.state().Leader)
		})
	}
}

func TestRestartBetweenTwoLooksIsADeathAndABirth(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	s.start(nodeA, replica.Report{})
	s.expect("leader 2 isr [2 3] eligible [] doubtful []")
	require.True(t, s.image.isLive(s.member(nodeA)))
}

func TestLoneReplicaNeverLeadsTwiceInOneEpoch(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{ReplicationFactor: 1})
	s.start(nodeA, replica.Report{})
	s.expect("leader 1 isr [1] eligible [] doubtful []")
	require.Greater(t, s.state().LeaderEpoch, int32(1))
}

func TestProposalToAddANodeThatHasSinceRestartedIsRefused(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	s.propose(nodeA, nodeC)
	delayed := s.proposal(nodeA, nodeB, nodeC)
	s.start(nodeB, replica.Report{})
	require.Equal(t, delayed.Proposals[0].Epoch, s.state().Epoch, "only the node epoch shows the restart")

	s.report(nodeA, delayed)
	s.expect("leader 1 isr [1 3] eligible [] doubtful []")
	require.Greater(t, s.state().Epoch, delayed.Proposals[0].Epoch, "the refusal is an answer")
	s.propose(nodeA, nodeB, nodeC)
	s.expect("leader 1 isr [1 2 3] eligible [] doubtful []")
}

func TestProposalToAddAReplicaThatHasSinceLostDataIsRefused(t *testing.T) {
	for name, lose := range map[string]func(*story){
		"wiped":   func(s *story) { s.wipe(nodeB); s.start(nodeB, replica.Report{}) },
		"corrupt": func(s *story) { s.report(nodeB, s.condition(replica.LostData)) },
		"offline": func(s *story) { s.report(nodeB, s.condition(replica.Offline)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newPartitionStory(t, replica.TopicConfig{})
			s.propose(nodeA, nodeC)
			delayed := s.proposal(nodeA, nodeB, nodeC)
			lose(s)
			s.report(nodeA, delayed)
			s.expect("leader 1 isr [1 3] eligible [] doubtful []")
		})
	}
}

func TestOnlyTheLeadersProposalForThePresentStateCounts(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	stale := s.proposal(nodeA, nodeB)
	s.propose(nodeA, nodeC)
	before := s.state()
	s.report(nodeA, stale)
	s.report(nodeC, s.proposal(nodeC))
	require.Equal(t, before, s.state())
	s.propose()
	s.expect("leader 1 isr [1 3] eligible [] doubtful []")
}

func TestLeaderResignsByProposingAnISRWithoutItself(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	s.propose(nodeB, nodeC)
	s.expect("leader 2 isr [2 3] eligible [] doubtful []")
}

func TestEligibleReplicaLeadsRatherThanOneThatLostItsUnsyncedTail(t *testing.T) {
	s := newPartitionStory(t, backgroundSync())
	s.propose(nodeA, nodeB)
	s.propose(nodeA)
	s.beginShutdown(nodeB)
	s.die(nodeB)
	s.die(nodeA)

	s.start(nodeA, uncleanStop())
	s.tellEnd(nodeA, 1, 5)
	s.expect("leader -1 isr [] eligible [2] doubtful [1]")
	s.start(nodeB, replica.Report{})
	s.expect("leader 2 isr [2] eligible [] doubtful [1]")
	require.Zero(t, s.state().UncleanEpoch)
}

func TestAfterPowerLossEverywhereAnySyncedReplicaLeads(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	s.die(nodeA, nodeB, nodeC)
	s.start(nodeC, uncleanStop())
	s.expect("leader 3 isr [3] eligible [1 2] doubtful []")
	require.Zero(t, s.state().UncleanEpoch)
}

func TestAfterPowerLossEverywhereWithBackgroundSyncTheLongestLogWins(t *testing.T) {
	s := newPartitionStory(t, backgroundSync())
	s.die(nodeA, nodeB, nodeC)
	for _, id := range (ids{nodeA, nodeB, nodeC}) {
		s.start(id, uncleanStop())
		s.tellEnd(id, 1, 1000) // in an epoch that the next node's return ends
	}
	s.tellEnd(nodeC, 1, 90)
	s.tellEnd(nodeA, 2, 10)
	s.expect("leader -1 isr [] eligible [] doubtful [1 2 3]")
	s.tellEnd(nodeB, 2, 11)
	s.expect("leader 2 isr [2] eligible [] doubtful [1 3]")
	require.Equal(t, s.state().LeaderEpoch, s.state().UncleanEpoch, "readers must be told")
}

func TestTopicThatOnceSyncedInTheBackgroundStaysInDoubtAfterAnUncleanStop(t *testing.T) {
	s := newPartitionStory(t, backgroundSync())
	require.NoError(t, s.change(AlterTopic, replica.TopicConfig{SyncInterval: replica.SyncAlways}))
	s.die(nodeA, nodeB, nodeC)
	s.start(nodeA, uncleanStop())
	s.expect("leader -1 isr [] eligible [2 3] doubtful [1]")
}

func TestTornTailRanksBehindIntactAndAheadOfWiped(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	s.die(nodeA, nodeB, nodeC)
	s.start(nodeA, s.condition(replica.LostTail))
	s.wipe(nodeB)
	s.start(nodeB, replica.Report{})
	s.tellEnd(nodeA, 1, 5)
	s.expect("leader -1 isr [] eligible [3] doubtful [1]")

	s.start(nodeC, s.condition(replica.LostData))
	s.tellEnd(nodeC, 1, 50)
	s.tellEnd(nodeA, 1, 5)
	s.expect("leader 1 isr [1] eligible [] doubtful []")
	require.Zero(t, s.state().UncleanEpoch)
}

func TestWipedReplicaWinsOnlyOnceUncleanElectionIsAllowed(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{ReplicationFactor: 1})
	s.wipe(nodeA)
	s.start(nodeA, replica.Report{})
	s.tellEnd(nodeA, 0, 0)
	s.expect("leader -1 isr [] eligible [] doubtful []")
	require.NoError(t, s.change(AlterTopic, replica.TopicConfig{UncleanElection: new(true)}))
	s.expect("leader 1 isr [1] eligible [] doubtful []")
}

func TestUncleanElectionTakesTheLongestLiveLog(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{MinInSyncReplicas: 1, UncleanElection: new(true)})
	s.propose(nodeA)
	s.die(nodeA)
	s.tellEnd(nodeB, 1, 10)
	s.expect("leader -1 isr [] eligible [1] doubtful []")
	s.tellEnd(nodeC, 1, 20)
	s.expect("leader 3 isr [3] eligible [] doubtful []")
	require.Equal(t, s.state().LeaderEpoch, s.state().UncleanEpoch)
}

func TestLosingOneDirectoryCostsOnlyTheReplicasNotFoundInTheOthers(t *testing.T) {
	s := newStory(t, 1)
	s.dirs[nodeA] = []string{"kept", "lost"}
	s.start(nodeA, replica.Report{})
	s.create("orders", replica.TopicConfig{Partitions: 2, ReplicationFactor: 1})
	s.dirs[nodeA] = []string{"kept", "new"}
	s.start(nodeA, replica.Report{Held: map[string][]replica.PartitionID{"kept": {s.partition}}})
	require.Equal(t, nodeA, s.topic().Partitions[0].Leader)
	require.Equal(t, replica.NoNode, s.topic().Partitions[1].Leader)
}

func TestLeaderWhoseDirectoryFailsIsReplaced(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	s.report(nodeA, s.condition(replica.Offline))
	s.expect("leader 2 isr [2 3] eligible [] doubtful []")
}

func TestNodeInControlledShutdownHandsOverAndIsNotAddedAgain(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	s.beginShutdown(nodeA)
	s.expect("leader 2 isr [2 3] eligible [] doubtful []")
	s.propose(nodeA, nodeB, nodeC)
	s.expect("leader 2 isr [2 3] eligible [] doubtful []")
}

func TestStoppingLeaderWithNoSuccessorLeadsUntilItIsGone(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{ReplicationFactor: 1})
	s.beginShutdown(nodeA)
	s.expect("leader 1 isr [1] eligible [] doubtful []")
	s.die(nodeA)
	s.expect("leader -1 isr [] eligible [1] doubtful []")
}

func TestNodeThatLacksADirectoryIsNotElectedForWhatItDidNotFind(t *testing.T) {
	s := newStory(t, 2)
	s.create("orders", replica.TopicConfig{ReplicationFactor: 2})
	s.die(nodeA, nodeB)
	s.registered[nodeA] = registration{Node: replica.Node{ID: nodeA, Epoch: s.next()}, Dirs: s.dirs[nodeA]}
	first := &syncRequest{From: s.member(nodeA), Sequence: s.next(), Report: replica.Report{Unopened: true}}
	s.step(func(d *draft) { d.hear(s.registered[nodeA], first) })
	s.expect("leader -1 isr [] eligible [1 2] doubtful []")
	s.start(nodeB, replica.Report{})
	s.expect("leader 2 isr [2] eligible [] doubtful []")
}
