package replica

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/log"
)

func TestAcksAllWaitsForTheSyncOfEveryInSyncReplica(t *testing.T) {
	for name, slow := range map[string]NodeID{"leader": nodeA, "follower": nodeC} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				release := r.stall(slow, log.OpSync)
				w := r.write(nodeA, "x")
				r.requireWaiting(w)
				require.Empty(t, r.readable(nodeA))
				release()
				r.requireAcknowledged(w)
			})
		})
	}
}

func TestBackgroundSyncAcknowledgesWrittenRecordsAndSyncsThemLater(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.config.SyncInterval = time.Second
		r.tell(r.running()...)
		r.commit(nodeA, "x")
		for _, m := range r.managers {
			require.Zero(t, m.lookup(r.id).log.Synced())
		}
		pass(time.Second)
		for _, m := range r.managers {
			require.EqualValues(t, 1, m.lookup(r.id).log.Synced())
		}
	})
}

func TestWeakerAcksWaitForNoReplicaButAreNotReadableSooner(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.cut(nodeB, nodeA)
		for offset, acks := range []Acks{AcksLeader, AcksNone} {
			w, err := r.try(nodeA, acks, batchOf(t, nil, "x"))
			require.NoError(t, err)
			require.EqualValues(t, offset, r.requireAcknowledged(w))
		}
		require.Empty(t, r.readable(nodeA))
		r.heal()
		require.Len(t, r.readable(nodeA), 2)
	})
}

func TestPartitionTurnsReadOnlyWithoutWaitingForTheController(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		committed := r.commit(nodeA, "committed")
		r.cut(nodeB, nodeA)
		r.cut(nodeC, nodeA)
		w := r.write(nodeA, "stranded")
		pass(2 * testLag)

		_, err := r.outcome(w)
		require.ErrorIs(t, err, ErrOutcomeUnknown)
		require.ErrorIs(t, err, ErrNotEnoughReplicas)
		for _, acks := range []Acks{AcksAll, AcksLeader, AcksNone} {
			_, err := r.try(nodeA, acks, batchOf(t, nil, "refused"))
			require.ErrorIs(t, err, ErrNotEnoughReplicas)
			require.NotErrorIs(t, err, ErrOutcomeUnknown)
		}
		require.NotContains(t, r.stored(nodeA), "refused")
		require.Equal(t, committed, r.readable(nodeA))

		r.heal()
		r.commit(nodeA, "again")
	})
}

func TestWaitEndsWithItsEpochThoughItsOffsetIsCommittedLater(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.cut(nodeB, nodeA)
		r.cut(nodeC, nodeA)
		w := r.write(nodeA, "replaced")
		r.elect(nodeB, nodeA, nodeB, nodeC)
		want := r.commit(nodeB, "replacement")
		r.heal()
		r.elect(nodeA, nodeA, nodeB, nodeC)
		want = append(want, r.commit(nodeA, "next")...)

		require.Equal(t, want, r.readable(nodeA))
		_, err := r.outcome(w)
		require.ErrorIs(t, err, ErrOutcomeUnknown)
		require.ErrorIs(t, err, ErrNotLeader)
	})
}

func TestWriteThatOutlastsItsEpochHasAnUnknownOutcome(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		release := r.stall(nodeA, log.OpWrite)
		outcome := make(chan error, 1)
		leader, req := r.managers[nodeA], AppendRequest{Partition: r.id, Acks: AcksLeader, Batch: batchOf(t, nil, "x")}
		go func() {
			w, err := leader.Append(t.Context(), req)
			if err == nil {
				_, err = w.Wait(t.Context())
			}
			outcome <- err
		}()
		pass(time.Millisecond)
		r.elect(nodeB, nodeB, nodeC)
		release()
		require.ErrorIs(t, <-outcome, ErrOutcomeUnknown)
		require.Empty(t, r.stored(nodeA))
	})
}

// numberedBatch is the one batch of a producer that has the given sequence.
func (r *rig) numberedBatch(leader NodeID, sequence int32) (*Pending, error) {
	return r.try(leader, AcksAll, batchOf(r.t, &log.Producer{ID: 7, Sequence: sequence}, numbered("p", 9)[sequence]))
}

func (r *rig) writeNumbered(leader NodeID, sequence int32) *Pending {
	r.t.Helper()
	w, err := r.numberedBatch(leader, sequence)
	require.NoError(r.t, err)
	return w
}

