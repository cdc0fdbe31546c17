package speed_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
)

// BenchmarkFirstMemberAssigned times a new group from NewConsumer to OnAssigned. The cluster's very
// first group, which also has the internal topic made, is reported apart.
func BenchmarkFirstMemberAssigned(b *testing.B) {
	benchmarkSettling(b, 1, 8)
}

// BenchmarkHundredMembersSettle times 100 members, each with its own connections, from the first
// NewConsumer until each has been assigned 10 of 1,000 partitions.
func BenchmarkHundredMembersSettle(b *testing.B) {
	benchmarkSettling(b, 100, 1000)
}

func benchmarkSettling(b *testing.B, members, partitions int) {
	c := startCluster(b)
	c.createTopic(b, replog.TopicConfig{Partitions: partitions})
	first := settle(b, c, members, "first", partitions/members)
	var total, longest time.Duration
	for i := 0; b.Loop(); i++ {
		took := settle(b, c, members, fmt.Sprint("group", i), partitions/members)
		total, longest = total+took, max(longest, took)
	}
	b.ReportMetric(0, "ns/op") // it would count the closing too
	b.ReportMetric(total.Seconds()*1000/float64(b.N), "mean-ms")
	b.ReportMetric(longest.Seconds()*1000, "max-ms")
	b.ReportMetric(first.Seconds()*1000, "first-ever-ms")
}

// settle returns how long members take to have their share. Their clients know no topic yet.
func settle(b *testing.B, c *cluster, members int, group string, share int) time.Duration {
	clients := make([]*replog.Client, members)
	for i := range clients {
		clients[i] = c.dial(b)
	}
	var mu sync.Mutex
	shares, content := make([]int, len(clients)), 0
	settled, done := context.WithTimeout(b.Context(), time.Minute)
	defer done()
	count := func(member, sign int) func(context.Context, []replog.TopicPartition) {
		return func(_ context.Context, tps []replog.TopicPartition) {
			mu.Lock()
			defer mu.Unlock()
			if shares[member] == share {
				content--
			}
			if shares[member] += sign * len(tps); shares[member] == share {
				content++
			}
			if content == len(clients) {
				done()
			}
		}
	}
	var closing sync.WaitGroup
	defer closing.Wait()
	began := time.Now()
	for i, client := range clients {
		_, err := client.NewConsumer(replog.ConsumerConfig{
			Group: group, Topics: []string{topic}, OnAssigned: count(i, 1), OnRevoked: count(i, -1), OnLost: count(i, -1),
		})
		require.NoError(b, err)
		defer closing.Go(func() { assert.NoError(b, client.Close()) })
	}
	<-settled.Done()
	require.ErrorIs(b, settled.Err(), context.Canceled, "the group did not settle")
	return time.Since(began)
}
