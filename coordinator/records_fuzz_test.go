package coordinator_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

func (b *bench) partition() replica.PartitionID {
	return replica.PartitionID{Topic: b.groups.Load().ID}
}

// addRecordSeeds adds what a coordinator writes in the life of a group.
func addRecordSeeds(f *testing.F) {
	b := newBench(f, log.NewMemStorage(), "data")
	for err := coordinator.ErrLoading; errors.Is(err, coordinator.ErrLoading); { // Each call waits a while.
		_, err = b.List(f.Context(), 0)
	}
	me := b.join("g")
	b.sync(me)
	require.NoError(f, b.Commit(f.Context(), commitOf(me, 0, 3)))
	require.NoError(f, b.Leave(f.Context(), me))
	results, err := b.replicas.Fetch(f.Context(), replica.FetchRequest{
		Partitions: []replica.FetchPartition{{Partition: b.partition(), LeaderEpoch: b.epoch}},
	})
	require.NoError(f, err)
	require.NotEmpty(f, results[0].Batches)
	for rest := results[0].Batches; len(rest) > 0; {
		var batch log.Batch
		batch, rest, err = log.NextBatch(rest)
		require.NoError(f, err)
		for record, err := range log.NewCodec().Records(batch) {
			require.NoError(f, err)
			f.Add(record.Key, record.Value)
		}
	}
	b.Close()
}

// Whatever record the log holds, the next coordinator either refuses to load or serves the group.
func FuzzRecords(f *testing.F) {
	addRecordSeeds(f)
	f.Fuzz(func(t *testing.T, key, value []byte) {
		onBench(t, func(t *testing.T, b *bench) {
			var builder log.Builder
			builder.Add(log.Record{Key: key, Value: value})
			batch, err := builder.Finish(nil, log.NoCompression, nil)
			require.NoError(t, err)
			if _, err := b.replicas.Append(t.Context(), replica.AppendRequest{Partition: b.partition(), LeaderEpoch: b.epoch, Batch: batch}); err != nil {
				return
			}
			b.failOver()
			if _, err := b.Offsets(t.Context(), "g"); err != nil {
				require.ErrorIs(t, err, coordinator.ErrLoading)
				return
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			d, _ := b.Describe(ctx, "g")
			for _, m := range d.Members {
				me := coordinator.Membership{Group: "g", MemberID: m.ID, InstanceID: m.InstanceID, Generation: d.Generation}
				_ = b.Heartbeat(ctx, coordinator.HeartbeatRequest{Membership: me})
				_, _ = b.Sync(ctx, coordinator.SyncRequest{Membership: me})
				_ = b.Commit(ctx, commitOf(me, 0, 1))
			}
			_, _ = b.Join(ctx, joinOf("g"))
			_, err = b.List(t.Context(), 0)
			require.NoError(t, err)
		})
	})
}
