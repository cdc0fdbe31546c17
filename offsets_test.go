package replog_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/protocol/protocoltest"
	"github.com/replog/replog/log"
)

func TestOffsetLookUpsKnowTheirTopicAndEpoch(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp, id := ordersAt(0), c.Create("orders", 2)
		c.Write(tp, "a", "b", "c")
		c.Elect(tp, 3)
		c.Write(tp, "d")
		c.DeleteBefore(tp, 1)

		start, err := client.StartOffset(t.Context(), tp)
		require.NoError(t, err)
		require.EqualValues(t, 1, start.At)
		middle, err := client.OffsetAt(t.Context(), tp, time.UnixMilli(2))
		require.NoError(t, err)
		require.Equal(t, replog.Offset{At: 2, TopicID: id, LeaderEpoch: 1}, middle)
		end, err := client.EndOffset(t.Context(), tp)
		require.NoError(t, err)
		require.Equal(t, replog.Offset{At: 4, TopicID: id, LeaderEpoch: 2}, end)
	})
}

func TestFetchPagesThroughAPartitionAndWaitsAtItsEnd(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp := ordersAt(0)
		c.Create("orders", 2)
		c.Write(tp, "a", "b", "c")
		c.WriteBatch(tp, protocoltest.Compacted(5))
		c.Write(tp, "d")
		next := replog.Offset{At: 1}
		for _, want := range []string{"b c", "", "d", ""} {
			page, err := client.Fetch(t.Context(), tp, next, replog.FetchOptions{MaxBytes: 1})
			require.NoError(t, err)
			require.Equal(t, want, joinValues(page.Records))
			require.EqualValues(t, 9, page.End)
			next = page.Next
		}

		time.AfterFunc(time.Second, func() { c.Elect(tp, 3) })
		time.AfterFunc(2*time.Second, func() { c.Write(tp, "e") })
		page, err := client.Fetch(t.Context(), tp, next, replog.FetchOptions{MaxWait: 3 * time.Second})
		require.NoError(t, err)
		require.Equal(t, "e", joinValues(page.Records))
		require.Equal(t, page.Records[0].Next(), page.Next)
	})
}

func TestFetchIsBoundedAfterDecompression(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1)
		big := protocoltest.Batch(log.Snappy, 0, strings.Repeat("x", 60_000))
		for range 10 {
			c.WriteBatch(ordersAt(0), big)
		}
		page, err := client.Fetch(t.Context(), ordersAt(0), replog.Offset{}, replog.FetchOptions{MaxBytes: 100_000})
		require.NoError(t, err)
		require.Len(t, page.Records, 2)
		require.EqualValues(t, 2, page.Next.At)
	})
}

func TestFetchSaysWhereToGoOnFromAPositionThatIsGone(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		tp, oldID := ordersAt(0), c.Create("orders", 1)
		fetch := func(from replog.Offset) (replog.FetchResult, error) {
			return client.Fetch(t.Context(), tp, from, replog.FetchOptions{})
		}
		goOn := func(from replog.Offset, want error, values string) replog.Offset {
			t.Helper()
			page, err := fetch(from)
			require.Equal(t, want, err)
			page, err = fetch(page.Next)
			require.NoError(t, err)
			require.Equal(t, values, joinValues(page.Records))
			return page.Next
		}
		c.Write(tp, "a", "b")
		c.Write(tp, "c", "d")
		c.DeleteBefore(tp, 1)
		next := goOn(replog.Offset{}, &replog.GapError{Partition: tp, Missed: 1}, "b c d")

		c.Truncate(tp, 2)
		c.Elect(tp, 2)
		c.Write(tp, "C", "D", "E")
		next = goOn(next, &replog.ForkError{Partition: tp, Reached: 4, Fork: 2}, "C D E")

		newID := c.Create("orders", 3)
		c.Write(tp, "new")
		goOn(next, &replog.TopicRecreatedError{Partition: tp, OldID: oldID, NewID: newID}, "new")

		_, err := fetch(replog.Offset{At: 2})
		require.ErrorIs(t, err, replog.ErrOffsetOutOfRange)
	})
}

func TestFetchReturnsWhatPrecedesADamagedBatchAndThenFails(t *testing.T) {
	withPretendCluster(t, func(t *testing.T, c *protocoltest.Cluster, client *replog.Client) {
		c.Create("orders", 1)
		c.Write(ordersAt(0), "a")
		c.WriteBatch(ordersAt(0), flippedBatch())
		page, err := client.Fetch(t.Context(), ordersAt(0), replog.Offset{}, replog.FetchOptions{})
		require.NoError(t, err)
		require.Equal(t, "a", joinValues(page.Records))
		_, err = client.Fetch(t.Context(), ordersAt(0), page.Next, replog.FetchOptions{})
		require.ErrorIs(t, err, log.ErrInvalidBatch)
	})
}

func flippedBatch() log.Batch {
	b := protocoltest.Batch(log.NoCompression, 0, "intact")
	b[slices.Index(b[log.BatchHeaderBytes:], 'n')+log.BatchHeaderBytes] ^= 1
	return b
}
