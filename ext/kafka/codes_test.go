package kafka_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/log"
)

type refusal struct {
	why     string
	request kmsg.Request
	want    string
}

func (c *client) expectAll(refusals []refusal) {
	c.t.Helper()
	for _, r := range refusals {
		c.expect(r.want, r.request, "%s: %s", kmsg.NameForKey(r.request.Key()), r.why)
	}
}

const unknown = "UNKNOWN_TOPIC_OR_PARTITION"

func TestErrorsOfRecords(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		f.create("keyed", replog.TopicConfig{Compact: new(true)}, []replog.NodeID{1})
		f.create("elsewhere", replog.TopicConfig{}, []replog.NodeID{2})
		f.Coordinator("g")
		c, good := f.dial(1), batchOf("a")
		bad := func(edit func(*kmsg.RecordBatch)) kmsg.Request { return produce("orders", 0, edited(t, good, edit)) }
		var keyless log.Builder
		keyless.Add(log.Record{Value: []byte("a")})
		noKey, _ := keyless.Finish(nil, log.NoCompression, nil)
		c.expectAll([]refusal{
			{"no such topic", produce("missing", 0, good), unknown},
			{"negative partition", produce("orders", -1, good), unknown},
			{"no replica here", produce("elsewhere", 0, good), "NOT_LEADER_OR_FOLLOWER"},
			{"internal topic", produce(coordinator.Topic, 0, good), "INVALID_TOPIC_EXCEPTION"},
			{"acks=2", acked(2, produce("orders", 0, good)), "INVALID_REQUIRED_ACKS"},
			{"null records", produce("orders", 0, nil), "INVALID_RECORD"},
			{"two batches", produce("orders", 0, slices.Concat(good, good)), "INVALID_RECORD"},
			{"cut short", produce("orders", 0, good[:len(good)-1]), "CORRUPT_MESSAGE"},
			{"old format", bad(func(b *kmsg.RecordBatch) { b.Magic = 1 }), "INVALID_RECORD"},
			{"control batch", bad(func(b *kmsg.RecordBatch) { b.Attributes = 0x20 }), "INVALID_RECORD"},
			{"transactional batch", bad(func(b *kmsg.RecordBatch) { b.Attributes = 0x10 }), "INVALID_RECORD"},
			{"fewer records than stated", bad(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 2, 1 }), "INVALID_RECORD"},
			{"gap in the offsets", bad(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 5 }), "INVALID_RECORD"},
			{"producer without a sequence", bad(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch = 1, 0 }), "INVALID_RECORD"},
			{"no key on a compacted topic", produce("keyed", 0, noKey), "INVALID_RECORD"},

			{"no such topic", fetch("missing", 0, 0), unknown},
			{"no such partition", fetch("orders", 1, 0), unknown},
			{"no replica here", fetch("elsewhere", 0, 0), "NOT_LEADER_OR_FOLLOWER"},
			{"negative offset", fetch("orders", 0, -1), "OFFSET_OUT_OF_RANGE"},
			{"in a session", with(fetch("orders", 0, 0), func(r *kmsg.FetchRequest) { r.SessionID, r.SessionEpoch = 7, 1 }), "FETCH_SESSION_ID_NOT_FOUND"},

			{"no such topic", listOffsets("missing", 0, -1), unknown},
			{"no replica here", listOffsets("elsewhere", 0, -1), "NOT_LEADER_OR_FOLLOWER"},
			{"a later version's timestamp", listOffsets("orders", 0, -4), "UNSUPPORTED_VERSION"},
			{"named twice", with(listOffsets("orders", 0, -1), func(r *kmsg.ListOffsetsRequest) { r.Topics = slices.Repeat(r.Topics, 2) }), "INVALID_REQUEST"},
			{"no such topic", epochEnd("missing", -1, 1), unknown},
			{"no replica here", epochEnd("elsewhere", -1, 1), "NOT_LEADER_OR_FOLLOWER"},

			{"no such topic", deleteRecords("missing", 0), unknown},
			{"no replica here", deleteRecords("elsewhere", 0), "NOT_LEADER_OR_FOLLOWER"},
			{"past the end", deleteRecords("orders", 1), "OFFSET_OUT_OF_RANGE"},
			{"negative", deleteRecords("orders", -2), "OFFSET_OUT_OF_RANGE"},
			{"only compacted", deleteRecords("keyed", 0), "POLICY_VIOLATION"},
			{"internal topic", deleteRecords(coordinator.Topic, 0), "INVALID_TOPIC_EXCEPTION"},
		})
		c.at(2).expect("UNSUPPORTED_FOR_MESSAGE_FORMAT", bad(func(b *kmsg.RecordBatch) { b.Magic = 1 }))
		c.at(6).expect("UNSUPPORTED_COMPRESSION_TYPE", bad(func(b *kmsg.RecordBatch) { b.Attributes = int16(log.Zstd) }))
		c.at(6).expect("UNSUPPORTED_VERSION", listOffsets("orders", 0, -3))
		f.dial(2).expect("NOT_LEADER_OR_FOLLOWER", fetch("orders", 0, 0), "a follower")
		assert.Zero(t, c.offset("orders", -1).Offset, "nothing was written")
	})
}

