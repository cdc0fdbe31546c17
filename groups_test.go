package replog_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/memberdata"
	"github.com/replog/replog/replogtest"
)

// administer gives a test three nodes and a topic "orders" with three records in partition 0 and
// one in partition 1, a millisecond apart.
func administer(t *testing.T, test func(t *testing.T, cluster *replogtest.Cluster, client *replog.Client)) {
	synctest.Test(t, func(t *testing.T) {
		cluster := replogtest.NewCluster(t, replogtest.Config{})
		require.NoError(t, cluster.Client().CreateTopic(t.Context(), "orders", replog.TopicConfig{Partitions: 2}))
		sendOrders(t, cluster.Client(), 0, "a", "b", "c")
		sendOrders(t, cluster.Client(), 1, "d")
		test(t, cluster, cluster.NewClient())
	})
}

func resetGroup(t *testing.T, client *replog.Client, group string, reset replog.OffsetReset) {
	t.Helper()
	_, err := client.ResetOffsets(t.Context(), group, reset)
	require.NoError(t, err)
}

func wholeOrders() replog.OffsetReset { return replog.OffsetReset{Topics: []string{"orders"}} }

func ordersOffset(partition int32, at int64) replog.OffsetReset {
	return replog.OffsetReset{Offsets: map[replog.TopicPartition]replog.Offset{ordersAt(partition): {At: at}}}
}

func requireResumesAt(t *testing.T, client *replog.Client, group, want string) {
	t.Helper()
	offsets, err := client.CommittedOffsets(t.Context(), group)
	require.NoError(t, err)
	at := map[string]int64{}
	for tp, o := range offsets {
		at[tp.String()] = o.At
	}
	require.Equal(t, "map["+want+"]", fmt.Sprint(at))
}

// joinByHand makes a lone static member with the given assignment. It sends no heartbeats.
func joinByHand(t *testing.T, cluster *replogtest.Cluster, group string, assignment []byte) (memberID string) {
	t.Helper()
	resetGroup(t, cluster.Client(), "other", wholeOrders()) // makes the groups' topic
	broker := cluster.Node(cluster.Coordinator(group)).Broker()
	synctest.Wait()
	member := coordinator.Membership{Group: group, InstanceID: "one"}
	joined, err := broker.JoinGroup(t.Context(), coordinator.JoinRequest{
		Membership: member, ClientID: "app", ClientHost: "desk", ProtocolType: memberdata.ProtocolType, SessionTimeout: time.Minute,
		Protocols: []coordinator.Protocol{{Name: "range", Metadata: memberdata.Subscription{Topics: []string{"orders"}}.Encode()}},
	})
	require.NoError(t, err)
	member.MemberID, member.Generation = joined.MemberID, joined.Generation
	_, err = broker.SyncGroup(t.Context(), coordinator.SyncRequest{Membership: member, Assignments: map[string][]byte{joined.MemberID: assignment}})
	require.NoError(t, err)
	return joined.MemberID
}

func TestAskingAboutGroupsDoesNotCreateTheirTopic(t *testing.T) {
	administer(t, func(t *testing.T, _ *replogtest.Cluster, client *replog.Client) {
		names, err := client.ListGroups(t.Context())
		require.NoError(t, err)
		require.Empty(t, names)
		requireResumesAt(t, client, "billing", "")
		_, err = client.DescribeGroup(t.Context(), "billing")
		require.ErrorIs(t, err, replog.ErrUnknownGroup)
		require.ErrorIs(t, client.DeleteGroup(t.Context(), "billing"), replog.ErrUnknownGroup)
		_, err = client.DescribeTopic(t.Context(), coordinator.Topic)
		require.ErrorIs(t, err, replog.ErrUnknownTopic)
	})
}

