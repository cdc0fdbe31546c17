package memberdata_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog/internal/memberdata"
)

var (
	subscription = memberdata.Subscription{
		Topics: []string{"a", "b"}, UserData: []byte("u"), Owned: memberdata.Partitions{"a": {2, 0}}, Generation: 7, Rack: "west",
	}
	assignment = memberdata.Assignment{Partitions: memberdata.Partitions{"a": {1}, "b": {0, 3}}}
)

func TestSubscriptionIsKafkas(t *testing.T) {
	theirs := kmsg.ConsumerMemberMetadata{
		Version: 3, Topics: []string{"a", "b"}, UserData: []byte("u"), Generation: 7, Rack: new("west"),
		OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "a", Partitions: []int32{2, 0}}},
	}
	assert.Equal(t, theirs.AppendTo(nil), subscription.Encode())

	want := subscription
	for _, older := range []func(){func() { want.Rack = "" }, func() { want.Generation = -1 }, func() { want.Owned = nil }, func() {}} {
		got, err := memberdata.DecodeSubscription(theirs.AppendTo(nil))
		require.NoError(t, err)
		assert.Equal(t, want, got, "version %d", theirs.Version)
		theirs.Version--
		older()
	}
}

func TestEagerSubscriptionEndsWithItsUserData(t *testing.T) {
	theirs := kmsg.ConsumerMemberMetadata{Topics: []string{"a", "b"}, UserData: []byte("u")}
	assert.Equal(t, theirs.AppendTo(nil), subscription.EncodeEager())
}

func TestVersionOneMayLackTheOwnedPartitions(t *testing.T) {
	data := subscription.EncodeEager()
	data[1] = 1
	got, err := memberdata.DecodeSubscription(data)
	require.NoError(t, err)
	assert.Equal(t, subscription.Topics, got.Topics)
}

func TestAssignmentIsKafkas(t *testing.T) {
	theirs := kmsg.ConsumerMemberAssignment{Version: 3, Topics: []kmsg.ConsumerMemberAssignmentTopic{
		{Topic: "a", Partitions: []int32{1}}, {Topic: "b", Partitions: []int32{0, 3}},
	}}
	assert.Equal(t, theirs.AppendTo(nil), assignment.Encode())
	theirs.Version = 9
	got, err := memberdata.DecodeAssignment(append(theirs.AppendTo(nil), "a later field"...))
	require.NoError(t, err)
	assert.Equal(t, assignment, got)
}

func TestCutOffBytesAreRefused(t *testing.T) {
	whole := subscription.Encode()
	for n := range whole {
		_, err := memberdata.DecodeSubscription(whole[:n])
		require.ErrorIs(t, err, memberdata.ErrMalformed, "%d bytes", n)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(subscription.Encode())
	f.Add(assignment.Encode())
	f.Add([]byte("\x00\x03\x7f\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := memberdata.DecodeSubscription(data); err == nil {
			again, err := memberdata.DecodeSubscription(s.Encode())
			require.NoError(t, err)
			require.Equal(t, s, again)
		}
		if a, err := memberdata.DecodeAssignment(data); err == nil {
			again, err := memberdata.DecodeAssignment(a.Encode())
			require.NoError(t, err)
			require.Equal(t, a, again)
		}
	})
}
