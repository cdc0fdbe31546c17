package coordinator_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/replica"
)

func TestDeleteOffsetsRemovesOnlyThoseNamedAndForGood(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		doomed := []replica.TopicPartition{{Topic: "orders", Partition: 1}, {Topic: "orders", Partition: 7}}
		_, err := b.DeleteOffsets(t.Context(), "g", doomed)
		require.ErrorIs(t, err, coordinator.ErrUnknownGroup)
		for partition := range int32(3) {
			require.NoError(t, b.Commit(t.Context(), commitOf(coordinator.Membership{Group: "g"}, partition, int64(10+partition))))
		}
		spared, err := b.DeleteOffsets(t.Context(), "g", doomed)
		require.NoError(t, err)
		require.Empty(t, spared)
		require.Equal(t, []int64{10, 12}, b.committed("g"))
		b.failOver()
		require.Equal(t, []int64{10, 12}, b.committed("g"))
	})
}

func TestDeleteOffsetsSparesWhatAMemberMayBeReading(t *testing.T) {
	subscription := func(topic string) []byte {
		return []byte("\x00\x00\x00\x00\x00\x01\x00\x06" + topic + "\xff\xff\xff\xff")
	}
	orders := []replica.TopicPartition{{Topic: "orders"}}
	onBench(t, func(t *testing.T, b *bench) {
		for group, tc := range map[string]struct {
			protocolType string
			metadata     []byte
			err          error
			spared       []replica.TopicPartition
			left         []int64
		}{
			"subscribed":    {"consumer", subscription("orders"), nil, orders, []int64{5}},
			"another topic": {"consumer", subscription("others"), nil, nil, nil},
			"unreadable":    {"consumer", []byte{0}, coordinator.ErrGroupNotEmpty, nil, []int64{5}},
			"no consumer":   {"connect", subscription("others"), coordinator.ErrGroupNotEmpty, nil, []int64{5}},
		} {
			require.NoError(t, b.Commit(t.Context(), commitOf(coordinator.Membership{Group: group}, 0, 5)))
			join := joinOf(group)
			join.ProtocolType, join.Protocols[0].Metadata = tc.protocolType, tc.metadata
			_, err := b.Join(t.Context(), join)
			require.NoError(t, err)
			spared, err := b.DeleteOffsets(t.Context(), group, orders)
			require.ErrorIs(t, err, tc.err, group)
			require.Equal(t, tc.spared, spared, group)
			require.Equal(t, tc.left, b.committed(group), group)
		}
	})
}
