package kafka_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/ext/kafka"
)

// sample is a request that has its outcome on a single node, if it is given these permissions.
type sample struct {
	request kmsg.Request
	outcome string
	needs   []string
}

// samples has a row for every API. The group "live" has the member me, and "orders" has a record.
// The rows are independent, once the topic "old" and the group "idle" exist and the topic "new" does not.
func samples(me member) map[kmsg.Key]sample {
	needs := func(permissions ...string) []string { return permissions }
	rows := map[kmsg.Key]sample{}
	for _, s := range []sample{
		{&kmsg.ApiVersionsRequest{ClientSoftwareName: "test", ClientSoftwareVersion: "1"}, "OK", nil},
		{&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}, "ILLEGAL_SASL_STATE", nil},
		{&kmsg.SASLAuthenticateRequest{}, "ILLEGAL_SASL_STATE", nil},
		{metadata("orders"), "OK", needs("describe topic orders")},
		{kmsg.NewPtrDescribeClusterRequest(), "OK", nil},
		{produce("orders", 0, batchOf("a")), "OK", needs("write topic orders")},
		{kmsg.NewPtrInitProducerIDRequest(), "OK", nil},
		{fetch("orders", 0, 0), "OK", needs("read topic orders")},
		{listOffsets("orders", 0, -1), "OK", needs("describe topic orders")},
		{epochEnd("orders", -1, 1), "OK", needs("describe topic orders")},
		{findCoordinator(0, "live"), "OK", nil},
		{member{group: "live", id: "invented"}.join(), "UNKNOWN_MEMBER_ID", needs("read group live")},
		{me.sync(), "OK", needs("read group live")},
		{me.heartbeat(), "OK", needs("read group live")},
		{member{group: "live", id: "invented"}.leave(), "UNKNOWN_MEMBER_ID", needs("read group live")},
		{me.commit("orders", 0, 1), "OK", needs("read group live", "read topic orders")},
		{offsetFetch("live", "orders"), "OK", needs("describe group live", "describe topic orders")},
		{offsetDelete("idle", "orders"), "OK", needs("delete group idle", "read topic orders")},
		{&kmsg.ListGroupsRequest{}, "OK", nil},
		{&kmsg.DescribeGroupsRequest{Groups: []string{"live"}, IncludeAuthorizedOperations: true}, "OK", needs("describe group live")},
		{&kmsg.DeleteGroupsRequest{Groups: []string{"idle"}}, "OK", needs("delete group idle")},
		{createTopic("new", 1, 1), "OK", needs("create topic new")},
		{deleteTopics("old"), "OK", needs("delete topic old")},
		{createPartitions("old", 2), "OK", needs("alter topic old")},
		{deleteRecords("old", 0), "OK", needs("delete topic old")},
		{describeConfigs(kmsg.ConfigResourceTypeTopic, "orders"), "OK", needs("describe topic orders")},
		{alterConfigs("old", "retention.ms=5000"), "OK", needs("alter topic old")},
		{editConfigs("old", "retention.ms=5000"), "OK", needs("alter topic old")},
		{&kmsg.DescribeLogDirsRequest{}, "OK", needs("describe cluster ")},
		{elect(0, "orders", 0), "ELECTION_NOT_NEEDED", needs("administer cluster ")},
		{reassign("orders", 1), "OK", needs("administer cluster ")},
		{&kmsg.ListPartitionReassignmentsRequest{}, "OK", needs("describe cluster ")},
		{&kmsg.ConsumerGroupHeartbeatRequest{Group: "live"}, "UNSUPPORTED_VERSION", nil},
		{&kmsg.ShareGroupHeartbeatRequest{GroupID: "live"}, "UNSUPPORTED_VERSION", nil},
	} {
		rows[kmsg.Key(s.request.Key())] = s
	}
	return rows
}

// sampled prepares a single node for samples. It fails if an API has none.
func (f *fixture) sampled() (*client, map[kmsg.Key]sample) {
	c := f.coordinator("live")
	c.must(produce("orders", 0, batchOf("first")))
	rows := samples(c.found("live"))
	require.Equal(f.t, kafka.Keys(), slices.Sorted(maps.Keys(rows)), "every API needs a row in samples")
	return c, rows
}

