package controller

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replica"
)

const nodeD, nodeE replica.NodeID = 4, 5

// newMoveStory has five nodes, and one partition on A, B and C, led by A.
func newMoveStory(t *testing.T, config replica.TopicConfig) *story {
	s := newStory(t, 5)
	s.create("orders", config)
	return s
}

func (s *story) operate(op Operation) (Outcome, error) {
	d := newDraft(s.image, s.reports)
	outcome, err := d.operate(op, nil)
	if err == nil {
		s.step(func(into *draft) { into.change = d.change })
	}
	return outcome, err
}

func (s *story) must(op Operation) {
	s.t.Helper()
	_, err := s.operate(op)
	require.NoError(s.t, err)
}

func (s *story) refuses(op Operation, why string) {
	s.t.Helper()
	_, err := s.operate(op)
	require.ErrorContains(s.t, err, why)
}

func (s *story) on(kind OperationKind) Operation {
	return Operation{Kind: kind, Partitions: []replica.TopicPartition{{Topic: s.topic().Name}}}
}

func (s *story) reassignment(to ...replica.NodeID) Operation {
	op := s.on(Reassign)
	op.Replicas = []ids{to}
	return op
}

func (s *story) factor(n int) Operation {
	return Operation{Kind: SetReplicationFactor, Topics: []string{s.topic().Name}, Factor: n}
}

// expectReplicas takes the partition as in "replicas [1 2] dropped [3] moving false".
func (s *story) expectReplicas(want string) {
	s.t.Helper()
	p := s.state()
	require.Equal(s.t, want, fmt.Sprintf("replicas %v dropped %v moving %t", p.Replicas, p.Dropped, p.Move != nil))
}

// catchUp has every replica of every partition join the ISR, until no move is left.
func (s *story) catchUp() {
	for again := true; again; {
		again = false
		for t := range s.image.entries {
			for i := range t.Partitions {
				p := s.image.topic(t.ID).Partitions[i]
				proposal := replica.Proposal{Partition: t.partitionID(i), Epoch: p.Epoch}
				for _, node := range filter(p.Replicas, func(id replica.NodeID) bool { return s.image.nodes[id].Node.Live }) {
					proposal.ISR = append(proposal.ISR, s.member(node))
				}
				if len(proposal.ISR) > len(p.ISR) {
					s.report(p.Leader, replica.Report{Proposals: []replica.Proposal{proposal}})
					again = true
				}
			}
		}
	}
}

func TestMoveKeepsTheUnionUntilTheTargetIsInSync(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{})
	s.must(s.reassignment(nodeE, nodeD, nodeC))
	s.propose(nodeA, nodeB, nodeC, nodeD)
	s.expectReplicas("replicas [1 2 3 5 4] dropped [] moving true")
	s.propose(nodeA, nodeB, nodeC, nodeD, nodeE)
	s.expectReplicas("replicas [5 4 3] dropped [1 2] moving false")
	s.expect("leader 5 isr [5 4 3] eligible [] doubtful []")
}

func TestLeaderThatStaysLeadsInANewEpochOnceAReplicaIsDropped(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{})
	s.must(s.reassignment(nodeD, nodeB, nodeA))
	s.catchUp()
	s.expect("leader 1 isr [4 2 1] eligible [] doubtful []")
	require.EqualValues(t, 2, s.state().LeaderEpoch)
}

func TestNodeIsAddedAgainOnlyOnceItHasDeletedItsLog(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{})
	s.must(s.reassignment(nodeA, nodeB, nodeD))
	s.catchUp()
	require.Equal(t, []replica.PartitionID{s.partition}, s.image.update(nodeC, []change{s.image.whole()}).Dropped)
	s.must(s.reassignment(nodeA, nodeB, nodeC))
	s.report(nodeC, replica.Report{Removing: true})
	s.expectReplicas("replicas [1 2 4] dropped [3] moving true")
	s.report(nodeC, replica.Report{})
	s.expectReplicas("replicas [1 2 4 3] dropped [] moving true")
}

