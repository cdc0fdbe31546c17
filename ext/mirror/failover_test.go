package mirror_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/ext/mirror"
)

var orders = tp("orders", 0)

// promoted leaves a with "shared" records and "lost" ones, and b promoted with the shared ones and "new" ones.
func promoted(t *testing.T, nodes int, cfg replog.TopicConfig) (a, b site) {
	a, b = newSite(t, nodes), newSite(t, nodes)
	a.create("orders", cfg)
	a.send(orders, values("shared", 5)...)
	m := link(a, b)
	time.Sleep(settle)
	require.NoError(t, m.Close())
	a.send(orders, values("lost", 4)...)
	_, err := mirror.Promote(t.Context(), b.Client(), "orders")
	require.NoError(t, err)
	b.send(orders, values("new", 2)...)
	return a, b
}

func TestPromotionSaysWhatIsMissingAndFencesTheLink(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, b := newSite(t, 1), newSite(t, 3)
		a.create("orders", replog.TopicConfig{Partitions: 2})
		a.send(orders, values("a", 100)...)
		m := link(a, b, func(cfg *mirror.Config) { cfg.BytesPerSecond = 100 })
		time.Sleep(settle)
		a.Kill(1)
		diedAt := time.Now()
		time.Sleep(settle)

		p, err := mirror.Promote(t.Context(), b.Client(), "orders")
		require.NoError(t, err)
		end := b.end(orders)
		require.Less(t, end, int64(100))
		assert.Equal(t, []int64{end, 0}, p.Ends)
		assert.Equal(t, []mirror.Range{{Partition: 0, From: end, To: 100}}, p.Missing)
		assert.WithinRange(t, p.AsOf, diedAt.Add(-settle), diedAt)

		a.Restart(1)
		b.send(orders, "b")
		time.Sleep(settle)
		assert.Equal(t, from(0, values("a", int(end)), []string{"b"}), b.contents(orders))
		status := statusOf(t, m, "orders")
		assert.Equal(t, mirror.Halted, status.State)
		require.ErrorIs(t, status.Err, mirror.ErrFenced)

		again, err := mirror.Promote(t.Context(), b.Client(), "orders")
		require.NoError(t, err)
		assert.Equal(t, p, again)
		_, err = mirror.Promote(t.Context(), a.Client(), "orders")
		require.ErrorIs(t, err, replog.ErrInvalidConfig)
	})
}

func TestFailbackSetsAsideWhatWasNeverMirrored(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, b := promoted(t, 3, replog.TopicConfig{Partitions: 2})
		a.send(tp("orders", 1), "lost")
		a.commit("ahead", orders, 8)
		a.commit("behind", orders, 2)
		last := a.records(orders)[8].Next()

		m := link(b, a)
		time.Sleep(settle)
		assert.Equal(t, mirror.Halted, statusOf(t, m, "orders").State, "it is not overwritten unasked")
		_, err := mirror.Failback(t.Context(), between(a, b), "orders")
		require.ErrorIs(t, err, replog.ErrInvalidConfig, "the wrong way round")

		aside, err := mirror.Failback(t.Context(), between(b, a), "orders")
		require.NoError(t, err)
		assert.Equal(t, []mirror.Range{{Partition: 0, From: 5, To: 9}, {Partition: 1, From: 0, To: 1}}, aside.Ranges)
		assert.Equal(t, from(5, values("lost", 4)), a.contents(tp(aside.Topic, 0)))
		assert.Equal(t, from(0, []string{"lost"}), a.contents(tp(aside.Topic, 1)))
		a.refusesWrites(orders)
		a.refusesWrites(tp(aside.Topic, 0))

		time.Sleep(settle)
		assert.Equal(t, from(0, values("shared", 5), values("new", 2)), a.contents(orders))
		assert.Empty(t, a.contents(tp("orders", 1)))
		assert.Less(t, m.Status().CopiedBytes, int64(3*80), "only the two new batches crossed")
		assert.EqualValues(t, 5, a.committed("ahead", orders))
		assert.EqualValues(t, 2, a.committed("behind", orders))
		_, err = a.Client().Fetch(t.Context(), orders, last, replog.FetchOptions{})
		var recreated *replog.TopicRecreatedError
		require.ErrorAs(t, err, &recreated, "a reader of the records that were cut is told")

		again, err := mirror.Failback(t.Context(), between(b, a), "orders")
		require.NoError(t, err)
		assert.Equal(t, aside, again)

		a.Blackout()
		for id := range replog.NodeID(3) {
			a.Restart(id + 1)
		}
		b.send(orders, "later")
		time.Sleep(settle)
		assert.Equal(t, b.contents(orders), a.contents(orders))
		require.NoError(t, m.Close())
		require.NoError(t, a.Client().DeleteTopic(t.Context(), "orders"))
		assert.Equal(t, []string{aside.Topic}, a.topics())
	})
}

func TestReplicaThatMissedAFailbackLosesTheVoidRecordsToo(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, b := promoted(t, 3, replog.TopicConfig{})
		absent := a.Leader("orders", 0)
		a.Stop(absent)
		_, err := mirror.Failback(t.Context(), between(b, a), "orders")
		require.NoError(t, err)
		a.Restart(absent)
		a.WaitISR("orders", 0, 1, 2, 3)
		require.NoError(t, a.Client().ElectPreferredLeaders(t.Context(), "orders"))
		require.Equal(t, absent, a.Leader("orders", 0))
		assert.Equal(t, from(0, values("shared", 5)), a.contents(orders))
	})
}

