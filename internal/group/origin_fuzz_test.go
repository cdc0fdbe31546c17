package group

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/replica"
)

// FuzzOrigins reads any text as a member's user data, and as the metadata of an offset.
func FuzzOrigins(f *testing.F) {
	for _, seed := range []string{"", "3", "a:3", sizePrefix + "3", sizePrefix + "9", sizePrefix + "a:3,b:0", sizePrefix + "a:1,a:x,:,b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkUserData(t, text)
		checkOffsetMetadata(t, text)
	})
}

func checkUserData(t *testing.T, text string) {
	decoded := decodeOrigins([]byte(text))
	if !strings.HasPrefix(text, sizePrefix) {
		require.Empty(t, decoded, "another kind of client's data")
	}
	require.Equal(t, decoded, decodeOrigins(decoded.encode(slices.Sorted(maps.Keys(decoded)))))

	own := origin{replica.TopicID{1}, 5}
	lowered := origins{"a": own}
	lowered.lowerTo(decoded)
	require.Len(t, lowered, 1)
	require.Equal(t, own.id, lowered["a"].id)
	require.LessOrEqual(t, lowered["a"].size, own.size, "a larger size would skip records")
}

// checkOffsetMetadata commits the text for one partition, and a sound size for another.
func checkOffsetMetadata(t *testing.T, text string) {
	sound := origin{replica.TopicID{1}, 5}
	originWith := func(start consume.Start) origin {
		m := Member{cfg: Config{Start: start}}
		return m.groupOrigins(map[replica.TopicPartition]coordinator.Offset{
			{Topic: "a", Partition: 0}: {TopicID: sound.id, Metadata: sizePrefix + strconv.Itoa(sound.size)},
			{Topic: "a", Partition: 1}: {TopicID: sound.id, Metadata: text},
		})("a")
	}
	latest, nowhere := origin{id: sound.id}, sound
	if size, err := strconv.Atoi(strings.TrimPrefix(text, sizePrefix)); err == nil && strings.HasPrefix(text, sizePrefix) {
		latest.size = min(size, sound.size)
		nowhere = latest
	}
	require.Equal(t, latest, originWith(consume.Latest()))
	require.Equal(t, nowhere, originWith(consume.Nowhere()))
}