func TestSecondBatchIsNotTakenAheadOfARefusedFirst(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.disks[nodeA].SetCapacity(1)
		_, err := r.numberedBatch(nodeA, 0)
		require.ErrorIs(t, err, log.ErrStorageFull)
		r.disks[nodeA].SetCapacity(0)
		_, err = r.numberedBatch(nodeA, 1)
		require.ErrorIs(t, err, log.ErrUnknownProducer)

		r.writeNumbered(nodeA, 0)
		r.writeNumbered(nodeA, 1)
		require.Equal(t, []string{"p0", "p1"}, r.readable(nodeA))
	})
}

func TestDuplicateWaitsForTheHighWatermark(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.cut(nodeC, nodeA)
		r.writeNumbered(nodeA, 0)
		r.writeNumbered(nodeA, 1)
		again := r.writeNumbered(nodeA, 0)
		r.requireWaiting(again)

		r.heal()
		require.Zero(t, r.requireAcknowledged(again))
		require.Equal(t, []string{"p0", "p1"}, r.readable(nodeA))
	})
}

func TestRetryAfterFailoverGetsItsOriginalOffset(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "before")
		r.writeNumbered(nodeA, 0)
		r.commit(nodeA, "after")
		r.kill(nodeA, nodeB)
		r.start(nodeB)
		r.elect(nodeB, nodeB, nodeC)

		require.EqualValues(t, 1, r.requireAcknowledged(r.writeNumbered(nodeB, 0)))
		require.Equal(t, []string{"before", "p0", "after"}, r.readable(nodeB))
	})
}

func TestRetryOfATruncatedBatchIsAppendedAfresh(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.writeNumbered(nodeA, 0)
		r.cut(nodeB, nodeA)
		r.cut(nodeC, nodeA)
		r.writeNumbered(nodeA, 1)
		r.elect(nodeB, nodeA, nodeB, nodeC)
		r.commit(nodeB, "other")
		r.heal()
		r.elect(nodeA, nodeA, nodeB, nodeC)

		require.EqualValues(t, 2, r.requireAcknowledged(r.writeNumbered(nodeA, 1)))
		require.Equal(t, []string{"p0", "other", "p1"}, r.readable(nodeA))
	})
}

func TestBadAppendIsRefusedByNameAndWritesNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		good, flipped := batchOf(t, nil, "x"), batchOf(t, nil, "x")
		flipped[len(flipped)-2] ^= 1
		for _, bad := range []struct {
			node NodeID
			req  AppendRequest
			want error
		}{
			{nodeB, AppendRequest{Partition: r.id, Batch: good}, ErrNotLeader},
			{nodeA, AppendRequest{Partition: r.id, Batch: good, LeaderEpoch: 2}, ErrNotLeader},
			{nodeA, AppendRequest{Batch: good}, ErrNotLeader},
			{nodeA, AppendRequest{Partition: r.id, Batch: good, Acks: 3}, ErrInvalidConfig},
			{nodeA, AppendRequest{Partition: r.id}, log.ErrInvalidBatch},
			{nodeA, AppendRequest{Partition: r.id, Batch: flipped}, log.ErrInvalidBatch},
			{nodeA, AppendRequest{Partition: r.id, Batch: batchOf(t, nil, strings.Repeat("x", 1<<20))}, ErrMessageTooLarge},
		} {
			_, err := r.managers[bad.node].Append(t.Context(), bad.req)
			require.ErrorIs(t, err, bad.want)
			require.NotErrorIs(t, err, ErrOutcomeUnknown)
		}
		require.Empty(t, r.stored(nodeA))
	})
}

func TestWaitingAppendsAreBounded(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.kill(nodeB, nodeC)
		req := AppendRequest{Partition: r.id, Batch: batchOf(t, &log.Producer{ID: 7}, "again and again")}
		for range maxWaiters {
			_, err := r.managers[nodeA].Append(t.Context(), req)
			require.NoError(t, err)
		}
		_, err := r.managers[nodeA].Append(t.Context(), req)
		require.ErrorIs(t, err, errcode.ErrUnavailable)
	})
}

func TestCloseEndsWaitingAppends(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.cut(nodeB, nodeA)
		w := r.write(nodeA, "x")
		require.NoError(t, r.managers[nodeA].Close())
		_, err := r.outcome(w)
		require.ErrorIs(t, err, ErrOutcomeUnknown)
		require.ErrorIs(t, err, ErrNotLeader)
		require.NoError(t, r.managers[nodeA].Close())
	})
}
