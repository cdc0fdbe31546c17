package scenarios_test

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func TestAutomaticCommitsCoverOnlyFinishedRecords(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(9, 0)
		h := g.join(replog.ConsumerConfig{MaxPollRecords: 3})
		h.take(3)
		time.Sleep(6 * time.Second)
		require.Empty(t, g.committed())
		h.take(3)
		time.Sleep(6 * time.Second)
		require.Equal(t, map[int32]int64{0: 3}, g.committed())

		_, err := h.Poll(within(t, 0))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.EqualValues(t, 6, h.take(3)[0].Offset, "a cancelled Poll consumes nothing")
		require.NoError(t, h.Close())
		require.Equal(t, map[int32]int64{0: 6}, g.committed())
	})
}

func TestRecordThatALoopIsLeftOnComesAgainUnlessCommitted(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(9, 0)
		var seen []int64
		until := func(h *hand, offset int64, last func()) {
			for r, err := range h.Records(within(t, time.Minute)) {
				require.NoError(t, err)
				if seen = append(seen, r.Offset); r.Offset == offset {
					last()
					break
				}
			}
		}
		h := g.join(replog.ConsumerConfig{})
		until(h, 1, func() {})
		until(h, 2, func() { require.NoError(t, h.Commit(t.Context())) })
		until(h, 3, func() {})
		require.NoError(t, h.Commit(t.Context()))
		until(h, 5, func() {})
		require.NoError(t, h.Close())
		until(g.join(replog.ConsumerConfig{}), 6, func() {})
		require.Equal(t, []int64{0, 1, 1, 2, 3, 4, 5, 5, 6}, seen)
	})
}

func TestManualCommitStoresNothingUnasked(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(2, 0)
		h := g.join(replog.ConsumerConfig{ManualCommit: true})
		records := h.take(2)
		require.NoError(t, h.CommitOffsets(t.Context(), map[replog.TopicPartition]replog.Offset{ofT(0): records[0].Next()}))
		require.NoError(t, h.CommitOffsets(t.Context(), nil))
		require.ErrorIs(t, h.pollError(), context.DeadlineExceeded)
		require.NoError(t, h.Close())
		offsets, err := g.Client().CommittedOffsets(t.Context(), "g")
		require.NoError(t, err)
		require.Equal(t, map[replog.TopicPartition]replog.Offset{ofT(0): records[0].Next()}, offsets)
	})
}

func offsetOfT(at int64) map[replog.TopicPartition]replog.Offset {
	return map[replog.TopicPartition]replog.Offset{ofT(0): {At: at}}
}

func TestCommitsTakeEffectInTheOrderOfTheCalls(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(9, 0)
		h := g.join(replog.ConsumerConfig{})
		h.take(9)
		h.comeBack()
		g.IsolateClient(h.client)
		require.ErrorIs(t, h.CommitOffsets(within(t, time.Second), offsetOfT(1)), context.DeadlineExceeded)
		var done []int64
		for at := range int64(7) {
			h.CommitAsync(offsetOfT(at), func(err error) {
				assert.NoError(t, err)
				done = append(done, at)
			})
		}
		time.AfterFunc(time.Second, g.Heal)
		require.NoError(t, h.CommitOffsets(t.Context(), offsetOfT(8)))
		require.Equal(t, []int64{0, 1, 2, 3, 4, 5, 6}, done)
		require.Equal(t, map[int32]int64{0: 8}, g.committed())

		require.NoError(t, h.CommitOffsets(t.Context(), offsetOfT(2)))
		time.Sleep(time.Minute)
		require.Equal(t, map[int32]int64{0: 2}, g.committed(), "a rewind stands against the timer")
		require.NoError(t, h.Commit(t.Context()))
		require.Equal(t, map[int32]int64{0: 9}, g.committed())
	})
}

func TestAsynchronousCommitsAreBoundedAndAllAnswered(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		h := g.join(replog.ConsumerConfig{})
		g.settle([]*hand{h}, 1)
		g.IsolateClient(h.client)
		const calls = 1<<16 + 100
		var refused, closed atomic.Int64
		for i := range int64(calls) {
			h.CommitAsync(offsetOfT(i), func(err error) {
				if errors.Is(err, replog.ErrClosed) {
					closed.Add(1)
				} else if errors.Is(err, replog.ErrUnavailable) {
					refused.Add(1)
				}
			})
			if i == 0 {
				synctest.Wait() // it is on its way, and out of the queue
			}
		}
		require.EqualValues(t, 99, refused.Load())
		require.NoError(t, h.Close())
		require.EqualValues(t, calls-99, closed.Load())
	})
}

