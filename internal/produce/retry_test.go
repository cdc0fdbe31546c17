package produce

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

func TestRefusedFirstBatchIsNotOvertaken(t *testing.T) {
	for _, moves := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, 1)
			c.limitBatches(smallBatch)
			c.script(fail(time.Millisecond, replica.ErrNotEnoughReplicas), c.serve(2*time.Millisecond))
			p := c.producer()
			for _, key := range []string{"a", "b", "c"} {
				require.NoError(t, p.SendAsync(t.Context(), bulky(key), nil))
			}
			synctest.Wait()
			require.Len(t, c.seen(), 2)
			if moves {
				c.elect(0, 2)
			}
			require.NoError(t, p.Flush(t.Context()))
			require.Equal(t, []string{"a", "b", "c"}, c.keys(0))
		})
	}
}

func TestLostReplyMakesNoDuplicateWhileAnotherPartitionIsRenumbered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2)
		p := c.producer()
		send(t, p, messageTo(1, "forgotten"))
		require.NoError(t, c.logOf(1).Reset(1))
		c.script(c.loseReply, c.serve(0))
		lost := sendAsync(t, p, messageTo(0, "a"))
		synctest.Wait()
		send(t, p, messageTo(1, "b"))
		require.NoError(t, lost.wait())
		require.Equal(t, []string{"a"}, c.keys(0))
		require.Equal(t, []string{"b"}, c.keys(1))
	})
}

func TestLostTailIsMendedByRenumbering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.limitBatches(smallBatch)
		p := c.producer(func(cfg *Config) { cfg.Acks, cfg.MaxRetries = replica.AcksLeader, 0 })
		send(t, p, message("kept"))
		send(t, p, message("lost"))
		require.NoError(t, c.logOf(0).Truncate(1))
		c.script(c.serve(time.Millisecond), fail(never, errLost), c.serve(time.Millisecond))
		for _, key := range []string{"a", "b", "c"} {
			require.NoError(t, p.SendAsync(t.Context(), bulky(key), nil))
		}
		require.NoError(t, p.Flush(t.Context()))
		_, err := c.write(c.seen()[3])
		require.ErrorIs(t, err, log.ErrProducerFenced, "b's first copy comes late")
		require.Equal(t, []string{"kept", "a", "b", "c"}, c.keys(0))
	})
}

func TestBatchInDoubtIsNeverRenumbered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		p := c.producer()
		send(t, p, message("a"))
		c.script(c.loseReply, fail(0, log.ErrUnknownProducer), c.serve(0))
		require.ErrorIs(t, goSend(p, message("b"), never).wait(), replica.ErrOutcomeUnknown)
		send(t, p, message("c"))
		require.Equal(t, []string{"a", "b", "c"}, c.keys(0))
	})
}

func TestRefusalDoesNotEndDoubt(t *testing.T) {
	for _, refusal := range []error{replica.ErrNotEnoughReplicas, replica.ErrMessageTooLarge} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, 1)
			c.script(c.loseReply, fail(0, refusal))
			err := sendAsync(t, c.producer(), message("a")).wait()
			require.ErrorIs(t, err, replica.ErrOutcomeUnknown)
			require.ErrorIs(t, err, refusal)
		})
	}
}

func TestSendAfterAbandonedBatchIsStored(t *testing.T) {
	for _, landed := range []bool{false, true} {
		for _, timeout := range []time.Duration{time.Second, never} { // the context's or DeliveryTimeout
			synctest.Test(t, func(t *testing.T) {
				c, want := newCluster(t, 1), []string{"b"}
				c.script(fail(never, nil), c.serve(0))
				if landed {
					c.script(c.serve(never), c.serve(0))
					want = []string{"a", "b"}
				}
				p := c.producer()
				err := goSend(p, message("a"), timeout).wait()
				require.ErrorIs(t, err, replica.ErrOutcomeUnknown)
				require.ErrorIs(t, err, context.DeadlineExceeded)
				require.EqualValues(t, len(want)-1, send(t, p, message("b")).Offset)
				_, _ = c.write(c.seen()[0])
				require.Equal(t, want, c.keys(0))
			})
		}
	}
}

func TestBatchInDoubtBehindAbandonedOneIsNotStoredTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.limitBatches(smallBatch)
		c.script(fail(never, nil), fail(time.Second, errLost), c.serve(0))
		p := c.producer(func(cfg *Config) { cfg.DeliveryTimeout = 10 * time.Second })
		a := sendAsync(t, p, bulky("a"))
		time.Sleep(5 * time.Second)
		b := sendAsync(t, p, bulky("b"))
		sendAsync(t, p, bulky("c"))
		require.ErrorIs(t, a.wait(), replica.ErrOutcomeUnknown)
		require.ErrorIs(t, b.wait(), replica.ErrOutcomeUnknown)
		require.NoError(t, p.Flush(t.Context()))
		for _, late := range c.seen() {
			_, _ = c.write(late)
		}
		require.Equal(t, []string{"c"}, c.keys(0))
	})
}

