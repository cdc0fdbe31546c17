package kafka_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/ext/kafka"
	"github.com/replog/replog/replogtest"
)

func (c *client) describeGroup(group string) kmsg.DescribeGroupsResponseGroup {
	return ask(c, &kmsg.DescribeGroupsRequest{Groups: []string{group}}).Groups[0]
}

func TestMemberJoinsCommitsAndLeavesInEveryVersion(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c := f.coordinator("g")
		for version := range int16(10) {
			in := func(key kmsg.Key) *client {
				oldest, newest := kafka.Versions(key)
				return c.at(min(max(version, oldest), newest))
			}
			me := member{group: fmt.Sprint("g", version)}
			opaque := func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Metadata = []byte{0xff} }
			joined := ask(c.at(version), with(me.join(), opaque))
			if me.id = joined.MemberID; version >= 4 {
				require.Equal(t, "MEMBER_ID_REQUIRED", outcome(joined))
				joined = ask(c.at(version), with(me.join(), opaque))
			}
			require.Equal(t, "OK", outcome(joined), "version %d", version)
			assert.Equal(t, "range", *joined.Protocol)
			assert.Equal(t, []byte{0xff}, joined.Members[0].ProtocolMetadata)
			me.generation = joined.Generation
			assert.Equal(t, "yours", string(ask(in(kmsg.SyncGroup), me.sync()).MemberAssignment))
			in(kmsg.OffsetCommit).must(me.commit("orders", 0, 7))
			if offsets := ask(in(kmsg.OffsetFetch), offsetFetch(me.group, "orders")); version < 8 {
				assert.EqualValues(t, 7, offsets.Topics[0].Partitions[0].Offset)
			}
			in(kmsg.LeaveGroup).must(me.leave())
			assert.Equal(t, "Empty", c.describeGroup(me.group).State)
		}
	})
}

func TestSecondMemberRebalancesTheGroup(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		a, b := f.coordinator("g"), f.dial(1)
		first := a.found("g")
		answer := b.at(3).send(member{group: "g"}.join())
		pass(time.Second)
		a.expect("REBALANCE_IN_PROGRESS", first.heartbeat())
		a.expect("OK", first.commit("orders", 0, 1), "a member commits before it gives up its partitions")
		listed := func(states ...string) int { return len(ask(a, &kmsg.ListGroupsRequest{StatesFilter: states}).Groups) }
		assert.Equal(t, []int{1, 1, 0}, []int{listed(), listed("preparingrebalance"), listed("Stable")})
		assert.Empty(t, ask(a, &kmsg.ListGroupsRequest{TypesFilter: []string{"consumer"}}).Groups)

		led := ask(a, first.join())
		joined, _ := answer().(*kmsg.JoinGroupResponse)
		assert.Len(t, led.Members, 2)
		assert.Empty(t, joined.Members)
		assert.Equal(t, first.id, joined.LeaderID)
		second := member{group: "g", id: joined.MemberID, generation: joined.Generation}
		first.generation = led.Generation
		a.expect("REBALANCE_IN_PROGRESS", first.commit("orders", 0, 2))
		answer = b.send(second.sync())
		a.must(with(first.sync(), func(r *kmsg.SyncGroupRequest) { r.GroupAssignment = second.sync().GroupAssignment }))
		synced, _ := answer().(*kmsg.SyncGroupResponse)
		assert.Equal(t, "yours", string(synced.MemberAssignment))

		d := a.describeGroup("g")
		assert.Equal(t, "Stable consumer range kafka-client yours", fmt.Sprintf("%s %s %s %s %s", d.State, d.ProtocolType, d.Protocol, d.Members[1].ClientHost, d.Members[1].MemberAssignment))
		assert.Equal(t, "Dead", a.describeGroup("never").State)
	})
}

