package replica

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
)

// epochsOf returns the leader epoch of each record.
func epochsOf(l *log.Log) []int32 {
	epochs := make([]int32, l.End())
	for offset := range epochs {
		epochs[offset] = l.EpochAt(int64(offset))
	}
	return epochs
}

func sharedPrefix(a, b []int32) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func TestCutsEndExactlyWhereTwoHistoriesPart(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		logs := make([]*log.Log, 3)
		for i := range logs {
			logs[i] = log.New("log", log.Options{Storage: log.NewMemStorage()})
		}
		for epoch := int32(1); epoch <= 12; epoch++ {
			leader, follower := logs[random.IntN(3)], logs[random.IntN(3)]
			for range random.IntN(4) {
				_, err := leader.Append(batchOf(t, nil, "x"), epoch)
				require.NoError(t, err)
			}
			if random.IntN(2) == 0 {
				continue
			}
			shared := sharedPrefix(epochsOf(leader), epochsOf(follower))
			for {
				fork := findFork(leader, follower.End(), follower.LastEpoch())
				if fork == nil {
					break
				}
				cut := cutPoint(follower, *fork, leader.Start())
				require.Less(t, cut, follower.End(), "seed %d: a cut must make progress", seed)
				require.NoError(t, follower.Truncate(cut))
			}
			require.EqualValues(t, shared, follower.End(), "seed %d", seed)

			some, err := leader.Read(nil, follower.End(), follower.End()+random.Int64N(4), 1<<20)
			require.NoError(t, err)
			require.NoError(t, follower.Replicate(some))
		}
	}
}
