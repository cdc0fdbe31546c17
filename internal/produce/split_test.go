package produce

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/replica"
)

func TestLoweredLimitFailsOnlyTheRecordsThatDoNotFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, 1)
		c.limitBatches(8 * smallBatch)
		c.handle(func(ctx context.Context, r request) (protocol.Ack, error) {
			if len(r.Batch) > smallBatch {
				return fail(time.Millisecond, replica.ErrMessageTooLarge)(ctx, r)
			}
			return c.serve(time.Millisecond)(ctx, r)
		})
		p := c.producer(func(cfg *Config) { cfg.Linger, cfg.MaxRetries = time.Second, 0 })
		var keys []string
		var results []*result
		for i := range 30 {
			m := bulky(fmt.Sprint(i))
			if keys = append(keys, string(m.Key)); i == 7 {
				m.Value = make([]byte, 2*smallBatch)
			}
			if i%2 == 0 {
				results = append(results, goSend(p, m, never))
			} else {
				results = append(results, sendAsync(t, p, m))
			}
			synctest.Wait()
		}
		require.NoError(t, p.Flush(t.Context()))
		require.Equal(t, slices.Delete(keys, 7, 8), c.keys(0))
		requireNotWritten(t, results[7].wait(), replica.ErrMessageTooLarge)
		for i, r := range slices.Delete(results, 7, 8) {
			require.NoError(t, r.wait())
			require.EqualValues(t, i, r.Offset)
		}
	})
}