func TestGroupsAreListedUntilDeleted(t *testing.T) {
	administer(t, func(t *testing.T, cluster *replogtest.Cluster, client *replog.Client) {
		var want []string
		for i := range 20 {
			want = append(want, fmt.Sprintf("group %02d", i))
			resetGroup(t, cluster.Node(1).Client(), want[i], wholeOrders())
		}
		require.NoError(t, client.DeleteGroup(t.Context(), want[0]))
		cluster.Kill(cluster.Coordinator(want[0]))

		names, err := client.ListGroups(t.Context())
		require.NoError(t, err)
		require.Equal(t, want[1:], names)
		requireResumesAt(t, client, want[0], "")
		requireResumesAt(t, client, want[1], "orders-0:0 orders-1:0")
		require.ErrorIs(t, client.DeleteGroup(t.Context(), want[0]), replog.ErrUnknownGroup)
		topics, err := client.ListTopics(t.Context())
		require.NoError(t, err)
		require.Equal(t, []string{"orders"}, topics)
	})
}

func TestListGroupsSaysWhenItLeftSomeOut(t *testing.T) {
	administer(t, func(t *testing.T, cluster *replogtest.Cluster, client *replog.Client) {
		resetGroup(t, client, "billing", wholeOrders())
		cluster.PowerOff(cluster.Coordinator("billing")%3 + 1)
		names, err := client.ListGroups(endingIn(t, time.Second))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "left out")
		require.Equal(t, []string{"billing"}, names)
	})
}

func TestResetOffsetsMovesWhatItNames(t *testing.T) {
	administer(t, func(t *testing.T, _ *replogtest.Cluster, client *replog.Client) {
		first, err := client.Fetch(t.Context(), ordersAt(0), replog.Offset{At: 1}, replog.FetchOptions{})
		require.NoError(t, err)
		for _, step := range []struct {
			reset replog.OffsetReset
			want  string
		}{
			{replog.OffsetReset{Topics: []string{"orders"}, To: replog.Latest()}, "orders-0:3 orders-1:1"},
			{replog.OffsetReset{Partitions: []replog.TopicPartition{ordersAt(0), ordersAt(0)}}, "orders-0:0 orders-1:1"},
			{replog.OffsetReset{Topics: []string{"orders"}, To: replog.AtTime(first.Records[0].Time)}, "orders-0:1 orders-1:0"},
			{ordersOffset(0, 3), "orders-0:3 orders-1:0"},
			{replog.OffsetReset{Topics: []string{"orders"}, To: replog.AtTime(time.Now().Add(time.Hour))}, "orders-0:3 orders-1:1"},
		} {
			set, err := client.ResetOffsets(t.Context(), "billing", step.reset)
			require.NoError(t, err)
			requireResumesAt(t, client, "billing", step.want)
			committed, err := client.CommittedOffsets(t.Context(), "billing")
			require.NoError(t, err)
			require.NotEmpty(t, set)
			require.Subset(t, committed, set)
		}
	})
}

func TestRefusedResetMovesNothing(t *testing.T) {
	administer(t, func(t *testing.T, _ *replogtest.Cluster, client *replog.Client) {
		resetGroup(t, client, "billing", ordersOffset(0, 1))
		type offsets = map[replog.TopicPartition]replog.Offset
		orders := []string{"orders"}
		for want, resets := range map[error][]replog.OffsetReset{
			replog.ErrInvalidConfig: {
				{}, {To: replog.Latest()}, {Topics: []string{"a/b"}}, ordersOffset(0, -1), ordersOffset(-1, 0),
				{Topics: orders, To: replog.NoReset()},
				{Topics: orders, Offsets: offsets{ordersAt(0): {}}},
				{To: replog.Latest(), Offsets: offsets{ordersAt(0): {}}},
			},
			replog.ErrUnknownTopic: {{Topics: []string{"orders", "missing"}}, ordersOffset(2, 0)},
			replog.ErrOffsetOutOfRange: {
				{Offsets: offsets{ordersAt(0): {At: 2}, ordersAt(1): {At: 2}}},
				{Offsets: offsets{ordersAt(0): {At: 2, TopicID: replog.TopicID{1}}}},
			},
		} {
			for _, reset := range resets {
				_, err := client.ResetOffsets(t.Context(), "billing", reset)
				require.ErrorIs(t, err, want, "%+v", reset)
				require.NotErrorIs(t, err, replog.ErrOutcomeUnknown)
			}
		}
		requireResumesAt(t, client, "billing", "orders-0:1")
		_, err := client.CommittedOffsets(t.Context(), "")
		require.ErrorIs(t, err, replog.ErrInvalidConfig)
	})
}

