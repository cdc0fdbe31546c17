package replica

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
)

// startFetch returns once a long poll has been answered, has parked, or hangs on the disk.
func (r *rig) startFetch(leader NodeID, offset int64) <-chan FetchResult {
	answer := make(chan FetchResult, 1)
	m, req := r.managers[leader], FetchRequest{Partitions: []FetchPartition{{Partition: r.id, Offset: offset}}, MaxWait: time.Minute}
	go func() {
		if results, err := m.Fetch(r.t.Context(), req); err == nil {
			answer <- results[0]
		}
	}()
	synctest.Wait()
	return answer
}

func TestNewLeaderWithAStaleHighWatermarkSendsNoReaderBack(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, numbered("a", 10)...)
		r.kill(nodeA)
		r.cut(nodeC, nodeB)
		r.elect(nodeB, nodeB, nodeC)

		require.Equal(t, FetchResult{HighWatermark: 9}, r.fetch(nodeB, 10, 1))
		for _, req := range []OffsetRequest{{Partition: r.id, Kind: OffsetEnd}, {Partition: r.id, Kind: OffsetAtTime, UnixMilli: 1}} {
			_, err := r.managers[nodeB].Offset(t.Context(), req)
			require.ErrorIs(t, err, ErrOffsetNotAvailable)
		}
		require.ErrorIs(t, r.fetch(nodeB, 11, NoEpoch).Err, ErrOffsetOutOfRange)

		r.heal()
		end, err := r.managers[nodeB].Offset(t.Context(), OffsetRequest{Partition: r.id, Kind: OffsetEnd})
		require.NoError(t, err)
		require.Equal(t, OffsetResult{Offset: 10, LastEpoch: 1, UnixMilli: -1}, end)
	})
}

func TestReaderFromALaterEpochIsNotToldOfAFork(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "x")
		require.ErrorIs(t, r.fetch(nodeA, 2, 2).Err, ErrNotLeader)
	})
}

func TestParkedFetchEndsAtACommitOrWithTheLeadership(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		answer := r.startFetch(nodeA, 0)
		release := r.stall(nodeC, log.OpSync)
		r.write(nodeA, "x")
		require.Empty(t, answer)
		release()
		require.Len(t, answer, 1)
		require.Equal(t, []string{"x"}, valuesIn(t, (<-answer).Batches))

		answer = r.startFetch(nodeA, 1)
		r.elect(NoNode)
		require.Len(t, answer, 1)
		require.ErrorIs(t, (<-answer).Err, ErrNoLeader)
	})
}

// Once the leadership has ended, the log may be cut and its offsets given to uncommitted records.
func TestReadThatOutlastsItsLeadershipShowsNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "x")
		release := r.stall(nodeA, log.OpRead)
		answer := r.startFetch(nodeA, 0)
		r.elect(nodeB, nodeA, nodeB, nodeC)
		r.elect(nodeA, nodeA, nodeB, nodeC)
		release()

		result := <-answer
		require.ErrorIs(t, result.Err, ErrNotLeader)
		require.Empty(t, result.Batches)
	})
}

func TestFetchKeepsToItsLimitButReturnsTheFirstBatch(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, numbered("a", 4)...)
		size := len(batchOf(t, nil, "a0"))
		for _, c := range []struct{ total, each, first, second int }{
			{total: 1, first: 1},
			{total: 3 * size, first: 3},
			{total: 3*size + 1, each: 2 * size, first: 2, second: 1},
			{total: 2*size - 1, each: 1, first: 1},
			{each: 1, first: 1, second: 1},
		} {
			want := FetchPartition{Partition: r.id, MaxBytes: c.each}
			results, err := r.managers[nodeA].Fetch(t.Context(), FetchRequest{Partitions: []FetchPartition{want, want}, MaxBytes: c.total})
			require.NoError(t, err)
			require.Len(t, results[0].Batches, c.first*size, "%+v", c)
			require.Len(t, results[1].Batches, c.second*size, "%+v", c)
		}
	})
}
