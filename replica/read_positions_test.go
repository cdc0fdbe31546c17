package replica

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
)

func TestWaitOnlyFetchTellsWhereThereAreBatchesAndReadsNone(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "a")
		leader, batch := r.managers[nodeA], batchOf(t, nil, "b")
		wait := func(offset int64) (FetchResult, time.Duration) {
			start := time.Now()
			results, err := leader.Fetch(t.Context(), FetchRequest{Partitions: []FetchPartition{{Partition: r.id, Offset: offset}}, MaxWait: time.Second, WaitOnly: true})
			require.NoError(t, err)
			return results[0], time.Since(start)
		}
		result, waited := wait(1)
		require.Equal(t, FetchResult{HighWatermark: 1}, result)
		require.Equal(t, time.Second, waited)

		time.AfterFunc(time.Millisecond, func() { _, _ = leader.Append(t.Context(), AppendRequest{Partition: r.id, Batch: batch}) })
		result, waited = wait(1)
		require.Equal(t, FetchResult{HighWatermark: 2}, result)
		require.Equal(t, time.Millisecond, waited)

		r.stall(nodeA, log.OpRead)
		result, waited = wait(0)
		require.Equal(t, FetchResult{HighWatermark: 2}, result)
		require.Zero(t, waited)
		result, _ = wait(9)
		require.ErrorIs(t, result.Err, ErrOffsetOutOfRange)
	})
}

func TestOffsetAfterEpochIsWhereTheNextBegins(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "a", "b")
		r.elect(nodeC, nodeA, nodeB, nodeC)
		r.elect(nodeB, nodeA, nodeB, nodeC)
		r.commit(nodeB, "c")
		r.cut(nodeC, nodeB)
		r.requireWaiting(r.write(nodeB, "uncommitted"))
		for epoch, want := range []EpochEnd{{NoEpoch, 0}, {1, 2}, {1, 2}, {3, 4}, {3, 4}} {
			got, err := r.managers[nodeB].Offset(t.Context(), OffsetRequest{Partition: r.id, Kind: OffsetAfterEpoch, Epoch: int32(epoch)})
			require.NoError(t, err)
			require.Equal(t, want, EpochEnd{got.LastEpoch, got.Offset}, "epoch %d", epoch)
		}
		_, err := r.managers[nodeA].Offset(t.Context(), OffsetRequest{Partition: r.id, Kind: OffsetAfterEpoch, Epoch: 1})
		require.ErrorIs(t, err, ErrNotLeader)
	})
}