func TestMoveNeverLeavesFewerInSync(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{})
	s.die(nodeB)
	s.must(s.reassignment(nodeA, nodeB, nodeD))
	s.propose(nodeA, nodeC, nodeD)
	s.expectReplicas("replicas [1 2 4] dropped [3] moving false") // two in sync before, two after

	s = newMoveStory(t, replica.TopicConfig{MinInSyncReplicas: 3})
	s.must(s.reassignment(nodeA, nodeB, nodeD))
	s.die(nodeB)
	s.propose(nodeA, nodeC, nodeD)
	s.expectReplicas("replicas [1 2 3 4] dropped [] moving true")
}

func TestCancelKeepsANewReplicaForAsLongAsThePartitionNeedsIt(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{})
	s.must(s.reassignment(nodeA, nodeD, nodeE))
	s.propose(nodeA, nodeB, nodeC, nodeD)
	s.die(nodeB, nodeC)
	s.must(s.on(CancelMoves))
	s.expectReplicas("replicas [1 2 3 4] dropped [5] moving true")

	s.die(nodeD)
	s.expect("leader 1 isr [1] eligible [4] doubtful []")
	s.expectReplicas("replicas [1 2 3 4] dropped [5] moving true")
	s.start(nodeB, replica.Report{})
	s.catchUp()
	s.expectReplicas("replicas [1 2 3] dropped [5 4] moving false")
	s.expect("leader 1 isr [1 2] eligible [] doubtful []")
}

func TestOnlySoManyPartitionsCopyAtOnce(t *testing.T) {
	s := newStory(t, 1)
	s.create("orders", replica.TopicConfig{Partitions: 3 * maxCopies, ReplicationFactor: 1})
	s.wipe(nodeB)
	s.start(nodeB, replica.Report{})
	s.must(s.factor(2))
	copying := slices.DeleteFunc(slices.Clone(s.topic().Partitions), func(p replica.PartitionState) bool { return len(p.Replicas) == 1 })
	require.Len(t, copying, maxCopies)
	s.catchUp()
	require.Zero(t, s.image.restless)
}

func TestDefaultMinISRFollowsTheFactorWithoutMakingTheTopicReadOnly(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{ReplicationFactor: 1})
	s.must(s.factor(3))
	require.Equal(t, 3, s.topic().Config.ReplicationFactor)
	s.propose(nodeA, nodeB)
	require.Equal(t, 1, s.topic().Config.MinInSyncReplicas, "B may yet restart")
	s.propose(nodeA, nodeB, nodeC)
	require.Equal(t, 2, s.topic().Config.MinInSyncReplicas)

	s.must(s.factor(5))
	s.must(s.on(CancelMoves))
	s.expectReplicas("replicas [1 2 3] dropped [4 5] moving false")
	require.Equal(t, 3, s.topic().Config.ReplicationFactor)
	s.must(s.factor(1))
	s.expect("leader 1 isr [1] eligible [] doubtful []")
	require.Equal(t, 1, s.topic().Config.MinInSyncReplicas)
}

func TestLoweringTheFactorDropsADeadReplicaFirst(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{})
	s.die(nodeB)
	s.must(s.factor(2))
	s.expectReplicas("replicas [1 3] dropped [2] moving false")
}

func TestImpossibleOperationsAreRefusedByName(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{MinInSyncReplicas: 2})
	s.refuses(s.factor(1), "replication factor 1 is below its MinInSyncReplicas, 2")
	s.refuses(s.factor(6), "choose 1 to the number of nodes, 5")
	s.refuses(s.reassignment(nodeA, nodeB), "fewer than the topic's replication factor")
	s.refuses(s.reassignment(nodeA, nodeB, nodeA), "node 1 is listed twice")
	s.refuses(s.reassignment(nodeA, nodeB, 9), "node 9 has never joined")
	s.refuses(s.on(Reassign), "lacks its arguments")
	s.refuses(s.on(ForceElection), "is led by node 1")
	s.refuses(Operation{Kind: Rebalance, BytesPerSecond: -1}, "throttle")
	s.refuses(Operation{Kind: CancelMoves, Partitions: []replica.TopicPartition{{Topic: "orders", Partition: -1}}}, "unknown topic or partition")
	s.must(Operation{Kind: Decommission, Node: nodeE})
	s.must(Operation{Kind: Decommission, Node: nodeD})
	s.refuses(s.reassignment(nodeA, nodeB, nodeD), "node 4 is decommissioned")
	s.refuses(Operation{Kind: Decommission, Node: nodeC}, `topic "orders" has replication factor 3, and 2 nodes would remain`)
	s.must(Operation{Kind: CancelMoves})
	s.must(s.reassignment(nodeA, nodeB, nodeD))
}