func TestStaticMemberFencesItsFormerSelf(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c := f.coordinator("g")
		start := func() member {
			m := member{group: "g", instance: new("pod-0")}
			joined := ask(c, m.join())
			m.id, m.generation = joined.MemberID, joined.Generation
			c.must(m.sync())
			return m
		}
		former, present := start(), start()
		assert.Equal(t, former.generation, present.generation)
		for _, req := range []kmsg.Request{former.heartbeat(), former.sync(), former.commit("orders", 0, 1), former.join(), former.leave()} {
			c.expect("FENCED_INSTANCE_ID", req, kmsg.NameForKey(req.Key()))
		}
		c.must(member{group: "g", instance: present.instance}.leave())
		c.expect("UNKNOWN_MEMBER_ID", present.heartbeat())
	})
}

func TestOffsetsAreSharedWithNativeClientsAndOutliveTheCoordinator(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		f.create("other", replog.TopicConfig{}, []replog.NodeID{1, 2, 3})
		c := f.coordinator("g")
		me := c.found("g")
		c.must(me.commit("other", 0, 3))
		c.must(with(me.commit("orders", 0, 5), func(r *kmsg.OffsetCommitRequest) {
			r.Topics[0].Partitions[0].LeaderEpoch, r.Topics[0].Partitions[0].Metadata = 1, new("note")
		}))
		native, err := f.Client().CommittedOffsets(t.Context(), "g")
		require.NoError(t, err)
		assert.EqualValues(t, 5, native[replog.TopicPartition{Topic: "orders"}].At)
		c.must(offsetDelete("g", "other"))

		dead := f.Coordinator("g")
		f.Kill(dead)
		c = f.coordinator("g")
		found := ask(f.dial(dead%3+1), findCoordinator(0, "g")).Coordinators[0]
		assert.Equal(t, fmt.Sprint("node", f.Coordinator("g"), ":9092"), fmt.Sprint(found.Host, ":", found.Port))
		c.must(me.heartbeat())
		topics := ask(c, offsetFetch("g")).Groups[0].Topics
		require.Len(t, topics, 1)
		p := topics[0].Partitions[0]
		assert.Equal(t, "orders 5 1 note", fmt.Sprintf("%s %d %d %s", topics[0].Topic, p.Offset, p.LeaderEpoch, *p.Metadata))

		c.must(me.leave())
		c.must(&kmsg.DeleteGroupsRequest{Groups: []string{"g"}})
		assert.EqualValues(t, -1, c.committed("g", "orders"))
	})
}

func TestLoadingCoordinatorAnswersAsJavaConsumersExpect(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		f.Coordinator("g")
		admin, partition := f.dial(1), coordinator.PartitionFor("g", coordinator.TopicConfig().Partitions)
		moveTo := func(replicas ...int32) *client {
			admin.must(with(reassign(coordinator.Topic, replicas...), func(r *kmsg.AlterPartitionAssignmentsRequest) {
				r.Topics[0].Partitions[0].Partition = partition
			}))
			ask(admin, elect(0, coordinator.Topic, partition))
			require.EqualValues(t, replicas[0], f.Coordinator("g"))
			return f.coordinator("g")
		}
		c := moveTo(1, 2, 3)
		me := c.found("g")
		// The next coordinator cannot load until node 3 has the last commit.
		f.BreakDisk(3, replogtest.DiskFault{Delay: time.Hour})
		c.send(me.commit("orders", 0, 1))
		pass(time.Millisecond)
		c = moveTo(2, 1, 3)
		c.expect("COORDINATOR_LOAD_IN_PROGRESS", offsetFetch("g", "orders"))
		c.expect("OK", me.heartbeat())
		c.expect("REBALANCE_IN_PROGRESS", me.sync())
		c.expect("COORDINATOR_LOAD_IN_PROGRESS", me.join())

		f.RepairDisk(3)
		pass(time.Second)
		c.must(me.heartbeat())
		assert.EqualValues(t, 1, c.committed("g", "orders"))
	})
}

func TestCutOffCoordinatorSendsReadersOfOffsetsElsewhere(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		c := f.coordinator("g")
		c.must(outsider("g").commit("orders", 0, 1))
		f.Isolate(f.Coordinator("g"))
		pass(time.Minute)
		c.expect("NOT_COORDINATOR", offsetFetch("g", "orders"))
		c.at(1).expect("NOT_COORDINATOR", offsetFetch("g", "orders"))
	})
}
