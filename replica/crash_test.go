package replica

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
)

// crashDuringLoad lets n operations of a stopped node's load through, and then crashes. Seed 0 only
// kills the process. It reports whether the load was cut short; if not, the crash follows it.
func (r *rig) crashDuringLoad(id NodeID, n int64, seed uint64) (interrupted bool) {
	disk := r.disks[id]
	crash := func() {
		if r.disks[id] = disk.Kill(); seed > 0 {
			r.disks[id] = r.disks[id].PowerOff(seed)
		}
	}
	var done atomic.Int64
	disk.Intercept(func(log.Op, string) error {
		if done.Add(1) != n+1 {
			return nil
		}
		crash()
		return errors.New("crashed")
	})
	m, err := Open(r.t.Context(), Config{Dirs: []string{"data"}, Storage: disk})
	if interrupted = done.Load() > n; !interrupted {
		require.NoError(r.t, err)
		crash()
	}
	if err == nil {
		_ = m.Close() // fails, since its disk is gone
	}
	return interrupted
}

func TestCrashDuringTheLoadAfterACleanStopLosesNothingAndLeavesNoFalseMark(t *testing.T) {
	const seeds = 4
	for n, interrupted := int64(0), true; interrupted && !t.Failed(); n++ {
		for seed := range uint64(seeds) {
			t.Run(fmt.Sprintf("after %d operations, seed %d", n, seed), func(t *testing.T) {
				interrupted = false
				withRig(t, func(t *testing.T, r *rig) {
					r.config.SyncInterval = time.Hour // Only the stop syncs the records.
					r.tell(r.running()...)
					want := r.commit(nodeA, "x", "y")
					r.stop(nodeA)

					interrupted = r.crashDuringLoad(nodeA, n, seed)
					marked := slices.Contains(r.entries(nodeA), stoppedFile)
					require.True(t, interrupted || !marked, "the mark outlived a load, after which the node may write")
					r.start(nodeA)
					report := r.report(nodeA)
					require.Equal(t, !marked, report.UncleanStop)
					require.Empty(t, report.Replicas)
					require.Equal(t, want, r.stored(nodeA))

					r.kill(nodeA)
					r.disks[nodeA] = r.disks[nodeA].PowerOff(seed)
					r.start(nodeA)
					require.True(t, r.report(nodeA).UncleanStop, "the mark came back")
					require.Equal(t, want, r.stored(nodeA))
				})
			})
		}
	}
}