func TestFailbackOfACompactedTopicRestoresSupersededKeys(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, b := promoted(t, 3, replog.TopicConfig{Compact: new(true), SegmentBytes: 1024})
		for range 10 {
			require.NoError(t, a.trySend(orders, replog.Message{Key: []byte("shared0"), Value: make([]byte, 600)}))
		}
		time.Sleep(settle)
		require.NotContains(t, a.contents(orders), int64(0))

		_, err := mirror.Failback(t.Context(), between(b, a), "orders")
		require.NoError(t, err)
		link(b, a)
		time.Sleep(settle)
		assert.Equal(t, from(0, values("shared", 5), values("new", 2)), a.contents(orders))
	})
}

func TestPlannedSwitchAndBackLoseNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, b := newSite(t, 3), newSite(t, 3)
		copied := tp("a.orders", 0)
		a.create("orders", replog.TopicConfig{})
		a.send(orders, values("a", 50)...)
		a.commit("billing", orders, 45)
		link(a, b, prefix("a."), func(cfg *mirror.Config) { cfg.BytesPerSecond, cfg.Interval = 500, time.Hour })
		back := link(b, a, prefix("b."))
		time.Sleep(2 * time.Second)
		require.Less(t, b.end(copied), int64(45))

		p, err := mirror.Switch(t.Context(), between(a, b), "a.orders")
		require.NoError(t, err)
		assert.Equal(t, mirror.Promotion{Ends: []int64{50}}, p)
		assert.EqualValues(t, 45, b.committed("billing", copied))
		a.refusesWrites(orders)
		b.send(copied, values("b", 3)...)

		aside, err := mirror.Failback(t.Context(), between(b, a), "orders")
		require.NoError(t, err)
		assert.Zero(t, aside)
		_, err = mirror.Switch(t.Context(), between(b, a), "orders")
		require.NoError(t, err)
		a.send(orders, "home")
		time.Sleep(settle)
		assert.Equal(t, mirror.Skipped, statusOf(t, back, "a.orders").State, "nothing is wrong")
		assert.Equal(t, from(0, values("a", 50), values("b", 3), []string{"home"}), a.contents(orders))
		assert.EqualValues(t, 45, a.committed("billing", orders))

		_, err = mirror.Failback(t.Context(), between(a, b), "a.orders")
		require.NoError(t, err)
		link(a, b, prefix("a."))
		time.Sleep(time.Second / 2)
		assert.Equal(t, a.contents(orders), b.contents(copied))
		assert.Equal(t, []string{"orders"}, a.topics())
		assert.Equal(t, []string{"a.orders"}, b.topics())
	})
}

// A mirror that starts raises its copy's epoch. The delays put that at each step of the call in turn.
func TestFailoverGoesOnWhenAMirrorStartsBesideIt(t *testing.T) {
	const latency = 10 * time.Millisecond
	for name, call := range promotions() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for mirrorAt := latency / 2; mirrorAt < 30*latency; mirrorAt += 2 * latency {
				synctest.Test(t, func(t *testing.T) {
					a, b := caughtUp(t)
					b.Delay(1, latency)

					var calling sync.WaitGroup
					calling.Go(func() {
						time.Sleep(15 * latency)
						p, err := call(t.Context(), a, b)
						assert.NoError(t, err, mirrorAt)
						assert.Equal(t, mirror.Promotion{Ends: []int64{1}}, p, mirrorAt)
					})
					time.Sleep(mirrorAt)
					link(a, b)
					calling.Wait()
					b.send(orders, "own")
				})
			}
		})
	}
}

func TestSwitchWithoutAMirrorCanBeCalledOff(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, b := newSite(t, 1), newSite(t, 1)
		a.create("orders", replog.TopicConfig{})
		m := link(a, b)
		time.Sleep(settle)
		require.NoError(t, m.Close())
		a.send(orders, "x")

		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second+time.Millisecond)
		defer cancel()
		_, err := mirror.Switch(ctx, between(a, b), "orders")
		require.ErrorContains(t, err, "lacks 1 offsets")
		a.refusesWrites(orders)
		b.refusesWrites(orders)

		require.NoError(t, mirror.Thaw(t.Context(), a.Client(), "orders"))
		a.send(orders, "y")
	})
}

func TestThawCallsOffASwitchThatIsStillWaiting(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, b := newSite(t, 1), newSite(t, 1)
		a.create("orders", replog.TopicConfig{})
		m := link(a, b)
		time.Sleep(settle)
		require.NoError(t, m.Close())
		a.send(orders, "x")
		switched := make(chan error, 1)
		go func() {
			_, err := mirror.Switch(t.Context(), between(a, b), "orders")
			switched <- err
		}()
		time.Sleep(settle)

		require.NoError(t, mirror.Thaw(t.Context(), a.Client(), "orders"))
		link(a, b)
		require.ErrorIs(t, <-switched, mirror.ErrFenced)
		a.send(orders, "y")
		time.Sleep(settle)
		b.refusesWrites(orders)
		assert.Equal(t, from(0, []string{"x", "y"}), b.contents(orders))
	})
}

func TestMirrorThatSawNoFreezeGoesOnAfterTheThawOnceRestarted(t *testing.T) {
	bubble(t, func(t *testing.T) {
		a, b := newSite(t, 1), newSite(t, 1)
		a.create("orders", replog.TopicConfig{})
		m := link(a, b, func(cfg *mirror.Config) { cfg.Interval = time.Hour })
		time.Sleep(settle)
		b.freeze("orders")
		require.NoError(t, mirror.Thaw(t.Context(), b.Client(), "orders"))
		a.send(orders, "x")
		time.Sleep(settle)
		require.Equal(t, mirror.Halted, statusOf(t, m, "orders").State)
		require.ErrorIs(t, statusOf(t, m, "orders").Err, mirror.ErrFenced)

		require.NoError(t, m.Close())
		link(a, b)
		time.Sleep(settle)
		assert.Equal(t, from(0, []string{"x"}), b.contents(orders))
	})
}
