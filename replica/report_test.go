package replica

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
)

func TestNothingIsAcknowledgedWithoutAReplicaWhoseAdditionIsUnanswered(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.elect(nodeA, nodeA, nodeB)
		require.Equal(t, []NodeID{nodeA, nodeB, nodeC}, r.proposed(nodeA))
		r.kill(nodeC)
		w := r.write(nodeA, "x")
		r.tell(nodeA) // The same state again is no answer.
		pass(3 * testLag)
		r.requireWaiting(w)
		require.Equal(t, []NodeID{nodeA, nodeB, nodeC}, r.proposed(nodeA))

		r.setISR(nodeA, nodeB)
		r.requireAcknowledged(w)
	})
}

func TestNothingIsAcknowledgedWithoutAReplicaWhoseRemovalIsUnanswered(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.kill(nodeC)
		w := r.write(nodeA, "x")
		pass(3 * testLag)
		require.Equal(t, []NodeID{nodeA, nodeB}, r.proposed(nodeA))
		r.write(nodeA, "y")
		r.requireWaiting(w)

		r.setISR(nodeA, nodeB)
		r.requireAcknowledged(w)
		require.Empty(t, r.proposed(nodeA))
	})
}

// The controller refuses a replica whose directory it knows to have failed, which the leader cannot see.
func TestRefusedAdditionIsProposedAgainOnlyAfterAPause(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.setISR(nodeA, nodeB)
		require.NotEmpty(t, r.proposed(nodeA))
		r.setISR(nodeA, nodeB)
		require.Empty(t, r.proposed(nodeA))
		pass(testLag / 2)
		require.Equal(t, []NodeID{nodeA, nodeB, nodeC}, r.proposed(nodeA))
	})
}

func TestStoppingFollowerIsNeitherAddedAgainNorWaitedFor(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		stopping := r.nodes[nodeC]
		stopping.Stopping = true
		r.nodes[nodeC] = stopping
		r.setISR(nodeA, nodeB)
		r.commit(nodeA, "fetched by C too")
		require.Equal(t, r.stored(nodeA), r.stored(nodeC))
		require.Empty(t, r.proposed(nodeA))

		r.cut(nodeC, nodeA)
		r.commit(nodeA, "without C")
	})
}

func TestFollowerThatCaughtUpBeforeItsNodeWasKnownIsAddedWithoutAWrite(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.kill(nodeC)
		r.elect(nodeA, nodeA, nodeB)
		r.start(nodeC)
		r.tell(nodeC)
		require.Empty(t, r.proposed(nodeA))
		r.apply(nodeA, Update{})
		require.Equal(t, []NodeID{nodeA, nodeB, nodeC}, r.proposed(nodeA))
	})
}

func TestFollowerWhoseSyncHangsLeavesTheISRAndReturns(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		release := r.stall(nodeC, log.OpSync)
		w := r.write(nodeA, "x", "y")
		require.Equal(t, r.stored(nodeA), r.stored(nodeC), "it keeps fetching")
		r.requireWaiting(w)
		pass(2 * testLag)
		require.Equal(t, []NodeID{nodeA, nodeB}, r.proposed(nodeA))
		r.setISR(nodeA, nodeB)
		r.requireAcknowledged(w)

		release()
		require.Equal(t, []NodeID{nodeA, nodeB, nodeC}, r.proposed(nodeA))
	})
}

func TestLeaderWhoseDiskStallsResignsInsteadOfEvictingItsFollowers(t *testing.T) {
	for _, op := range []log.Op{log.OpSync, log.OpWrite, log.OpRead} {
		t.Run(op.String(), func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.commit(nodeA, "x")
				pass(2 * testLag)
				r.stall(nodeA, op)
				leader, req := r.managers[nodeA], AppendRequest{Partition: r.id, Batch: batchOf(t, nil, "y")}
				go func() { _, _ = leader.Append(t.Context(), req) }()
				pass(2 * testLag)
				require.Equal(t, []NodeID{nodeB, nodeC}, r.proposed(nodeA))
			})
		})
	}
}

func TestReplicaElectedWhileItsWriteHangsResigns(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.stall(nodeB, log.OpWrite)
		r.write(nodeA, "x")
		r.elect(nodeB, nodeA, nodeB, nodeC)
		require.Empty(t, r.proposed(nodeB))
		pass(2 * testLag)
		require.Equal(t, []NodeID{nodeA, nodeC}, r.proposed(nodeB))
	})
}

func TestFailedReadMakesALeaderResignOnlyInItsOwnEpoch(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.disks[nodeA].Intercept(func(op log.Op, _ string) error {
			if op == log.OpRead {
				return syscall.EMFILE
			}
			return nil
		})
		r.write(nodeA, "x")
		pass(2 * testLag)
		require.Equal(t, []NodeID{nodeB, nodeC}, r.proposed(nodeA))

		r.kill(nodeB, nodeC)
		r.disks[nodeA].Intercept(nil)
		r.elect(nodeA, nodeA, nodeB, nodeC)
		pass(2 * testLag)
		require.Equal(t, []NodeID{nodeA}, r.proposed(nodeA))
	})
}

func TestFailedSyncIsNeverRetriedAndTakesTheDirectoryOffline(t *testing.T) {
	for name, victim := range map[string]NodeID{"leader": nodeA, "follower": nodeB} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.commit(nodeA, "x")
				disk := r.disks[victim]
				disk.Intercept(func(op log.Op, name string) error {
					if op != log.OpSync || !strings.Contains(name, r.id.String()) {
						return nil
					}
					disk.Intercept(nil)
					return errors.New("input/output error")
				})
				w, err := r.try(nodeA, AcksAll, batchOf(t, nil, "y"))
				require.NoError(t, err)
				pass(2 * checkpointInterval)
				_, err = r.outcome(w)
				require.ErrorIs(t, err, ErrOutcomeUnknown)
				require.EqualValues(t, 1, r.highWatermark(nodeA))

				before := r.id
				r.id = PartitionID{Topic: NewTopicID()}
				r.tell(victim)
				require.ElementsMatch(t, []Status{{Partition: before, Condition: Offline}, {Partition: r.id, Condition: Offline}},
					r.report(victim).Replicas)
			})
		})
	}
}

func TestLeaderlessReplicaReportsItsEndOnlyOnceThatCannotMove(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		release := r.stall(nodeB, log.OpWrite)
		r.write(nodeA, "x")
		r.elect(NoNode)
		report, more := r.managers[nodeB].Report()
		require.Empty(t, report.Replicas)

		release()
		synctest.Wait()
		require.Len(t, more, 1)
		require.Equal(t, []Status{{Partition: r.id, LeaderEpoch: 2, LastEpoch: 1, End: 1}}, r.report(nodeB).Replicas)
	})
}

func TestIdlePartitionIsNotWatched(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.commit(nodeA, "x")
		pass(2 * checkpointInterval)
		for id, m := range r.managers {
			require.Empty(t, r.report(id))
			require.True(t, m.watched.empty() && m.notable.empty() && m.dirs[0].unsaved.empty())
			r.disks[id].Intercept(func(op log.Op, name string) error {
				t.Errorf("node %d is idle, and does %v on %s", id, op, name)
				return nil
			})
		}
		pass(2 * checkpointInterval)
	})
}
