package replog

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeysGoWhereKafkaPutsThem(t *testing.T) {
	for key, want := range map[string]struct{ hash, partition int32 }{
		"":            {275646681, 9},
		"a":           {-1563381124, 4},
		"ab":          {316155434, 2},
		"abc":         {479470107, 3},
		"abcd":        {-1323649548, 8},
		"order-12345": {-1747359319, 1},
		"日本":          {-700811021, 3},
	} {
		require.Equal(t, want.hash, int32(murmur2([]byte(key))), key)
		require.Equal(t, want.partition, PartitionByKey(Message{Key: []byte(key)}, 12), key)
	}
}

func TestNilKeyIsLeftToRoundRobin(t *testing.T) {
	require.Negative(t, PartitionByKey(Message{}, 12))
}
