package consume

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/protocol/protocoltest"
	"github.com/replog/replog/replica"
)

func TestServeHoldsAnEqualPartOfThePrefetchForEachPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions, batches, batchBytes, budget = 8, 60, 1000, 64_000
		const stuck = partitions / 2
		c := protocoltest.New(t, 2)
		c.Create("orders", slices.Repeat([]replica.NodeID{1, 2}, partitions/2)...)
		for i := range int32(partitions * batches) {
			c.Write(orders(i%partitions), strings.Repeat("x", batchBytes-100))
		}
		r := newReader(t, c, budget)
		for p := range int32(partitions) {
			r.Reserve(orders(p))
			r.Begin(orders(p), Start{})
		}
		var handled atomic.Int32
		unstick := make(chan struct{})
		go func() {
			err := r.Serve(t.Context(), func(ctx context.Context, run *Run) error {
				if run.Partition.Partition < stuck {
					select {
					case <-unstick:
					case <-ctx.Done():
					}
				}
				r.mu.Lock()
				defer r.mu.Unlock()
				for c := range r.cursors {
					assert.LessOrEqual(t, c.queuedBytes, budget/partitions+batchBytes, c.tp)
				}
				handled.Add(1)
				return nil
			})
			assert.Error(t, err)
		}()
		synctest.Wait()
		for p := range int32(partitions) {
			r.Release(orders(p))
		}
		time.Sleep(time.Second)
		require.EqualValues(t, (partitions-stuck)*batches, handled.Load())
		close(unstick)
		time.Sleep(time.Second)
		require.EqualValues(t, partitions*batches, handled.Load())
	})
}
