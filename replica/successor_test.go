package replica

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
)

func TestAReplicaThatComesBackWaitsForItsOldLogToBeDeleted(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		want := r.commit(nodeA, "a")
		release := r.stall(nodeC, log.OpRename)
		r.apply(nodeC, Update{Dropped: []PartitionID{r.id}})
		r.elect(nodeA, nodeA, nodeB)
		want = append(want, r.commit(nodeA, "b")...)
		pass(testLag)
		require.Empty(t, r.stored(nodeC))
		require.True(t, r.report(nodeC).Removing)

		release()
		pass(testLag)
		r.stop(nodeC)
		r.start(nodeC)
		require.Equal(t, want, r.stored(nodeC))
	})
}

func TestAFetchThatReachedARetiredReplicaIsAskedAgainOfItsSuccessor(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.decide(nodeC, nodeA, nodeB, nodeC)
		r.tell(nodeA, nodeB)
		r.apply(nodeC, Update{Dropped: []PartitionID{r.id}})
		r.tell(nodeC)
		pass(testLag / 2)
		r.commit(nodeC, "a")
	})
}

func TestTombstonesWaitForAReplicaThatIsAdded(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.alter(TopicConfig{Compact: new(true)})
		r.set(nodeA, "a1", "a2")
		pass(30 * testLag)
		horizon := func() int64 {
			p := r.managers[nodeA].lookup(r.id)
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.cleaning.horizon
		}
		require.Positive(t, horizon())
		r.state.Replicas = []NodeID{nodeA, nodeB, nodeC, nodeC + 1}
		r.setISR(nodeA, nodeB, nodeC)
		require.Zero(t, horizon())
	})
}
