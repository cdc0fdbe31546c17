package kafkaclients_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/replogtest"
)

// storedCodecs returns the codecs of the batches in a lone node's log.
func (f *fixture) storedCodecs() []replog.Compression {
	info, err := f.native.DescribeTopic(f.ctx, topic)
	require.NoError(f.t, err)
	found := map[replog.Compression]bool{}
	for _, p := range info.Partitions {
		results, err := f.Node(1).Broker().Fetch(f.ctx, replica.FetchRequest{MaxBytes: 1 << 20, Partitions: []replica.FetchPartition{
			{Partition: replica.PartitionID{Topic: info.ID, Partition: p.Partition}, LeaderEpoch: p.LeaderEpoch, MaxBytes: 1 << 20},
		}})
		require.NoError(f.t, err)
		require.NoError(f.t, results[0].Err)
		for batch, rest, err := log.NextBatch(results[0].Batches); err == nil; batch, rest, err = log.NextBatch(rest) {
			found[batch.Compression()] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func undated(records []record) []record {
	records = slices.Clone(records)
	for i := range records {
		records[i].UnixMilli = 0
	}
	return records
}

func TestCodecsHeadersAndTimesPassBothWays(t *testing.T) {
	eachClient(t, func(t *testing.T, c client) {
		f := newFixture(t, c, replogtest.Config{Nodes: 1})
		f.createTopic()
		var written []record
		for _, f.settings.codec = range c.codecs {
			written = append(written, f.produce()...)
		}
		assert.Equal(t, c.codecs, f.storedCodecs(), "batches are stored as they were sent")
		if c.ownClock {
			assert.ElementsMatch(t, undated(written), undated(f.allStored()))
		} else {
			assert.ElementsMatch(t, written, f.allStored())
		}

		for _, f.settings.codec = range c.codecs {
			require.NoError(t, f.nativeProduce(f.ctx, f.settings, f.newRecords()))
		}
		stored := f.allStored()
		assert.ElementsMatch(t, stored, f.expect(stored, f.join(c))[0])
	})
}
