package replica

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
)

func TestWaitOnlyFetchWaitsForNewsAndNeedsNoDisk(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "a")
		waited := func(node NodeID, offset int64) time.Duration {
			start := time.Now()
			req := FetchRequest{Partitions: []FetchPartition{{Partition: r.id, Offset: offset}}, MaxWait: time.Second, WaitOnly: true}
			_, err := r.managers[node].Fetch(t.Context(), req)
			require.NoError(t, err)
			return time.Since(start)
		}
		require.Equal(t, time.Second, waited(nodeA, 1))
		leader, batch := r.managers[nodeA], batchOf(t, nil, "b")
		time.AfterFunc(time.Millisecond, func() { _, _ = leader.Append(t.Context(), AppendRequest{Partition: r.id, Batch: batch}) })
		require.Equal(t, time.Millisecond, waited(nodeA, 1))

		r.stall(nodeA, log.OpRead)
		require.Zero(t, waited(nodeA, 0))
		require.Zero(t, waited(nodeA, 9), "out of range")
		require.Zero(t, waited(nodeB, 2), "not the leader")
	})
}

func TestFetchThatWaitsForItsTurnEndsWithItsContext(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "a")
		release := r.stall(nodeA, log.OpRead)
		for range maxReads {
			r.startFetch(nodeA, 0)
		}
		ctx, cancel := context.WithTimeout(t.Context(), testLag/100)
		defer cancel()
		_, err := r.managers[nodeA].Fetch(ctx, FetchRequest{Partitions: []FetchPartition{{Partition: r.id}}})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		queued := r.startFetch(nodeA, 0)
		release()
		require.Equal(t, []string{"a"}, valuesIn(t, (<-queued).Batches))
	})
}

func TestLookUpByTimeThatWaitsForItsTurnEndsWithItsContext(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "a")
		r.stall(nodeA, log.OpRead)
		for range maxReads {
			r.startFetch(nodeA, 0)
		}
		ctx, cancel := context.WithTimeout(t.Context(), testLag/100)
		defer cancel()
		_, err := r.managers[nodeA].Offset(ctx, OffsetRequest{Partition: r.id, Kind: OffsetAtTime})
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}