func TestErrorsOfGroups(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		c := f.coordinator("g")
		me := c.found("g")
		stranger, stale := member{group: "g", id: "nobody", generation: 1}, member{group: "g", id: me.id, generation: 9}
		join := func(edit func(*kmsg.JoinGroupRequest)) kmsg.Request { return with(member{group: "g"}.join(), edit) }
		c.expectAll([]refusal{
			{"unknown type", findCoordinator(9, "g"), "INVALID_REQUEST"},
			{"no group", member{}.join(), "INVALID_GROUP_ID"},
			{"short session", join(func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1 }), "INVALID_SESSION_TIMEOUT"},
			{"long session", join(func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1 << 30 }), "INVALID_SESSION_TIMEOUT"},
			{"no protocol", join(func(r *kmsg.JoinGroupRequest) { r.Protocols = nil }), "INCONSISTENT_GROUP_PROTOCOL"},
			{"no type", join(func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "" }), "INCONSISTENT_GROUP_PROTOCOL"},
			{"another type", join(func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" }), "INCONSISTENT_GROUP_PROTOCOL"},
			{"another protocol", join(func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = "odd" }), "INCONSISTENT_GROUP_PROTOCOL"},
			{"stranger", stranger.sync(), "UNKNOWN_MEMBER_ID"},
			{"stale", stale.sync(), "ILLEGAL_GENERATION"},
			{"no group", member{}.heartbeat(), "INVALID_GROUP_ID"},
			{"stranger", stranger.leave(), "UNKNOWN_MEMBER_ID"},
			{"stranger", stranger.commit("orders", 0, 1), "UNKNOWN_MEMBER_ID"},
			{"no such topic", me.commit("missing", 0, 1), unknown},
			{"negative", me.commit("orders", 0, -1), "OFFSET_OUT_OF_RANGE"},
			{"long metadata", with(me.commit("orders", 0, 1), func(r *kmsg.OffsetCommitRequest) {
				r.Topics[0].Partitions[0].Metadata = new(strings.Repeat("x", 4097))
			}), "OFFSET_METADATA_TOO_LARGE"},
			{"no such topic is no error", offsetFetch("g", "missing"), "OK"},
			{"subscribed", offsetDelete("g", "orders"), "GROUP_SUBSCRIBED_TO_TOPIC"},
			{"no such topic", offsetDelete("g", "missing"), unknown},
			{"no group", &kmsg.DeleteGroupsRequest{Groups: []string{""}}, "INVALID_GROUP_ID"},
		})
		assert.EqualValues(t, -1, c.committed("g", "orders"))

		f.coordinator("never").expectAll([]refusal{
			{"no such group", member{group: "never", id: "a", generation: 1}.heartbeat(), "UNKNOWN_MEMBER_ID"},
			{"no such group", member{group: "never", id: "a"}.leave(), "UNKNOWN_MEMBER_ID"},
			{"no such group", offsetFetch("never", "orders"), "OK"},
			{"no such group", offsetDelete("never", "orders"), "GROUP_ID_NOT_FOUND"},
			{"no such group", &kmsg.DeleteGroupsRequest{Groups: []string{"never"}}, "GROUP_ID_NOT_FOUND"},
		})

		other := f.dial(f.Coordinator("g")%3 + 1)
		for _, req := range []kmsg.Request{
			me.join(), me.sync(), me.heartbeat(), me.leave(), me.commit("orders", 0, 1), offsetFetch("g", "orders"), offsetDelete("g", "orders"),
			&kmsg.DescribeGroupsRequest{Groups: []string{"g"}}, &kmsg.DeleteGroupsRequest{Groups: []string{"g"}},
		} {
			other.expect("NOT_COORDINATOR", req, kmsg.NameForKey(req.Key()))
		}
		other.at(1).expect("NOT_COORDINATOR", offsetFetch("g", "orders"), "version 1 has only the partitions' errors")
	})
}