func TestStaleCommitIsRefusedEvenIfThePartitionHasComeBack(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(6, 0)
		cfg := toTheNewest(replog.ConsumerConfig{MaxPollRecords: 2})
		slow := g.join(cfg)
		stale := map[replog.TopicPartition]replog.Offset{ofT(0): slow.take(2)[1].Next()}
		next := g.join(cfg)
		began := time.Now()
		require.EqualValues(t, 0, next.take(4)[0].Offset)
		require.InDelta(t, 5, time.Since(began).Seconds(), 0.1, "RevokeTimeout")
		require.NoError(t, next.Commit(t.Context()))
		for _, back := range []bool{false, true} {
			if back {
				require.NoError(t, next.Close())
				g.settle([]*hand{slow}, 1)
			}
			require.ErrorIs(t, slow.Commit(t.Context()), replog.ErrNotOwner)
			require.ErrorIs(t, slow.CommitOffsets(t.Context(), stale), replog.ErrNotOwner)
			require.Equal(t, map[int32]int64{0: 4}, g.committed())
		}
		require.EqualValues(t, 4, slow.take(2)[0].Offset, "and nothing that was prefetched before")
		require.NoError(t, slow.Commit(t.Context()))
		require.NoError(t, slow.Seek(ofT(0), stale[ofT(0)]))
		require.NoError(t, slow.CommitOffsets(t.Context(), stale), "a rewind on purpose")
	})
}

func TestRevocationWaitsForRecordsInHandAndOnRevokedCommits(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(6, 0)
		cfg := toTheNewest(replog.ConsumerConfig{MaxPollRecords: 2, ManualCommit: true, OnRevoked: func(ctx context.Context, _ []replog.TopicPartition) {
			assert.NoError(t, handOf(ctx).Commit(ctx))
		}})
		first := g.join(cfg)
		first.take(2)
		second := g.join(cfg)
		time.Sleep(4 * time.Second)
		require.Empty(t, second.Assignment())
		first.comeBack()
		require.EqualValues(t, 2, second.take(4)[0].Offset)
		require.NoError(t, second.Close())
		require.Equal(t, map[int32]int64{0: 4}, g.committed(), "a callback does not commit what is in hand")
	})
}

func TestCommitsOfKeptPartitionsSucceedThroughRebalances(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		// The leader takes a while to assign, and meanwhile the coordinator refuses commits.
		cfg := replog.ConsumerConfig{Assignors: []replog.Assignor{scripted(func(members []replog.Subscriber) map[string][]replog.TopicPartition {
			time.Sleep(time.Second)
			return map[string][]replog.TopicPartition{members[0].MemberID: {ofT(0)}}
		})}}
		g.write(2, 0)
		h := g.join(cfg)
		h.take(2)
		g.join(cfg)
		time.Sleep(100 * time.Millisecond)
		require.Equal(t, replog.GroupState("CompletingRebalance"), g.describe().State)
		require.NoError(t, h.Commit(t.Context()))
		require.Equal(t, map[int32]int64{0: 2}, g.committed())

		g.write(1, 0)
		h.take(1)
		h.comeBack()
		g.join(cfg)
		time.Sleep(100 * time.Millisecond)
		require.NoError(t, h.Close())
		require.Equal(t, map[int32]int64{0: 3}, g.committed(), "and so does that of Close")
	})
}

func TestStartAtLatestIsCommittedAndALaterPartitionIsReadWhole(t *testing.T) {
	withCrew(t, 4, func(t *testing.T, g *crew) {
		g.write(2, 0, 1, 2, 3)
		cfg := replog.ConsumerConfig{Start: replog.Latest(), ManualCommit: true}
		members := []*hand{g.join(cfg), g.join(cfg)}
		g.settle(members, 2, 2)
		require.Equal(t, map[int32]int64{0: 2, 1: 2, 2: 2, 3: 2}, g.committed())
		require.NoError(t, errors.Join(members[0].Close(), members[1].Close()))

		require.NoError(t, g.Client().GrowTopic(t.Context(), "t", 5))
		g.write(1, 0, 4)
		h := g.join(cfg)
		records := h.take(2)
		require.ElementsMatch(t, []string{"0/2", "4/0"}, []string{placeOf(records[0].Position), placeOf(records[1].Position)})
		h.comeBack()
	})
}

func TestOneReadersStartDoesNotMakeAnothersPartitionLookNew(t *testing.T) {
	withCrew(t, 2, func(t *testing.T, g *crew) {
		g.write(2, 0, 1)
		for p := range int32(2) {
			g.join(replog.ConsumerConfig{Partitions: []replog.TopicPartition{ofT(p)}, Start: replog.Latest()}).comeBack()
		}
		require.Equal(t, map[int32]int64{0: 2, 1: 2}, g.committed())
	})
}

func TestNoCommittedOffsetCanBeAnError(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(3, 0)
		h := g.join(replog.ConsumerConfig{Start: replog.NoReset()})
		for range 2 {
			require.Equal(t, &replog.NoOffsetError{Partition: ofT(0)}, h.pollError())
		}
		require.NoError(t, h.Seek(ofT(0), replog.Offset{At: 1}))
		require.NoError(t, h.Close())
		require.EqualValues(t, 1, g.join(replog.ConsumerConfig{Start: replog.NoReset()}).take(2)[0].Offset)
	})
}

func TestSeekInOnAssignedComesBeforeAnyRecord(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(3, 0)
		h := g.join(replog.ConsumerConfig{OnAssigned: func(ctx context.Context, tps []replog.TopicPartition) {
			time.Sleep(20 * time.Second)
			assert.NoError(t, handOf(ctx).Seek(tps[0], replog.Offset{At: 2}))
		}})
		require.EqualValues(t, 2, h.take(1)[0].Offset)
	})
}

