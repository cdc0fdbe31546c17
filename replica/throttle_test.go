package replica

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
)

func TestANewReplicaThatHearsOfItsMoveBeforeTheLeaderIsThrottledToo(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const nodeD = nodeC + 1
		want := r.commit(nodeA, numbered("a", 50)...)
		r.disks[nodeD] = log.NewMemStorage()
		r.start(nodeD)
		r.state.Epoch++
		r.state.Move = &Move{From: r.state.Replicas, To: []NodeID{nodeA, nodeB, nodeD}, BytesPerSecond: r.logOf(nodeA).Size() / 10}
		r.state.Replicas = []NodeID{nodeA, nodeB, nodeC, nodeD}
		r.tell(nodeD)
		pass(time.Second)
		require.Empty(t, r.stored(nodeD))

		r.tell(nodeA)
		pass(5 * time.Second)
		require.InDelta(t, len(want)/2, len(r.stored(nodeD)), 2)
		pass(6 * time.Second)
		require.Equal(t, want, r.stored(nodeD))
	})
}