func TestErrorsOfAdministration(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		f.Coordinator("g")
		c := f.dial(2)
		before, _ := f.Node(2).Broker().FreshMetadata(t.Context())
		const badName, badAssignment = "INVALID_TOPIC_EXCEPTION", "INVALID_REPLICA_ASSIGNMENT"
		on := func(ids ...int32) []int32 { return ids }
		create := func(edit func(*kmsg.CreateTopicsRequestTopic)) kmsg.Request {
			return with(createTopicOn("t", on(1), on(2)), func(r *kmsg.CreateTopicsRequest) { edit(&r.Topics[0]) })
		}
		c.expectAll([]refusal{
			{"no such topic", metadata("missing"), unknown},
			{"bad name", metadata("a/b"), badName},
			{"no such ID", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: [16]byte{1}}}}, "UNKNOWN_TOPIC_ID"},
			{"controllers", &kmsg.DescribeClusterRequest{EndpointType: 2}, "MISMATCHED_ENDPOINT_TYPE"},

			{"exists", createTopic("orders", 1, 1), "TOPIC_ALREADY_EXISTS"},
			{"bad name", createTopic("../t", 1, 1), badName},
			{"long name", createTopic(strings.Repeat("t", 250), 1, 1), badName},
			{"internal", createTopic(coordinator.Topic, 1, 1), badName},
			{"negative partitions", createTopic("t", -2, 1), "INVALID_PARTITIONS"},
			{"too many partitions", createTopic("t", 1<<30, 1), "INVALID_PARTITIONS"},
			{"no replicas", createTopic("t", 1, 0), "INVALID_REPLICATION_FACTOR"},
			{"more replicas than nodes", createTopic("t", 1, 4), "INVALID_REPLICATION_FACTOR"},
			{"min ISR above the factor", createTopic("t", 1, 1, "min.insync.replicas=2"), "INVALID_CONFIG"},
			{"named twice", with(createTopic("t", 1, 1), func(r *kmsg.CreateTopicsRequest) { r.Topics = slices.Repeat(r.Topics, 2) }), "INVALID_REQUEST"},
			{"too many", with(createTopic("t", 1, 1), func(r *kmsg.CreateTopicsRequest) { r.Topics = slices.Repeat(r.Topics, 10_001) }), "POLICY_VIOLATION"},
			{"numbers and an assignment", create(func(t *kmsg.CreateTopicsRequestTopic) { t.NumPartitions = 2 }), "INVALID_REQUEST"},
			{"a partition left out", create(func(t *kmsg.CreateTopicsRequestTopic) { t.ReplicaAssignment[1].Partition = 2 }), badAssignment},
			{"a partition twice", create(func(t *kmsg.CreateTopicsRequestTopic) { t.ReplicaAssignment[1].Partition = 0 }), badAssignment},
			{"unknown node", createTopicOn("t", on(9)), badAssignment},
			{"a node twice", createTopicOn("t", on(1, 1)), badAssignment},
			{"uneven", createTopicOn("t", on(1, 2), on(1)), badAssignment},

			{"no such topic", createPartitions("missing", 2), unknown},
			{"no more", createPartitions("orders", 1), "INVALID_PARTITIONS"},
			{"too few assigned", createPartitions("orders", 3, on(1, 2, 3)), badAssignment},
			{"another factor", createPartitions("orders", 2, on(1)), badAssignment},
			{"internal", createPartitions(coordinator.Topic, 99), badName},
			{"named twice", with(createPartitions("orders", 2), func(r *kmsg.CreatePartitionsRequest) { r.Topics = slices.Repeat(r.Topics, 2) }), "INVALID_REQUEST"},

			{"no such topic", deleteTopics("missing"), unknown},
			{"named twice", deleteTopics("orders", "orders"), "INVALID_REQUEST"},
			{"internal", deleteTopics(coordinator.Topic), badName},
			{"no such ID", &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: [16]byte{1}}}}, "UNKNOWN_TOPIC_ID"},
			{"name and ID", &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("orders"), TopicID: f.topic("orders").ID}}}, "INVALID_REQUEST"},
			{"neither", &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{}}}, "INVALID_REQUEST"},

			{"no such topic", describeConfigs(kmsg.ConfigResourceTypeTopic, "missing"), unknown},
			{"another broker", describeConfigs(kmsg.ConfigResourceTypeBroker, "1"), "INVALID_REQUEST"},
			{"loggers", describeConfigs(kmsg.ConfigResourceTypeBrokerLogger, "2"), "INVALID_REQUEST"},
			{"no such topic", alterConfigs("missing"), unknown},
			{"internal", alterConfigs(coordinator.Topic, "cleanup.policy=delete"), badName},
			{"a topic twice", with(alterConfigs("orders", "retention.ms=1"), func(r *kmsg.AlterConfigsRequest) { r.Resources = slices.Repeat(r.Resources, 2) }), "INVALID_REQUEST"},
			{"a broker", with(alterConfigs("2", "log.retention.ms=1"), func(r *kmsg.AlterConfigsRequest) { r.Resources[0].ResourceType = kmsg.ConfigResourceTypeBroker }), "INVALID_CONFIG"},
			{"a setting twice", editConfigs("orders", "retention.ms=1", "retention.ms=2"), "INVALID_REQUEST"},
			{"not a list", editConfigs("orders", "retention.ms+=1"), "INVALID_CONFIG"},
			{"one bad among good", editConfigs("orders", "retention.ms=1", "segment.bytes=none"), "INVALID_CONFIG"},

			{"no such topic", elect(0, "missing", 0), unknown},
			{"no such partition", elect(0, "orders", 1), unknown},
			{"has a leader", elect(1, "orders", 0), "ELECTION_NOT_NEEDED"},
			{"unknown type", elect(2, "orders", 0), "INVALID_REQUEST"},
			{"no such topic", reassign("missing", 1), unknown},
			{"nothing to cancel", reassign("orders"), "NO_REASSIGNMENT_IN_PROGRESS"},
			{"no replicas", reassign("orders", []int32{}...), badAssignment},
			{"unknown node", reassign("orders", 1, 2, 9), badAssignment},
			{"a node twice", reassign("orders", 1, 2, 2), badAssignment},
		})
		c.at(5).expect("INVALID_REQUEST", deleteTopics("orders", "orders"))
		after, _ := f.Node(2).Broker().FreshMetadata(t.Context())
		assert.Equal(t, before.Version, after.Version, "nothing has changed")
	})
}
