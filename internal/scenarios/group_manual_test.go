package scenarios_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
)

// sharingTheSecond gives partition 0 to the oldest member, and partition 1 to the newest.
func sharingTheSecond() replog.ConsumerConfig {
	return replog.ConsumerConfig{ManualCommit: true, Assignors: []replog.Assignor{scripted(func(members []replog.Subscriber) map[string][]replog.TopicPartition {
		shares, newest := map[string][]replog.TopicPartition{members[0].MemberID: {ofT(0)}}, members[len(members)-1].MemberID
		shares[newest] = append(shares[newest], ofT(1))
		return shares
	})}}
}

func TestManualCommitReportsAPartitionThatWentUncommitted(t *testing.T) {
	for _, committed := range []bool{false, true} {
		withCrew(t, 2, func(t *testing.T, g *crew) {
			g.write(2, 1)
			h := g.join(sharingTheSecond())
			h.take(2)
			h.comeBack()
			if committed {
				require.NoError(t, h.CommitOffsets(t.Context(), map[replog.TopicPartition]replog.Offset{ofT(1): {At: 2}}))
			}
			g.settle([]*hand{h, g.join(sharingTheSecond())}, 1, 1)
			g.write(1, 0)
			h.take(1)
			h.CommitAsync(nil, nil) // nobody hears of this one
			if !committed {
				require.ErrorIs(t, h.Commit(t.Context()), replog.ErrNotOwner)
				require.Equal(t, map[int32]int64{0: 1}, g.committed())
			}
			require.NoError(t, h.Commit(t.Context()))
		})
	}
}

func TestManualCommitInRunReportsAPartitionThatWentUncommitted(t *testing.T) {
	withCrew(t, 2, func(t *testing.T, g *crew) {
		g.write(2, 1)
		h := g.join(sharingTheSecond())
		go func() {
			assert.Error(t, h.Run(t.Context(), func(_ context.Context, r replog.Record) error {
				h.count(r)
				return nil
			}))
		}()
		g.awaitAllRead()
		g.settle([]*hand{h, g.join(sharingTheSecond())}, 1, 1)
		require.ErrorIs(t, h.Commit(t.Context()), replog.ErrNotOwner)
		require.NoError(t, h.Commit(t.Context()))
	})
}

func TestManualCommitOwesNothingForRecordsThatWereReadAgain(t *testing.T) {
	withCrew(t, 2, func(t *testing.T, g *crew) {
		g.write(2, 1)
		h := g.join(sharingTheSecond())
		h.take(2)
		h.comeBack()
		other := g.join(sharingTheSecond())
		g.settle([]*hand{h, other}, 1, 1)
		require.NoError(t, other.Close())
		h.take(2)
		require.NoError(t, h.Commit(t.Context()))
		require.Equal(t, map[int32]int64{1: 2}, g.committed())
	})
}
