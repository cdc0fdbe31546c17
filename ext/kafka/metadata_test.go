package kafka_test

import (
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/ext/kafka"
	"github.com/replog/replog/replogtest"
	"github.com/replog/replog/transport"
)

// view sums up what a node says of the cluster and of "orders". The controller must be reachable.
func (c *client) view() string {
	c.t.Helper()
	resp := ask(c, metadata("orders"))
	var brokers []string
	for _, b := range resp.Brokers {
		brokers = append(brokers, fmt.Sprintf("%d@%s:%d", b.NodeID, b.Host, b.Port))
	}
	assert.True(c.t, slices.ContainsFunc(resp.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == resp.ControllerID }))
	assert.Len(c.t, ask(c, kmsg.NewPtrDescribeClusterRequest()).Brokers, len(brokers))
	p := resp.Topics[0].Partitions[0]
	return fmt.Sprintf("%v %s leader %d isr %v offline %v", brokers, outcome(p), p.Leader, slices.Sorted(slices.Values(p.ISR)), p.OfflineReplicas)
}

func TestMetadataFollowsFaults(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		const all, two = "[1@node1:9092 2@node2:9092 3@node3:9092]", "[2@node2:9092 3@node3:9092]"
		c, first := f.dial(3), f.dial(1)
		assert.Equal(t, all+" OK leader 1 isr [1 2 3] offline []", c.view())
		f.Kill(1)
		assert.True(t, first.endsWithin(time.Second))
		pass(10 * time.Second)
		assert.Equal(t, two+" OK leader 2 isr [2 3] offline [1]", c.view())
		f.Restart(1)
		pass(10 * time.Second)
		assert.Equal(t, all+" OK leader 2 isr [1 2 3] offline []", c.view())
		assert.Equal(t, c.view(), f.dial(1).view())

		f.Isolate(2)
		pass(10 * time.Second)
		assert.Equal(t, "[1@node1:9092 3@node3:9092] OK leader 1 isr [1 3] offline [2]", c.view())
		deposed := f.dial(2)
		deposed.expect("NOT_LEADER_OR_FOLLOWER", acked(1, produce("orders", 0, batchOf("a"))))
		deposed.expect("NOT_LEADER_OR_FOLLOWER", fetch("orders", 0, 0))
		deposed.expect("REQUEST_TIMED_OUT", with(createTopic("t", 1, 1), func(r *kmsg.CreateTopicsRequest) { r.TimeoutMillis = 200 }))
		f.Heal()
		pass(10 * time.Second)
		assert.Equal(t, all+" OK leader 1 isr [1 2 3] offline []", deposed.view())
	})
}

func TestClientsAreSentToListenersOfTheSameNameWhileTheyAreOpen(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		second := &fixture{Cluster: f.Cluster, t: t, kafka: f.ServeKafka(replogtest.KafkaConfig{})}
		assert.Equal(t, "[1@node1:9093 2@node2:9093 3@node3:9093] OK leader 1 isr [1 2 3] offline []", second.dial(1).view())

		network := transport.NewNetwork()
		serve := func(id replog.NodeID, advertised string) *kafka.Server {
			host := fmt.Sprint("inner", id)
			s, err := kafka.Serve(f.Node(id), kafka.Config{Name: "outside", Addr: host + ":1", AdvertiseAddr: advertised, Transport: network.Host(host)})
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, s.Close()) })
			return s
		}
		one := serve(1, "one.example:19092")
		serve(2, "")
		conn, err := network.Host("client").Dial(t.Context(), "inner2:1")
		require.NoError(t, err)
		c := newClient(t, conn)
		pass(time.Second)
		assert.Equal(t, "[1@one.example:19092 2@inner2:1] OK leader 1 isr [1 2 3] offline []", c.view())

		require.NoError(t, one.Close())
		pass(time.Second)
		assert.Equal(t, "[2@inner2:1] LEADER_NOT_AVAILABLE leader -1 isr [1 2 3] offline []", c.view())
		assert.Equal(t, "[1@node1:9092 2@node2:9092 3@node3:9092] OK leader 1 isr [1 2 3] offline []", f.dial(2).view())
		for i := range 8 {
			group := fmt.Sprint("g", i)
			want := map[bool]string{true: "OK", false: "COORDINATOR_NOT_AVAILABLE"}[f.Coordinator(group) == 2]
			c.expect(want, findCoordinator(0, group))
		}
	})
}