func TestIdentityIsRenewedBeforeItOverflows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		p := c.producer(func(cfg *Config) { cfg.DeliveryTimeout = time.Second })
		send(t, p, message("a"))
		synctest.Wait()
		p.topics[topicName].partitions[0].numbering.next.Epoch = renewalEpoch
		c.script(fail(never, nil), c.serve(0))
		require.ErrorIs(t, goSend(p, message("abandoned"), never).wait(), replica.ErrOutcomeUnknown)
		send(t, p, message("fence"))
		send(t, p, message("renewed"))
		seen := c.seen()
		first := seen[0].Batch.Producer().ID
		require.Equal(t, log.Producer{ID: first, Epoch: renewalEpoch + 1}, seen[2].Batch.Producer())
		require.NotEqual(t, first, seen[3].Batch.Producer().ID)
		require.Zero(t, seen[3].Batch.Producer().Epoch)
	})
}

func TestNumberingNeverWraps(t *testing.T) {
	n := numbering{started: true, next: log.Producer{ID: -1, Sequence: renewalSequence}}
	n.acknowledged()
	require.True(t, n.mustDrain())
	require.Zero(t, n.take(1).Sequence)

	n = numbering{started: true, spent: true, next: log.Producer{ID: -1, Epoch: math.MaxInt16}}
	id := n.take(1)
	require.Zero(t, id.Epoch)
	require.GreaterOrEqual(t, id.ID, int64(0))
}

func TestMaxRetriesEndsRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, start := newCluster(t, 1), time.Now()
		c.handle(fail(0, replica.ErrNotEnoughReplicas))
		p := c.producer(func(cfg *Config) { cfg.MaxRetries, cfg.RetryBackoff = 2, time.Second })
		c.Refresh()
		synctest.Wait()
		requireNotWritten(t, sendAsync(t, p, message("a")).wait(), replica.ErrNotEnoughReplicas)
		require.Len(t, c.seen(), 3)
		require.Greater(t, time.Since(start), 2*time.Second)
	})
}

func TestSilentLeaderIsLeftOnceAnotherIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, disk := newCluster(t, 1), make(chan struct{})
		defer close(disk)
		c.script(func(ctx context.Context, r request) (protocol.Ack, error) {
			<-disk // a local node's write does not heed the context, and may stamp the batch at any time
			clear(r.Batch[:lengthStart])
			return fail(0, errLost)(ctx, r)
		}, c.serve(0))
		r := sendAsync(t, c.producer(), message("a"))
		time.Sleep(3 * time.Second)
		c.elect(0, 2)
		elected := time.Now()
		require.NoError(t, r.wait())
		require.LessOrEqual(t, time.Since(elected), refreshInterval)
		require.Equal(t, []string{"a"}, c.keys(0))
	})
}

func TestNewMetadataCutsBackoffShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.elect(0, replica.NoNode)
		r := sendAsync(t, c.producer(func(cfg *Config) { cfg.RetryBackoff = never }), message("a"))
		time.Sleep(time.Second)
		c.elect(0, 2)
		c.Refresh()
		elected := time.Now()
		require.NoError(t, r.wait())
		require.Zero(t, time.Since(elected))
	})
}

func TestAcksNoneIsUnnumberedAndNeverRepeatsADoubtfulBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.script(fail(0, replica.ErrNotLeader), c.serve(0), c.loseReply, c.serve(0))
		p := c.producer(func(cfg *Config) { cfg.Acks = replica.AcksNone })
		require.EqualValues(t, -1, send(t, p, message("a")).Offset)
		require.ErrorIs(t, sendAsync(t, p, message("b")).wait(), replica.ErrOutcomeUnknown)
		send(t, p, message("c"))
		require.Equal(t, []string{"a", "b", "c"}, c.keys(0))
		require.Negative(t, c.seen()[0].Batch.Producer().ID)
	})
}

func TestLateCopyCannotFillTheGapOfARefusedBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.limitBatches(smallBatch)
		c.script(fail(time.Second, replica.ErrMessageTooLarge), fail(0, errLost), c.serve(0))
		p := c.producer()
		refused, behind := sendAsync(t, p, bulky("a")), sendAsync(t, p, bulky("b"))
		require.NoError(t, p.Flush(t.Context()))
		requireNotWritten(t, refused.err, replica.ErrMessageTooLarge)
		require.NoError(t, behind.err)
		_, _ = c.write(c.seen()[1])
		require.Equal(t, []string{"b"}, c.keys(0))
	})
}
