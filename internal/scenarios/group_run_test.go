package scenarios_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
)

// run starts Run, and returns where its error will be.
func (h *hand) run(handler func(context.Context, replog.Record) error) <-chan error {
	ended := make(chan error, 1)
	go func() {
		ended <- h.Run(h.crew.t.Context(), func(ctx context.Context, r replog.Record) error {
			err := handler(ctx, r)
			if err == nil {
				h.count(r)
			}
			return err
		})
	}()
	return ended
}

func TestRunKeepsEachPartitionInOrderAndAStuckOneHoldsUpNoOther(t *testing.T) {
	withCrew(t, 6, func(t *testing.T, g *crew) {
		for range 40 {
			g.write(5, 0, 1, 2, 3, 4, 5)
		}
		h := g.join(replog.ConsumerConfig{PrefetchBytes: 2000, MaxPollInterval: 10 * time.Second})
		next, release := make([]int64, 6), make(chan struct{})
		ended := h.run(func(_ context.Context, r replog.Record) error {
			if r.Partition == 0 && r.Offset == 3 {
				<-release
			}
			assert.Equal(t, next[r.Partition], r.Offset)
			next[r.Partition]++
			time.Sleep(10 * time.Millisecond)
			return nil
		})
		time.Sleep(5*time.Second + 100*time.Millisecond) // too short for one partition after another
		require.Equal(t, map[int32]int64{0: 3, 1: 200, 2: 200, 3: 200, 4: 200, 5: 200}, g.committed())
		require.ErrorIs(t, h.pollError(), replog.ErrInvalidConfig)
		time.Sleep(time.Minute)
		require.NoError(t, h.Commit(t.Context()))
		require.EqualValues(t, 3, g.committed()[0])
		close(release)
		time.Sleep(2100 * time.Millisecond)
		require.NoError(t, h.Close())
		require.ErrorIs(t, <-ended, replog.ErrClosed)
		require.EqualValues(t, 200, g.committed()[0])
		g.requireEachReadOnce()
	})
}

func TestRevocationCancelsTheHandlerAndItsRecordComesAgain(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(5, 0)
		cfg := toTheNewest(replog.ConsumerConfig{})
		ended := g.join(cfg).run(func(ctx context.Context, r replog.Record) error {
			if r.Offset == 2 {
				<-ctx.Done()
				return errors.New("interrupted")
			}
			return nil
		})
		time.Sleep(time.Second)
		began := time.Now()
		require.EqualValues(t, 2, g.join(cfg).take(3)[0].Offset)
		require.Less(t, time.Since(began), 100*time.Millisecond)
		require.Empty(t, ended)
	})
}

func TestPartitionThatComesBackWaitsForItsOldHandler(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(2, 0)
		h := g.join(replog.ConsumerConfig{SessionTimeout: time.Second})
		var running atomic.Int32
		var once sync.Once
		h.run(func(ctx context.Context, _ replog.Record) error {
			assert.EqualValues(t, 1, running.Add(1))
			defer running.Add(-1)
			once.Do(func() {
				g.IsolateClient(h.client)
				<-ctx.Done()
				g.Heal()
				time.Sleep(20 * time.Second)
				assert.Equal(t, []string{"assigned [t-0]", "lost [t-0]", "assigned [t-0]"}, h.told())
			})
			return nil
		})
		g.awaitAllRead()
	})
}

func TestHandlersErrorEndsRunWithOnlySuccessesCommitted(t *testing.T) {
	withCrew(t, 2, func(t *testing.T, g *crew) {
		g.write(5, 0, 1)
		h, failure := g.join(replog.ConsumerConfig{}), errors.New("cannot")
		require.Equal(t, failure, <-h.run(func(ctx context.Context, r replog.Record) error {
			switch placeOf(r.Position) {
			case "0/3":
				time.Sleep(time.Second)
				return failure
			case "1/1":
				<-ctx.Done()
				return ctx.Err()
			}
			return nil
		}))
		require.Equal(t, map[int32]int64{0: 3, 1: 1}, g.committed())
		require.ErrorContains(t, <-h.run(func(context.Context, replog.Record) error { runtime.Goexit(); return nil }), "without returning")
		h.work(0)
		g.requireEachReadOnce()
	})
}

func TestRunWithoutAGroupReportsEachGapAndGoesOnWhenCalledAgain(t *testing.T) {
	withCrew(t, 2, func(t *testing.T, g *crew) {
		g.write(3, 0, 1)
		consumer, err := g.Client().NewConsumer(replog.ConsumerConfig{Topics: []string{"t"}})
		require.NoError(t, err)
		for p := range int32(2) {
			require.NoError(t, g.Client().DeleteRecords(t.Context(), ofT(p), 2))
			require.NoError(t, consumer.Seek(ofT(p), replog.Offset{}))
		}
		var handled atomic.Int32
		run := func() error {
			return consumer.Run(within(t, time.Second), func(context.Context, replog.Record) error { handled.Add(1); return nil })
		}
		require.ElementsMatch(t, []error{&replog.GapError{Partition: ofT(0), Missed: 2}, &replog.GapError{Partition: ofT(1), Missed: 2}}, []error{run(), run()})
		require.ErrorIs(t, run(), context.DeadlineExceeded)
		require.EqualValues(t, 2, handled.Load())
	})
}
