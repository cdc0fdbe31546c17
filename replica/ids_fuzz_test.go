package replica

import (
	"math"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// A partition's directory has exactly one name, and no other directory is taken for one.
func FuzzParsePartitionID(f *testing.F) {
	for _, partition := range []int32{0, 12, math.MaxInt32, -1} {
		f.Add(PartitionID{Topic: TopicID{0xab, 15: 1}, Partition: partition}.String())
	}
	f.Add(PartitionID{}.String() + deletedSuffix)
	f.Add("lost+found")
	form := regexp.MustCompile(`^[0-9a-f]{32}-(0|[1-9][0-9]*)$`)
	f.Fuzz(func(t *testing.T, name string) {
		id, ok := parsePartitionID(name)
		parts := form.FindStringSubmatch(name)
		if parts == nil {
			require.False(t, ok)
			return
		}
		_, err := strconv.ParseInt(parts[1], 10, 32)
		require.Equal(t, err == nil, ok)
		if ok {
			require.Equal(t, name, id.String())
		}
	})
}