func TestGroupWithMembersIsNeitherResetNorDeleted(t *testing.T) {
	administer(t, func(t *testing.T, cluster *replogtest.Cluster, client *replog.Client) {
		resetGroup(t, client, "billing", ordersOffset(0, 1))
		joinByHand(t, cluster, "billing", nil)
		_, err := client.ResetOffsets(t.Context(), "billing", wholeOrders())
		require.ErrorIs(t, err, replog.ErrGroupNotEmpty)
		require.ErrorContains(t, err, `close the consumers of "billing"`)
		require.ErrorIs(t, client.DeleteGroup(t.Context(), "billing"), replog.ErrGroupNotEmpty)
		requireResumesAt(t, client, "billing", "orders-0:1")

		time.Sleep(2 * time.Minute)
		require.NoError(t, client.DeleteGroup(t.Context(), "billing"))
	})
}

func TestDeleteGroupSurvivesALostReply(t *testing.T) {
	administer(t, func(t *testing.T, cluster *replogtest.Cluster, client *replog.Client) {
		resetGroup(t, client, "billing", wholeOrders())
		cluster.DropReplies(client)
		deleted := make(chan error)
		go func() { deleted <- client.DeleteGroup(t.Context(), "billing") }()
		time.Sleep(20 * time.Second) // the client has given up on the connection
		requireResumesAt(t, cluster.Client(), "billing", "")
		cluster.Heal()
		require.NoError(t, <-deleted)
	})
}