func TestWithPartitionsTheGroupOnlyStoresOffsets(t *testing.T) {
	withCrew(t, 2, func(t *testing.T, g *crew) {
		g.write(4, 0, 1)
		cfg := replog.ConsumerConfig{Partitions: []replog.TopicPartition{ofT(0)}, MaxPollRecords: 1}
		first := g.join(cfg)
		require.Equal(t, cfg.Partitions, first.Assignment())
		first.take(3)
		err := first.CommitOffsets(t.Context(), map[replog.TopicPartition]replog.Offset{ofT(1): {At: 1}, ofT(9): {At: 1}})
		require.ErrorIs(t, err, replog.ErrUnknownTopic)
		require.NoError(t, first.Close())
		require.Equal(t, map[int32]int64{0: 2, 1: 1}, g.committed())
		require.Empty(t, g.describe().Members)
		require.Empty(t, first.told())

		resumed, sought := g.join(cfg), g.join(cfg)
		require.NoError(t, sought.Seek(ofT(0), replog.Offset{At: 1}))
		require.EqualValues(t, 2, resumed.take(1)[0].Offset)
		require.EqualValues(t, 1, sought.take(1)[0].Offset)
		g.settle([]*hand{g.join(replog.ConsumerConfig{})}, 2)
		require.ErrorIs(t, resumed.Commit(t.Context()), replog.ErrGroupNotEmpty)
	})
}

func TestGroupSettingsThatCannotWorkAreRefused(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		topics := []string{"t"}
		for says, cfg := range map[string]replog.ConsumerConfig{
			"either Topics or Partitions": {Group: "g", Topics: topics, Partitions: []replog.TopicPartition{ofT(0)}},
			"TopicPattern needs a Group":  {TopicPattern: regexp.MustCompile("t")},
			"no committed offset":         {Topics: topics, Start: replog.NoReset()},
			"SessionTimeout is 1ns":       {Group: "g", Topics: topics, SessionTimeout: 1},
			"none can be negative":        {Group: "g", Topics: topics, AutoCommitInterval: -1},
			"Assignors is nil":            {Group: "g", Topics: topics, Assignors: []replog.Assignor{nil}},
			"name has 2000 bytes":         {Group: strings.Repeat("g", 2000), Topics: topics},
		} {
			_, err := g.Client().NewConsumer(cfg)
			require.ErrorIs(t, err, replog.ErrInvalidConfig)
			require.ErrorContains(t, err, says)
		}
		alone, err := g.Client().NewConsumer(replog.ConsumerConfig{Topics: topics})
		require.NoError(t, err)
		require.ErrorContains(t, alone.Commit(t.Context()), "needs a Group")
		alone.CommitAsync(nil, func(refusal error) { err = refusal })
		require.ErrorContains(t, err, "needs a Group")
	})
}

// readAndCommit has the group read n records of "t" and stop.
func (g *crew) readAndCommit(n int) {
	h := g.join(replog.ConsumerConfig{MaxPollRecords: 1})
	h.take(n)
	require.NoError(g.t, h.Commit(g.t.Context()))
	require.NoError(g.t, h.Close())
}

func TestGroupIsToldHowMuchItMissed(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(9, 0)
		g.readAndCommit(2)
		require.NoError(t, g.Client().DeleteRecords(t.Context(), ofT(0), 7))
		h := g.join(replog.ConsumerConfig{})
		require.Equal(t, &replog.GapError{Partition: ofT(0), From: 2, Missed: 5}, h.pollError())
		require.EqualValues(t, 7, h.take(2)[0].Offset)
	})
}

func TestGroupIsToldOfARecreatedTopic(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(2, 0)
		g.readAndCommit(2)
		require.NoError(t, g.Client().DeleteTopic(t.Context(), "t"))
		createTopic(t, g.Cluster, "t", replog.TopicConfig{})
		want := send(t, g.Client(), "t", numbered("new", 3)...)
		h := g.join(replog.ConsumerConfig{})
		require.IsType(t, &replog.TopicRecreatedError{}, h.pollError())
		require.Equal(t, want, valuesOf(h.take(3)))
	})
}

func TestGroupIsToldOfAForkBelowItsCommittedOffset(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{ReplicationFactor: 2, UncleanElection: new(true)})
		g := &crew{Cluster: c, t: t}
		c.Coordinator("g")
		send(t, c.Client(), "t", numbered("shared", 8)...)
		c.Stop(nodes[1])
		send(t, c.Client(), "t", "lost0", "lost1")
		g.readAndCommit(10)
		c.Stop(nodes[0])
		c.Restart(nodes[1])
		fresh := send(t, c.Client(), "t", numbered("new", 4)...)
		c.Restart(nodes[0])
		h := g.join(replog.ConsumerConfig{})
		require.Equal(t, &replog.ForkError{Partition: ofT(0), Reached: 10, Fork: 8}, h.pollError())
		require.Equal(t, fresh, valuesOf(h.take(4)))
	})
}
