package produce

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

func TestReadOnlyPartitionGivesNotWrittenWheneverTheDeadlineFalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.handle(fail(10*time.Millisecond, replica.ErrNotEnoughReplicas))
		p := c.producer()
		for timeout := 11 * time.Millisecond; timeout < 100*time.Millisecond; timeout += time.Millisecond {
			err := goSend(p, message("by context"), timeout).wait()
			requireNotWritten(t, err, replica.ErrNotEnoughReplicas, context.DeadlineExceeded)
			require.True(t, errcode.Retriable(err))
			hasty := c.producer(func(cfg *Config) { cfg.DeliveryTimeout = timeout })
			err = sendAsync(t, hasty, message("by DeliveryTimeout")).wait()
			requireNotWritten(t, err, replica.ErrNotEnoughReplicas, context.DeadlineExceeded)
		}
		c.handle(c.serve(0))
		send(t, p, message("a"))
		require.Equal(t, []string{"a"}, c.keys(0))
	})
}

func TestWithdrawnRecordLeavesItsNeighboursUnharmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.handle(fail(0, replica.ErrNotEnoughReplicas))
		p := c.producer(func(cfg *Config) { cfg.Linger, cfg.Compression = time.Millisecond, log.Snappy })
		before := sendAsync(t, p, bulky("a"))
		withdrawn := goSend(p, bulky("withdrawn"), time.Second)
		synctest.Wait()
		after := sendAsync(t, p, bulky("b"))
		requireNotWritten(t, withdrawn.wait(), replica.ErrNotEnoughReplicas)
		require.Equal(t, 3, c.seen()[0].Batch.Count())
		c.handle(c.serve(0))
		require.EqualValues(t, 2, send(t, p, message("c")).Offset)
		require.NoError(t, p.Flush(t.Context()))
		require.Equal(t, []int64{0, 1}, []int64{before.Offset, after.Offset})
		require.Equal(t, []string{"a", "b", "c"}, c.keys(0))
	})
}

func TestRecordBehindBatchInDoubtIsPlainlyNotWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.handle(c.loseReply)
		p := c.producer()
		sendAsync(t, p, message("a"))
		synctest.Wait()
		requireNotWritten(t, goSend(p, message("b"), time.Second).wait(), errcode.ErrUnavailable, context.DeadlineExceeded)
		c.handle(c.serve(0))
		require.NoError(t, p.Flush(t.Context()))
		require.Equal(t, []string{"a"}, c.keys(0))
	})
}

func TestSendWithEndedContextSendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		requireNotWritten(t, goSend(c.producer(), message("a"), 0).wait(), context.DeadlineExceeded)
		require.Empty(t, c.seen())
	})
}

func TestLateRecordGetsItsOwnDeliveryTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.elect(0, replica.NoNode)
		p := c.producer()
		early := sendAsync(t, p, message("early"))
		time.Sleep(50 * time.Second)
		late := sendAsync(t, p, message("late"))
		requireNotWritten(t, early.wait(), replica.ErrNoLeader, context.DeadlineExceeded)
		c.elect(0, 1)
		require.NoError(t, late.wait())
	})
}

func TestCallbackMaySend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		p := c.producer()
		require.NoError(t, p.SendAsync(t.Context(), message("a"), callbackFunc(func(Position, error) {
			assert.NoError(t, p.SendAsync(t.Context(), message("b"), nil))
			_, err := p.Send(t.Context(), message("c"))
			assert.NoError(t, err)
		})))
		require.NoError(t, p.Flush(t.Context()))
		require.Equal(t, []string{"a", "b", "c"}, c.keys(0))
	})
}

func TestFlushDoesNotWaitForLaterSends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.script(c.serve(time.Second), fail(never, nil))
		p, start := c.producer(), time.Now()
		sendAsync(t, p, message("a"))
		time.AfterFunc(time.Millisecond, func() { sendAsync(t, p, message("b")) })
		require.NoError(t, p.Flush(t.Context()))
		require.Equal(t, time.Second, time.Since(start))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, p.Flush(ctx), context.DeadlineExceeded)
	})
}

func TestEveryRunningFlushReportsFailuresWithoutCallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.script(fail(0, replica.ErrMessageTooLarge), fail(0, replica.ErrMessageTooLarge), fail(never, nil))
		p := c.producer()
		require.Error(t, sendAsync(t, p, message("heard")).wait())
		require.NoError(t, p.Flush(t.Context()))
		for _, key := range []string{"refused", "unanswered"} {
			require.NoError(t, p.SendAsync(t.Context(), message(key), nil))
			synctest.Wait()
		}
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				err := p.Flush(t.Context())
				assert.ErrorIs(t, err, replica.ErrOutcomeUnknown)
				assert.ErrorContains(t, err, "2 of the records")
			})
		}
		wg.Wait()
		require.NoError(t, p.Flush(t.Context()))
	})
}

func TestCloseFlushes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.handle(c.serve(time.Second))
		p := c.producer(func(cfg *Config) { cfg.Linger = never })
		r := sendAsync(t, p, message("a"))
		require.NoError(t, p.Close())
		require.NoError(t, r.wait())
		requireNotWritten(t, p.SendAsync(t.Context(), message("b"), nil), replica.ErrClosed)
	})
}

func TestCloseFailsWhatIsLeftTruthfully(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 2)
		c.elect(1, replica.NoNode)
		c.handle(fail(never, nil))
		p, start := c.producer(), time.Now()
		unanswered, unsent := sendAsync(t, p, messageTo(0, "a")), goSend(p, messageTo(1, "b"), never)
		require.NoError(t, p.SendAsync(t.Context(), messageTo(1, "c"), nil))
		synctest.Wait()
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() { assert.ErrorIs(t, p.Close(), replica.ErrClosed) })
		}
		wg.Wait()
		require.Equal(t, closeWait, time.Since(start))
		require.ErrorIs(t, unanswered.err, replica.ErrOutcomeUnknown)
		requireNotWritten(t, unsent.wait(), replica.ErrClosed, replica.ErrNoLeader)
	})
}
