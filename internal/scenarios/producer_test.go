package scenarios_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replogtest"
)

// sendApart sends values without waiting, each in a batch of its own while the window has room.
func sendApart(t *testing.T, p *replog.Producer, values ...string) []string {
	t.Helper()
	for _, value := range values {
		require.NoError(t, p.SendAsync(t.Context(), message("t", value), nil))
		time.Sleep(time.Millisecond)
	}
	return values
}

func TestOrderHoldsWhenAProducersFirstBatchIsRefused(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		disk, dir := c.Storage(nodes[0]), logDirOf(t, c, "t", 0)
		disk.Intercept(func(op log.Op, name string) error {
			if op != log.OpWrite || !strings.HasPrefix(name, dir) {
				return nil
			}
			time.Sleep(time.Second) // The later batches set out meanwhile.
			disk.Intercept(nil)
			return log.ErrStorageFull
		})
		p := newProducer(t, c.Client(), replog.ProducerConfig{})
		want := sendApart(t, p, numbered("a", 4)...)
		require.NoError(t, p.Flush(t.Context()))
		require.Equal(t, want, readAll(t, c.Client(), "t"))
	})
}

func TestBatchesWhoseRepliesAreLostKeepTheirOffsetsOnTheNextLeader(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		client := c.NewClient()
		p := newProducer(t, client, replog.ProducerConfig{})
		want := sendApart(t, p, "first")
		require.NoError(t, p.Flush(t.Context()))
		c.DropReplies(client)
		var position replog.Position
		require.NoError(t, p.SendAsync(t.Context(), message("t", "unanswered"), func(at replog.Position, _ error) { position = at }))
		time.Sleep(time.Second)
		want = append(want, "unanswered", send(t, c.Client(), "t", "another's")[0])
		require.Equal(t, want, readAll(t, c.Client(), "t"))

		c.Kill(nodes[0])
		c.Heal()
		require.NoError(t, p.Flush(t.Context()))
		require.EqualValues(t, 1, position.Offset)
		require.Equal(t, want, readAll(t, c.Client(), "t"))
	})
}

func TestSequenceErrorOnOnePartitionDuplicatesNothingOnAnother(t *testing.T) {
	onCluster(t, replogtest.Config{Nodes: 4}, func(t *testing.T, c *replogtest.Cluster) {
		// Topic "forked" will forget the producer, while a batch for "t" is stored and unanswered.
		forked := createTopic(t, c, "forked", replog.TopicConfig{ReplicationFactor: 2, UncleanElection: new(true)})
		p := newProducer(t, c.Client(), replog.ProducerConfig{})
		c.Stop(forked[1])
		_, err := p.Send(t.Context(), message("forked", "lost"))
		require.NoError(t, err)
		c.Stop(forked[0])
		c.Restart(forked[1])
		require.Equal(t, forked[1], c.Leader("forked", 0))
		c.Restart(forked[0])
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		c.Cut(nodes[2], nodes[0])
		want := sendApart(t, p, "once")

		_, err = p.Send(t.Context(), message("forked", "kept"))
		require.NoError(t, err)
		c.Kill(nodes[0])
		c.Heal()
		require.NoError(t, p.Flush(t.Context()))
		c.Restart(nodes[0])
		require.Equal(t, want, readAll(t, c.Client(), "t"))
		require.Equal(t, []string{"kept"}, readAll(t, c.Client(), "forked"))
	})
}

func TestSendAfterOneWithAnUnknownOutcomeIsReallyStored(t *testing.T) {
	for name, landed := range map[string]bool{"that landed": true, "that did not": false} {
		t.Run(name, func(t *testing.T) {
			onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
				nodes := createTopic(t, c, "t", replog.TopicConfig{})
				p := newProducer(t, c.Client(), replog.ProducerConfig{DeliveryTimeout: 2 * time.Second})
				want := sendApart(t, p, "first")
				if landed {
					c.DropReplies(c.Client())
					want = append(want, "unknown")
				} else {
					c.IsolateClient(c.Client())
				}
				_, err := p.Send(t.Context(), message("t", "unknown"))
				require.ErrorIs(t, err, replog.ErrOutcomeUnknown)
				c.Stop(nodes[0]) // What the network still holds for it never arrives.
				c.Heal()

				at, err := p.Send(t.Context(), message("t", "next"))
				require.NoError(t, err)
				require.EqualValues(t, len(want), at.Offset)
				require.Equal(t, append(want, "next"), readAll(t, c.Client(), "t"))
			})
		})
	}
}

