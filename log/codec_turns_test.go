package log

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestLargeExpansionsTakeTurnsAndHoldUpNoOrdinaryBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCodec()
		compressed := func(size int) Batch {
			b, err := builderOf([]Record{{Value: make([]byte, size)}}).Finish(c, Snappy, nil)
			require.NoError(t, err)
			return b
		}
		const callers = maxLargeExpansions + 3
		large, release := compressed(ordinaryBytes), make(chan struct{})
		var expanded atomic.Int64
		for range callers {
			go func() {
				_ = c.borrowRecords(large, func([]byte) error {
					expanded.Add(1)
					<-release
					return nil
				})
			}()
		}
		synctest.Wait()
		require.EqualValues(t, maxLargeExpansions, expanded.Load())
		require.NoError(t, c.Validate(compressed(1<<20)))
		close(release)
		synctest.Wait()
		require.EqualValues(t, callers, expanded.Load())
	})
}