func TestUnansweredDeleteGroupHasAnUnknownOutcome(t *testing.T) {
	administer(t, func(t *testing.T, cluster *replogtest.Cluster, client *replog.Client) {
		resetGroup(t, client, "billing", wholeOrders())
		cluster.DropReplies(client)
		err := client.DeleteGroup(endingIn(t, time.Second), "billing")
		require.ErrorIs(t, err, replog.ErrOutcomeUnknown)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestDescribeGroupShowsMembersAndLag(t *testing.T) {
	administer(t, func(t *testing.T, cluster *replogtest.Cluster, client *replog.Client) {
		resetGroup(t, client, "billing", ordersOffset(0, 1))
		id := joinByHand(t, cluster, "billing", memberdata.Assignment{Partitions: memberdata.Partitions{"orders": {1, 0}}}.Encode())
		info, err := client.DescribeGroup(t.Context(), "billing")
		require.NoError(t, err)
		require.Equal(t, replog.GroupInfo{
			Name: "billing", State: replog.GroupStable, Generation: 1, Coordinator: cluster.Coordinator("billing"), Assignor: "range",
			Members: []replog.MemberInfo{{
				ID: id, InstanceID: "one", ClientID: "app", ClientHost: "desk", Leader: true,
				Topics: []string{"orders"}, Assignment: []replog.TopicPartition{ordersAt(0), ordersAt(1)},
			}},
			Partitions: []replog.GroupPartitionInfo{
				{Topic: "orders", Partition: 0, MemberID: id, Committed: 1, End: 3, Lag: 2},
				{Topic: "orders", Partition: 1, MemberID: id, Committed: -1, End: 1, Lag: 1},
			},
		}, info)
		_, err = client.DescribeGroup(t.Context(), "nobody")
		require.ErrorIs(t, err, replog.ErrUnknownGroup)
	})
}

func TestDescribeGroupShowsAMemberWithAMalformedAssignment(t *testing.T) {
	administer(t, func(t *testing.T, cluster *replogtest.Cluster, client *replog.Client) {
		joinByHand(t, cluster, "billing", []byte("junk"))
		info, err := client.DescribeGroup(t.Context(), "billing")
		require.NoError(t, err)
		require.Len(t, info.Members, 1)
		require.Empty(t, info.Partitions)
	})
}

func TestDescribeGroupKnowsDeletedAndRecreatedTopics(t *testing.T) {
	administer(t, func(t *testing.T, cluster *replogtest.Cluster, client *replog.Client) {
		resetGroup(t, client, "billing", ordersOffset(0, 2))
		require.NoError(t, cluster.Client().DeleteTopic(t.Context(), "orders"))
		info, err := client.DescribeGroup(t.Context(), "billing")
		require.NoError(t, err)
		require.ErrorIs(t, info.Partitions[0].Err, replog.ErrUnknownTopic)

		require.NoError(t, cluster.Client().CreateTopic(t.Context(), "orders", replog.TopicConfig{}))
		sendOrders(t, cluster.Client(), 0, "a", "b", "c")
		info, err = client.DescribeGroup(t.Context(), "billing")
		require.NoError(t, err)
		require.Equal(t, []replog.GroupPartitionInfo{{Topic: "orders", Committed: -1, End: 3, Lag: 3}}, info.Partitions)
	})
}

func TestDescribeGroupOutlastsOfflinePartitions(t *testing.T) {
	administer(t, func(t *testing.T, cluster *replogtest.Cluster, client *replog.Client) {
		require.NoError(t, client.CreateTopic(t.Context(), "single", replog.TopicConfig{Partitions: 3, ReplicationFactor: 1}))
		resetGroup(t, client, "billing", replog.OffsetReset{Topics: []string{"single"}})
		victim := cluster.Coordinator("billing")%3 + 1
		topic, err := client.DescribeTopic(t.Context(), "single")
		require.NoError(t, err)
		cluster.PowerOff(victim)

		// First the node is only silent, and then it is known to be gone.
		for _, cause := range []error{context.DeadlineExceeded, replog.ErrNoLeader} {
			info, err := client.DescribeGroup(endingIn(t, time.Second), "billing")
			require.NoError(t, err)
			require.Len(t, info.Partitions, 3)
			for i, p := range info.Partitions {
				want := replog.GroupPartitionInfo{Topic: "single", Partition: int32(i)}
				if topic.Partitions[i].Leader == victim {
					require.ErrorIs(t, p.Err, cause)
					want.End, want.Lag, want.Err = -1, -1, p.Err
				}
				require.Equal(t, want, p)
			}
			time.Sleep(10 * time.Second)
		}
	})
}

func TestConsumerResumesWhereItsGroupWasReset(t *testing.T) {
	administer(t, func(t *testing.T, _ *replogtest.Cluster, client *replog.Client) {
		resetGroup(t, client, "billing", replog.OffsetReset{Topics: []string{"orders"}, To: replog.Latest()})
		resetGroup(t, client, "billing", ordersOffset(0, 1))
		consumer, err := client.NewConsumer(replog.ConsumerConfig{Group: "billing", Topics: []string{"orders"}})
		require.NoError(t, err)
		expectValues(t, consumer, time.Second, "b c")
		require.NoError(t, consumer.Commit(t.Context()))

		info, err := client.DescribeGroup(t.Context(), "billing")
		require.NoError(t, err)
		require.Equal(t, replog.StickyAssignor().Name(), info.Assignor)
		require.Equal(t, consumer.Assignment(), info.Members[0].Assignment)
		require.Equal(t, replog.GroupPartitionInfo{Topic: "orders", MemberID: info.Members[0].ID, Committed: 3, End: 3}, info.Partitions[0])
		require.NoError(t, consumer.Close())
		require.NoError(t, client.DeleteGroup(t.Context(), "billing"))
	})
}
