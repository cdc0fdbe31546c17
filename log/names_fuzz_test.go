package log

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A name is the log's only if it begins with an offset in 20 digits. It is then written as it was
// read, and stands for a swap or a later format only if it says so.
func FuzzFileName(f *testing.F) {
	for _, n := range []fileName{
		checkpointName, {7, kindSegment}, {7, kindDraft}, {1<<63 - 1, markStart}, asideName(7, nil), swap{7, 20, 3}.name(),
		{formatVersion, markFormat}, {formatVersion + 1, markFormat},
	} {
		f.Add(n.String())
	}
	const numberedCheckpoint = "00000000000000000000.checkpoint"
	for _, name := range []string{
		"09223372036854775808.log", "7.log", "00000000000000000007", numberedCheckpoint,
		"00000000000000000007.swap-20-3.bak", "00000000000000000007.swap-20-+3",
	} {
		f.Add(name)
	}
	numbered := regexp.MustCompile(`^[0-9]{20}\.`)
	f.Fuzz(func(t *testing.T, name string) {
		n, ok := parseFileName(name)
		require.Equal(t, name == "checkpoint" || numbered.MatchString(name) && name[:20] <= "09223372036854775807" && name != numberedCheckpoint, ok)
		if !ok {
			return
		}
		require.GreaterOrEqual(t, n.offset, int64(0))
		require.Equal(t, name, n.String())

		if err := (listing{n}).checkFormat(); n.kind == markFormat && n.offset > formatVersion {
			require.ErrorIs(t, err, ErrNewerFormat)
		} else {
			require.NoError(t, err)
		}

		if w, found := (listing{n}).swap(); found {
			require.True(t, strings.HasPrefix(string(n.kind), "swap-"))
			require.Equal(t, n, w.name())
		}
	})
}