func TestWhichTopicsMetadataLists(t *testing.T) {
	setup{nodes: 1, node: func(cfg *replog.Config) { cfg.AutoCreateTopics = true }}.run(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		none := func() *kmsg.MetadataRequest { return &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}} }
		assert.Len(t, ask(c.at(0), none()).Topics, 1)
		assert.Empty(t, ask(c.at(1), none()).Topics)
		assert.Len(t, ask(c.at(1), metadata()).Topics, 1)
		assert.Len(t, ask(c, metadata("orders", "orders")).Topics, 1)

		c.expect(unknown, metadata("a"))
		c.expect("OK", with(metadata("a"), func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true }))
		c.at(3).expect("OK", metadata("b"), "before version 4 a client cannot decline")
		c.must(findCoordinator(0, "g"))
		assert.True(t, ask(c, metadata(coordinator.Topic)).Topics[0].IsInternal)
	})
	onOne(t, func(t *testing.T, f *fixture) { f.dial(1).at(3).expect(unknown, metadata("b")) })
}

func TestRecreatedTopicHasANewIDAndNothingOfTheOld(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		c := f.coordinator("g")
		c.must(produce("orders", 0, batchOf("a")))
		c.must(outsider("g").commit("orders", 0, 1))
		old := ask(c, metadata("orders")).Topics[0].TopicID
		assert.EqualValues(t, f.topic("orders").ID, old)
		parked := f.dial(1).send(waiting(fetch("orders", 0, 1), 1))
		pass(time.Second)

		byID := &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: old}}}
		assert.Equal(t, "orders", *ask(c, byID).Topics[0].Topic)
		assert.Contains(t, []string{unknown, "NOT_LEADER_OR_FOLLOWER"}, outcome(parked()))
		created := ask(c, createTopic("orders", -1, -1)).Topics[0].TopicID
		assert.NotEqual(t, old, created)
		assert.Equal(t, "orders", *ask(c, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: created}}}).Topics[0].Topic)
		c.expect("UNKNOWN_TOPIC_ID", byID)
		c.expect("OFFSET_OUT_OF_RANGE", fetch("orders", 0, 1))
		assert.EqualValues(t, -1, c.committed("g", "orders"))
		assert.Empty(t, ask(c, offsetFetch("g")).Groups[0].Topics)
	})
}

func TestNodeWithoutMetadataDoesNotDenyThatTopicsExist(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		f.Kill(3)
		f.Isolate(3)
		f.Restart(3)
		c := f.dial(3)
		c.must(&kmsg.ApiVersionsRequest{})
		c.send(metadata("orders"))
		assert.True(t, c.endsWithin(time.Minute))
	})
}

func TestServeRefusesWhatCannotWork(t *testing.T) {
	onOne(t, func(t *testing.T, f *fixture) {
		host := transport.NewNetwork().Host("a")
		for why, cfg := range map[string]kafka.Config{
			"no address":           {Transport: host},
			"no port to advertise": {Transport: host, Addr: "a:1", AdvertiseAddr: "a"},
			"no host to advertise": {Transport: host, Addr: "a:1", AdvertiseAddr: "0.0.0.0:9092"},
		} {
			_, err := kafka.Serve(f.Node(1), cfg)
			assert.ErrorIs(t, err, replog.ErrInvalidConfig, why)
		}
		cfg, node := kafka.Config{Transport: host, Addr: "a:1", Name: "other"}, f.Node(1)
		_, err := kafka.Serve(nil, cfg)
		require.ErrorIs(t, err, replog.ErrInvalidConfig)
		_, err = kafka.Serve(node, cfg)
		require.NoError(t, err, "the refusals have left the port free")

		f.Stop(1)
		pass(time.Second)
		_, err = host.Dial(t.Context(), "a:1")
		require.Error(t, err, "a server ends with its node")
		_, err = kafka.Serve(node, cfg)
		require.ErrorIs(t, err, replog.ErrClosed)
	})
}

// wildcard is a transport whose listeners claim to be on all interfaces.
type (
	wildcard         struct{ transport.Transport }
	wildcardListener struct{ net.Listener }
)

func (w wildcard) Listen(addr string) (net.Listener, error) {
	l, err := w.Transport.Listen(addr)
	return wildcardListener{l}, err
}

func (wildcardListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv6unspecified, Port: 9092} }

func TestAdvertisedAddressDefaultsToTheEndpointOrTheNodesHost(t *testing.T) {
	configured := func(cfg *replog.Config) { cfg.Endpoints = map[string]string{"public": "kafka.example:1"} }
	setup{nodes: 1, node: configured}.run(t, func(t *testing.T, f *fixture) {
		for name, want := range map[string]string{"public": "kafka.example:1", "other": "node1:9092"} {
			var logged strings.Builder
			s, err := kafka.Serve(f.Node(1), kafka.Config{
				Name: name, Addr: "a:1", Transport: wildcard{transport.NewNetwork().Host("a")}, Logger: slog.New(slog.NewTextHandler(&logged, nil)),
			})
			require.NoError(t, err)
			assert.Equal(t, want, s.Addr())
			require.NoError(t, s.Close())
			assert.Contains(t, logged.String(), "no TLS")
		}
	})
}
