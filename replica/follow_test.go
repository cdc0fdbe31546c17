package replica

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
)

func TestRestartedFollowerKeepsRecordsAboveItsHighWatermark(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		want := r.commit(nodeA, "acknowledged")
		r.kill(nodeA, nodeB)
		r.start(nodeB)
		r.tell(nodeB)
		require.Zero(t, r.highWatermark(nodeB))

		r.elect(nodeB, nodeB, nodeC)
		require.Equal(t, want, r.readable(nodeB))
	})
}

// diverge leaves ten shared records. After them A has ten of epoch 1 and B has some of epoch 2,
// which nobody else has seen. Only C is running.
func (r *rig) diverge(onB int) (shared []string) {
	shared = r.commit(nodeA, numbered("shared", 10)...)
	r.kill(nodeB, nodeC)
	r.write(nodeA, numbered("a", 10)...)
	r.kill(nodeA)
	r.start(nodeB)
	r.elect(nodeB, nodeA, nodeB, nodeC)
	r.write(nodeB, numbered("b", onB)...)
	r.kill(nodeB)
	r.start(nodeC)
	return shared
}

func TestFollowerCutsWhereItsEpochLeftTheLeadersHistory(t *testing.T) {
	for name, electionsWithoutWrites := range map[string][]NodeID{
		"after one election":                nil,
		"after elections without any write": {nodeC, nodeA, NoNode, nodeC},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				want := slices.Concat(r.diverge(5), numbered("a", 10))
				r.start(nodeA)
				r.start(nodeB)
				r.network.Cut("", "")
				for _, leader := range electionsWithoutWrites {
					r.elect(leader, nodeA, nodeB, nodeC)
				}
				r.elect(nodeA, nodeA, nodeB, nodeC)
				r.heal()

				require.Equal(t, want, r.stored(nodeB))
				require.Equal(t, want, r.readable(nodeA))
			})
		})
	}
}

func TestDivergentFetchMovesNeitherHighWatermarkNorISR(t *testing.T) {
	// B's fetch at the leader's very end arrives, and the order to cut does not.
	begin := func(r *rig, isr ...NodeID) {
		r.diverge(10)
		r.start(nodeA)
		r.start(nodeB)
		r.network.Mute(host(nodeB), host(nodeA))
		r.elect(nodeA, isr...)
		pass(testLag / 2)
		require.Contains(r.t, r.stored(nodeB), "b9")
	}
	t.Run("in the ISR", func(t *testing.T) {
		withRig(t, func(t *testing.T, r *rig) {
			begin(r, nodeA, nodeB, nodeC)
			require.LessOrEqual(t, r.highWatermark(nodeA), int64(10))
			r.heal()
			require.EqualValues(t, 20, r.highWatermark(nodeA))
		})
	})
	t.Run("outside it", func(t *testing.T) {
		withRig(t, func(t *testing.T, r *rig) {
			begin(r, nodeA, nodeC)
			require.Empty(t, r.proposed(nodeA))
			r.heal()
			require.Equal(t, []NodeID{nodeA, nodeB, nodeC}, r.proposed(nodeA))
		})
	})
}

func TestBatchesThatArriveAfterTheirEpochAreDiscarded(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.cut(nodeB, nodeA)
		r.cut(nodeC, nodeA)
		r.write(nodeA, "late")
		r.decide(nodeB, nodeB, nodeC)
		r.tell(nodeB, nodeC)
		r.heal()

		require.Empty(t, r.stored(nodeB))
		require.Empty(t, r.stored(nodeC))
	})
}

func TestBatchesThatWaitedForTheLogBeyondTheirEpochAreDiscarded(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		writeLock := r.managers[nodeB].lookup(r.id).writeLock
		writeLock <- struct{}{}
		r.write(nodeA, "late")
		r.elect(NoNode)
		<-writeLock
		synctest.Wait()
		require.Empty(t, r.stored(nodeB))
	})
}

// Once the leadership has ended, the log may be cut and rewritten under the read.
func TestLeaderSendsNothingThatItReadBeyondItsEpoch(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		release := r.stall(nodeA, log.OpRead)
		r.write(nodeA, "x")
		r.decide(NoNode)
		r.tell(nodeA) // C hears nothing, so its fetch of epoch 1 still stands.
		release()
		require.Empty(t, r.stored(nodeC))
	})
}