// reset undoes what a sample may have done.
func (c *client) reset() {
	ask(c, deleteTopics("new", "old"))
	c.must(createTopic("old", 1, 1))
	c.must(outsider("idle").commit("orders", 0, 0))
}

func TestEveryVersionOfEveryAPIIsAnswered(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c, rows := f.sampled()
		advertised := map[kmsg.Key]bool{}
		for _, a := range ask(c, &kmsg.ApiVersionsRequest{}).ApiKeys {
			key := kmsg.Key(a.ApiKey)
			advertised[key] = true
			require.LessOrEqual(t, a.MaxVersion, key.Request().MaxVersion())
			for version := a.MinVersion; version <= a.MaxVersion; version++ {
				c.reset()
				c.at(version).expect(rows[key].outcome, rows[key].request, "%s version %d", key.Name(), version)
			}
		}
		for key, row := range rows {
			assert.Equal(t, row.outcome != "UNSUPPORTED_VERSION", advertised[key], key.Name())
		}
	})
}

// permissions is an Authorizer that allows everything, or only what it has been given.
type permissions struct{ only atomic.Pointer[[]string] }

func (p *permissions) configure(cfg *replog.Config) {
	cfg.Authorizer = func(_ context.Context, who replog.Principal, op replog.Operation, what replog.Resource) bool {
		only := p.only.Load()
		return only == nil || slices.Contains(*only, fmt.Sprintf("%s %s %s", op, what.Kind, what.Name))
	}
}

func (p *permissions) grant(only ...string) { p.only.Store(&only) }

func TestEveryAPIAsksTheAuthorizer(t *testing.T) {
	var p permissions
	setup{nodes: 1, node: p.configure}.run(t, func(t *testing.T, f *fixture) {
		c, rows := f.sampled()
		for key, row := range rows {
			p.only.Store(nil)
			c.reset()
			state := func() string {
				p.only.Store(nil)
				image, _ := f.Node(1).Broker().Metadata()
				return fmt.Sprint(image.Version, c.offset("orders", -1).Offset, c.committed("live", "orders"), c.committed("idle", "orders"))
			}
			before := state()
			for i, missing := range row.needs {
				p.grant(slices.Delete(slices.Clone(row.needs), i, i+1)...)
				var op, kind string
				_, _ = fmt.Sscan(missing, &op, &kind)
				want := map[string]string{"topic": "TOPIC", "group": "GROUP", "cluster": "CLUSTER"}[kind] + "_AUTHORIZATION_FAILED"
				c.expect(want, row.request, "%s without %q", key.Name(), missing)
			}
			assert.Equal(t, before, state(), "a refused %s has no effect", key.Name())
			p.grant(row.needs...)
			c.expect(row.outcome, row.request, "%s with only %q", key.Name(), row.needs)
		}
	})
}

