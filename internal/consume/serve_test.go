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

func TestServeKeepsBatchesLargerThanTheirPartWithinThePrefetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const partitions, stuck, perBatch, batchBytes, budget = 40, 30, 4, 4200, 16_000
		c := protocoltest.New(t, 1)
		c.Create("orders", slices.Repeat([]replica.NodeID{1}, partitions)...)
		for i := range int32(2 * partitions) {
			c.Write(orders(i%partitions), slices.Repeat([]string{strings.Repeat("x", 1000)}, perBatch)...)
		}
		r := newReader(t, c, budget)
		var next [partitions]atomic.Int64
		unstick := make(chan struct{})
		go func() {
			assert.Error(t, r.Serve(t.Context(), func(ctx context.Context, run *Run) error {
				p, record := run.Partition.Partition, run.Records[0]
				if p < stuck && record.Offset == 1 {
					select {
					case <-unstick:
					case <-ctx.Done():
					}
				}
				assert.Len(t, record.Value, 1000)
				assert.Equal(t, next[p].Add(1)-1, record.Offset)
				r.mu.Lock()
				defer r.mu.Unlock()
				assert.LessOrEqual(t, r.heldBytes, budget+budget/2+batchBytes, "the prefetch and one answer")
				return nil
			}))
		}()
		synctest.Wait()
		for p := range int32(partitions) {
			r.Add(orders(p), Start{})
		}
		requireRead := func(from int) {
			time.Sleep(time.Minute)
			for p := from; p < partitions; p++ {
				require.EqualValues(t, 2*perBatch, next[p].Load(), "partition %d", p)
			}
		}
		requireRead(stuck)
		close(unstick)
		requireRead(0)
	})
}