func TestLeaderThatTruncatesUnderAReplySendsNoneOfIt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		shared := r.commit(nodeA, "shared")
		release := r.stall(nodeA, log.OpRead)
		r.write(nodeA, "lost")
		r.disks[nodeA].Intercept(nil) // Only the reads for the replies hang.
		r.decide(nodeB, nodeA, nodeB)
		r.tell(nodeB, nodeA) // C hears nothing, so its fetch of epoch 1 still stands.
		kept := r.write(nodeB, "kept")
		require.EqualValues(t, 1, r.logOf(nodeA).End(), "the cut has begun")

		release()
		r.requireAcknowledged(kept)
		want := slices.Concat(shared, []string{"kept"})
		require.Equal(t, want, r.stored(nodeA))
		require.Equal(t, shared, r.stored(nodeC))
		require.Empty(t, r.report(nodeA).Replicas, "bytes that changed under the read are no damage")
		r.tell(nodeC)
		require.Equal(t, want, r.stored(nodeC))
	})
}

func TestNewLeaderWaitsForItsLastWriteAsAFollower(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		release := r.stall(nodeB, log.OpWrite)
		r.write(nodeA, "in flight")
		r.kill(nodeA)
		r.elect(nodeB, nodeB, nodeC)
		require.ErrorIs(t, r.fetch(nodeB, 0, NoEpoch).Err, ErrNotLeader)

		release()
		require.Equal(t, []string{"in flight"}, r.readable(nodeB))
	})
}

func TestFollowerGivesUpCommittedRecordsOnlyAfterAnUncleanElection(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.kill(nodeC)
		r.setISR(nodeA, nodeB)
		want := r.commit(nodeA, numbered("a", 3)...)
		pass(checkpointInterval)
		r.kill(nodeA)
		r.start(nodeC)

		r.elect(nodeC, nodeC)
		require.Equal(t, want, r.stored(nodeB))
		require.Empty(t, r.proposed(nodeC))
		require.Contains(t, r.logged.String(), "replica keeps its records")

		r.state.UncleanEpoch = r.state.LeaderEpoch + 1
		r.elect(nodeC, nodeC)
		require.Empty(t, r.stored(nodeB))
		r.kill(nodeB)
		r.start(nodeB)
		require.Empty(t, r.report(nodeB).Replicas, "the old high watermark must not pass for a sign of loss")
	})
}

func TestFetchWaitsForALeaderThatHearsLast(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for _, partition := range []PartitionID{r.id, {Topic: NewTopicID()}} {
			r.id = partition
			r.decide(nodeB, nodeA, nodeB, nodeC)
			r.tell(nodeA, nodeC)
			r.tell(nodeB)
			r.commit(nodeB, "x")
		}
	})
}

func TestFollowerResumesAfterABrokenConnection(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		want := r.commit(nodeA, "before")
		r.cut(nodeB, nodeA)
		w := r.write(nodeA, "during")
		r.network.Reset(host(nodeB), host(nodeA))
		r.heal()

		r.requireAcknowledged(w)
		require.Equal(t, append(want, "during"), r.stored(nodeB))
	})
}

func TestFollowerWithAFullDiskResumesOnceThereIsRoom(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "fits")
		r.disks[nodeB].SetCapacity(1)
		w := r.write(nodeA, "does not")
		r.requireWaiting(w)

		r.disks[nodeB].SetCapacity(0)
		pass(testLag / 2)
		r.requireAcknowledged(w)
		require.Equal(t, r.stored(nodeA), r.stored(nodeB))
	})
}

func TestFollowerBehindTheLeadersStartRestartsThere(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "first")
		r.kill(nodeC)
		r.setISR(nodeA, nodeB)
		values := r.commit(nodeA, numbered("a", 9)...)
		require.NoError(t, r.managers[nodeA].lookup(r.id).log.DeleteBefore(6))

		r.start(nodeC)
		r.tell(nodeA, nodeC)
		synctest.Wait()
		require.Equal(t, values[5:], r.stored(nodeC))
		require.Equal(t, []NodeID{nodeA, nodeB, nodeC}, r.proposed(nodeA))
	})
}

func TestOneConnectionCarriesMorePartitionsThanFitAMessage(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var u Update
		r.decide(nodeA, nodeA)
		for i := range int32(maxMessageEntries + 1) {
			u.Partitions = append(u.Partitions, Assignment{Partition: PartitionID{r.id.Topic, i}, Config: r.config, State: r.state})
		}
		r.kill(nodeC)
		r.apply(nodeB, u)
		r.apply(nodeA, u)
		require.Len(t, r.report(nodeA).Proposals, len(u.Partitions))
	})
}