func TestCallerLearnsNothingOfWhatItMayNotDescribe(t *testing.T) {
	var p permissions
	setup{nodes: 1, node: func(cfg *replog.Config) { p.configure(cfg); cfg.AutoCreateTopics = true }}.run(t, func(t *testing.T, f *fixture) {
		c := f.coordinator("mine")
		c.must(createTopic("secret", 1, 1))
		for _, group := range []string{"mine", "theirs"} {
			c.must(outsider(group).commit("orders", 0, 1))
			c.must(outsider(group).commit("secret", 0, 1))
		}
		id := f.topic("secret").ID
		p.grant("describe topic orders", "read topic orders", "describe group mine", "describe topic wanted")

		all := ask(c, &kmsg.MetadataRequest{IncludeTopicAuthorizedOperations: true}).Topics
		require.Len(t, all, 1)
		assert.EqualValues(t, 1<<kmsg.ACLOperationRead|1<<kmsg.ACLOperationDescribe|1<<kmsg.ACLOperationDescribeConfigs, all[0].AuthorizedOperations)
		c.expect("TOPIC_AUTHORIZATION_FAILED", metadata("secret", "missing"), "whether it exists or not")
		byID := ask(c, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: id}}}).Topics[0]
		assert.Equal(t, "TOPIC_AUTHORIZATION_FAILED", outcome(byID))
		assert.Nil(t, byID.Topic)
		deleted := ask(c, &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: id}}}).Topics[0]
		assert.Equal(t, "TOPIC_AUTHORIZATION_FAILED", outcome(deleted))
		assert.NotContains(t, string((&kmsg.DeleteTopicsResponse{Version: 6, Topics: []kmsg.DeleteTopicsResponseTopic{deleted}}).AppendTo(nil)), "secret")
		c.at(1).expect("TOPIC_AUTHORIZATION_FAILED", metadata("wanted"), "naming a topic creates it only with permission")
		assert.Nil(t, f.topic("wanted"))

		groups := ask(c, &kmsg.ListGroupsRequest{}).Groups
		require.Len(t, groups, 1)
		assert.Equal(t, "mine", groups[0].Group)
		offsets := ask(c, offsetFetch("mine")).Groups[0].Topics
		require.Len(t, offsets, 1)
		assert.Equal(t, "orders", offsets[0].Topic)
		c.expect("CLUSTER_AUTHORIZATION_FAILED", describeConfigs(kmsg.ConfigResourceTypeBroker, "1"))
		c.expect("CLUSTER_AUTHORIZATION_FAILED", with(editConfigs("1", "x"), func(r *kmsg.IncrementalAlterConfigsRequest) {
			r.Resources[0].ResourceType = kmsg.ConfigResourceTypeBroker
		}))
	})
}

func TestTooNewApiVersionsIsAnsweredInVersionZero(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		c.write(with(frameOf(&kmsg.ApiVersionsRequest{Version: 3}, 7), func(frame []byte) { frame[7] = 99 }))
		var resp kmsg.ApiVersionsResponse
		c.receive(7, &resp)
		assert.Equal(t, "UNSUPPORTED_VERSION", outcome(resp))
		ranges := map[kmsg.Key][2]int16{}
		for _, a := range resp.ApiKeys {
			ranges[kmsg.Key(a.ApiKey)] = [2]int16{a.MinVersion, a.MaxVersion}
		}
		assert.Equal(t, [2]int16{0, 4}, ranges[kmsg.ApiVersions])
		c.must(&kmsg.ApiVersionsRequest{})

		// librdkafka decides by these whether it has compression, zstd and groups.
		for _, key := range []kmsg.Key{kmsg.Produce, kmsg.FindCoordinator, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup} {
			assert.Zero(t, ranges[key][0], key.Name())
		}
		assert.GreaterOrEqual(t, ranges[kmsg.Produce][1], int16(7))
		assert.GreaterOrEqual(t, ranges[kmsg.Fetch][1], int16(10))
	})
}

func TestTransactionsAndNewerGroupsGetAFinalError(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		const final = "TRANSACTIONAL_ID_AUTHORIZATION_FAILED"
		found := ask(c, findCoordinator(1, "txn")).Coordinators[0]
		assert.Equal(t, final, outcome(found))
		assert.Contains(t, *found.ErrorMessage, "transactions are not supported")
		c.at(1).expect(final, findCoordinator(1, "txn"))
		c.expect(final, &kmsg.InitProducerIDRequest{TransactionalID: new("txn")})
		c.expect(final, with(produce("orders", 0, batchOf("a")), func(r *kmsg.ProduceRequest) { r.TransactionID = new("txn") }))
		assert.Zero(t, c.offset("orders", -1).Offset)
		assert.Contains(t, *ask(c, &kmsg.ConsumerGroupHeartbeatRequest{Group: "g"}).ErrorMessage, "group.protocol=classic")
		assert.Contains(t, *ask(c, &kmsg.ShareGroupHeartbeatRequest{GroupID: "g"}).ErrorMessage, "classic")
		c.at(0).send(&kmsg.AddPartitionsToTxnRequest{})
		assert.True(t, c.endsWithin(time.Second))
	})
}
