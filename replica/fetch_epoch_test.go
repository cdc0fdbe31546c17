package replica

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFetchFromAnEarlierLeadershipOfTheSameNodeCountsForNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.cut(nodeC, nodeA)
		r.requireWaiting(r.write(nodeA, "only on A and B"))
		r.decide(nodeC, nodeA, nodeC)
		r.tell(nodeA, nodeC)
		r.commit(nodeC, "first")
		r.decide(nodeA, nodeA, nodeB)
		r.tell(nodeA)

		w := r.write(nodeA, "second")
		r.requireWaiting(w)
		r.tell(nodeB)
		r.requireAcknowledged(w)
		require.Equal(t, []string{"first", "second"}, r.stored(nodeB))
	})
}
