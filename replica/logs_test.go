package replica

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLogsDescribesLeadersAndFollowers(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "a")
		before := r.managers[nodeA].Logs()[0].Bytes
		r.commit(nodeA, "b")
		for _, m := range r.managers {
			require.Equal(t, []LogStats{{Partition: r.id, Dir: m.Stats().Dirs[0].Path, Bytes: before + int64(len(batchOf(t, nil, "b")))}}, m.Logs())
		}
	})
}