func TestDeadNodeIsForgottenOnceEmptyAndDeletionsStopWaitingForIt(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{})
	require.NoError(t, s.change(DeleteTopic, replica.TopicConfig{}))
	s.create("orders", replica.TopicConfig{})
	s.die(nodeC)
	s.must(Operation{Kind: Decommission, Node: nodeC})
	require.Len(t, s.image.Nodes(), 5)
	s.catchUp()
	require.Len(t, s.image.Nodes(), 4)
	s.expectReplicas("replicas [1 2 4] dropped [] moving false")
	s.report(nodeB, replica.Report{})
	s.step(func(d *draft) { d.forgetDeletions(s.image.Version) })
	require.Empty(t, s.image.deleted)

	s.start(nodeC, replica.Report{Held: map[string][]replica.PartitionID{s.dirs[nodeC][0]: {s.partition}}})
	require.True(t, s.image.nodes[nodeC].Node.Decommissioned)
	s.expectReplicas("replicas [1 2 4] dropped [3] moving false")
	s.die(nodeC)
	s.wipe(nodeC)
	s.start(nodeC, replica.Report{})
	require.False(t, s.image.nodes[nodeC].Node.Decommissioned, "a new node may take the ID")
}

func TestInternalTopicShrinksWithTheCluster(t *testing.T) {
	s := newStory(t, 3)
	s.createInternal()
	s.must(Operation{Kind: Decommission, Node: nodeA})
	s.report(nodeA, replica.Report{})
	s.expectReplicas("replicas [2 3] dropped [] moving false")
	require.Equal(t, 1, s.topic().Config.MinInSyncReplicas)
}

func (s *story) createInternal() {
	s.partition = replica.PartitionID{Topic: replica.NewTopicID()}
	require.NoError(s.t, s.request(TopicChange{
		Kind: CreateTopic, Name: "offsets", ID: s.partition.Topic, Internal: true, Config: replica.TopicConfig{ReplicationFactor: 3},
	}))
}

func TestPreferredLeaderReturnsOnlyAfterAQuietInterval(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{})
	var seen map[replica.PartitionID]int32
	look := func() replica.NodeID {
		s.step(func(d *draft) { seen = d.returnLeaders(seen) })
		return s.state().Leader
	}
	s.start(nodeA, replica.Report{})
	require.Equal(t, ids{2, 2}, ids{look(), look()}, "out of sync")
	s.catchUp()
	require.Equal(t, ids{2, 1}, ids{look(), look()})
}

func TestForcedElectionTakesTheLongestLiveLog(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{MinInSyncReplicas: 1})
	s.propose(nodeA)
	s.die(nodeA)
	s.tellEnd(nodeB, 1, 70)
	_, err := s.operate(s.on(ForceElection))
	require.ErrorIs(t, err, replica.ErrNoLeader, "C may have more")
	s.tellEnd(nodeC, 1, 90)
	outcome, err := s.operate(s.on(ForceElection))
	require.NoError(t, err)
	require.EqualValues(t, 90, outcome.End)
	require.Contains(t, outcome.Warning, "Nodes [1] may hold such records")
	s.expect("leader 3 isr [3] eligible [] doubtful []")
	require.Equal(t, s.state().LeaderEpoch, s.state().UncleanEpoch)
}

func TestPartitionWithNoReplicaLeftStartsEmptyOnlyByForce(t *testing.T) {
	s := newMoveStory(t, replica.TopicConfig{ReplicationFactor: 1, UncleanElection: new(true)})
	s.die(nodeA)
	s.refuses(s.on(ForceElection), "has no live replica")
	s.must(Operation{Kind: Decommission, Node: nodeA})
	s.expectReplicas("replicas [1] dropped [] moving true")
	s.must(s.on(ForceElection))
	s.expect("leader 2 isr [2] eligible [] doubtful []")
	s.expectReplicas("replicas [2] dropped [] moving false")
}