func TestOrderHoldsWhenTheLeaderMovesUnderBatchesInFlight(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		p := newProducer(t, c.Client(), replog.ProducerConfig{})
		want := sendApart(t, p, "committed")
		c.Cut(nodes[2], nodes[0])
		want = append(want, sendApart(t, p, "on two nodes")...)
		c.Isolate(nodes[0])
		want = append(want, sendApart(t, p, numbered("on the old leader", 10)...)...)
		require.NotEqual(t, nodes[0], c.Leader("t", 0))
		require.NoError(t, p.Flush(t.Context()))

		c.Heal()
		requireServedBy(t, c, "t", nodes[0], want)
	})
}

func TestLoneSendWaitsForNothingAndKeepsNilApartFromEmpty(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "t", replog.TopicConfig{})
		p := newProducer(t, c.Client(), replog.ProducerConfig{})
		buffer := []byte("first")
		require.NoError(t, p.SendAsync(t.Context(), replog.Message{Topic: "t", Value: buffer}, nil))
		copy(buffer, "later")
		require.NoError(t, p.Flush(t.Context()))

		began := time.Now()
		headers := []replog.Header{{Key: "nil"}, {Key: "empty", Value: []byte{}}}
		for _, m := range []replog.Message{{Topic: "t", Key: []byte{}, Headers: headers}, {Topic: "t", Value: []byte{}}} {
			_, err := p.Send(t.Context(), m)
			require.NoError(t, err)
		}
		require.Zero(t, time.Since(began), "the bubble's clock moves only if something waits for it")

		records := readRecords(t, c.Client(), "t", 0)
		require.Equal(t, "first", string(records[0].Value))
		require.Equal(t, [][]byte{{}, nil, nil, {}}, [][]byte{records[1].Key, records[1].Value, records[2].Key, records[2].Value})
		require.Equal(t, headers, records[1].Headers)
	})
}

func TestWeakerAcksWaitForNoFollower(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		release := stallLog(t, c.Storage(nodes[1]), logDirOf(t, c, "t", 0), log.OpSync)
		at, err := newProducer(t, c.Client(), replog.ProducerConfig{Acks: replog.AcksLeader}).Send(within(t, time.Second), message("t", "one"))
		require.NoError(t, err)
		require.EqualValues(t, 0, at.Offset)
		at, err = newProducer(t, c.Client(), replog.ProducerConfig{Acks: replog.AcksNone}).Send(within(t, time.Second), message("t", "none"))
		require.NoError(t, err)
		require.EqualValues(t, -1, at.Offset)
		time.Sleep(time.Second)
		require.Empty(t, readAll(t, c.Client(), "t"))

		release()
		eventually(t, "both records to be committed", func() bool { return len(readAll(t, c.Client(), "t")) == 2 })
		require.Equal(t, []string{"one", "none"}, readAll(t, c.Client(), "t"))
	})
}

func TestReplacedLeaderAcknowledgesNothingWhateverTheAcks(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{MinInSyncReplicas: 1})
		own := c.Node(nodes[0]).Client()
		want := send(t, own, "t", "before")
		c.Isolate(nodes[0])
		require.NotEqual(t, nodes[0], c.Leader("t", 0))
		for _, acks := range []replog.Acks{replog.AcksLeader, replog.AcksAll} {
			p := newProducer(t, own, replog.ProducerConfig{Acks: acks, DeliveryTimeout: 30 * time.Second})
			_, err := p.Send(t.Context(), message("t", "on the old leader"))
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		want = append(want, send(t, c.Client(), "t", "after")...)
		c.Heal()
		requireServedBy(t, c, "t", nodes[0], want)
	})
}

func TestOversizedMessageFailsAloneAndByName(t *testing.T) {
	onCluster(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		createTopic(t, c, "t", replog.TopicConfig{MaxBatchBytes: 1024})
		p := newProducer(t, c.Client(), replog.ProducerConfig{})
		sendApart(t, p, "before")
		_, err := p.Send(t.Context(), message("t", strings.Repeat("x", 1024)))
		require.ErrorIs(t, err, replog.ErrMessageTooLarge)
		require.NotErrorIs(t, err, replog.ErrOutcomeUnknown)
		sendApart(t, p, "after")
		require.NoError(t, p.Flush(t.Context()))
		require.Equal(t, []string{"before", "after"}, readAll(t, c.Client(), "t"))
	})
}
