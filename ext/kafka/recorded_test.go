package kafka_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog/log"
)

// The answers are those of Apache Kafka 3.9.0 on three brokers, to these requests in this order.
func TestAnswersAreThoseRecordedFromKafka(t *testing.T) {
	onThree(t, func(t *testing.T, f *fixture) {
		c := f.dial(1)
		c.must(produce("orders", 0, batchOf("first")))
		id := ask(c, kmsg.NewPtrInitProducerIDRequest()).ProducerID
		numbered := func(epoch int16, sequence int32, values ...string) log.Batch {
			return batchBy(&log.Producer{ID: id, Epoch: epoch, Sequence: sequence}, values...)
		}
		write := func(c *client, partition int32, batch log.Batch) string {
			p := c.produced(produce("orders", partition, batch))
			return fmt.Sprint(outcome(p), " offset ", p.BaseOffset)
		}
		assert.Equal(t, "OK offset 1", write(c, 0, numbered(0, 0, "a", "b")))
		assert.Equal(t, "OK offset 1", write(c, 0, numbered(0, 0, "a", "b")))
		assert.Equal(t, "OUT_OF_ORDER_SEQUENCE_NUMBER offset -1", write(c, 0, numbered(0, 5, "c")))
		assert.Equal(t, "OK offset 3", write(c, 0, numbered(1, 0, "c")))
		assert.Equal(t, "INVALID_PRODUCER_EPOCH offset -1", write(c, 0, numbered(0, 2, "d")))
		assert.Equal(t, "NOT_LEADER_OR_FOLLOWER offset -1", write(f.dial(2), 0, batchOf("d")))
		assert.Equal(t, "UNKNOWN_TOPIC_OR_PARTITION offset -1", write(c, 1, batchOf("d")))
		assert.Equal(t, "MESSAGE_TOO_LARGE offset -1", write(c, 0, batchOf(strings.Repeat("x", 1<<20))))
		assert.Equal(t, "CORRUPT_MESSAGE offset -1", write(c, 0, with(batchOf("d"), func(b log.Batch) { b[17]++ })))

		p := c.fetched(fetch("orders", 0, 2))
		assert.Equal(t, "OK [1 3] 4 4", fmt.Sprintf("%s %d %d %d", outcome(p), bases(t, p.RecordBatches), p.HighWatermark, p.LastStableOffset))
		p = c.fetched(fetch("orders", 0, 4))
		assert.Equal(t, "OK", outcome(p))
		assert.Equal(t, []byte{}, p.RecordBatches, "empty, and not null")
		c.expect("OFFSET_OUT_OF_RANGE", fetch("orders", 0, 5))
		assert.EqualValues(t, 0, c.offset("orders", -2).Offset)
		assert.EqualValues(t, 4, c.offset("orders", -1).Offset)

		g := f.coordinator("g")
		g.expect("OK", outsider("g").commit("orders", 0, 100))
		g.expect("UNKNOWN_TOPIC_OR_PARTITION", outsider("g").commit("orders", 1, 0))
		g.expect("UNKNOWN_MEMBER_ID", member{group: "g", id: "invented"}.join())
		invited := ask(g, member{group: "g"}.join())
		assert.Equal(t, "MEMBER_ID_REQUIRED", outcome(invited))
		me := member{group: "g", id: invited.MemberID}
		joined := ask(g, me.join())
		assert.Equal(t, "OK", outcome(joined))
		assert.Equal(t, me.id, joined.LeaderID)
		me.generation = joined.Generation
		synced := ask(g, me.sync())
		assert.Equal(t, "OK yours", fmt.Sprintf("%s %s", outcome(synced), synced.MemberAssignment))
		stale := member{group: "g", id: me.id, generation: me.generation + 1}
		g.expect("OK", me.heartbeat())
		g.expect("ILLEGAL_GENERATION", stale.heartbeat())
		g.expect("UNKNOWN_MEMBER_ID", member{group: "g", id: "nobody", generation: me.generation}.heartbeat())
		g.expect("ILLEGAL_GENERATION", stale.commit("orders", 0, 1))
		g.expect("UNKNOWN_MEMBER_ID", outsider("g").commit("orders", 0, 1))
		g.expect("NON_EMPTY_GROUP", &kmsg.DeleteGroupsRequest{Groups: []string{"g"}})

		c.expect("INVALID_PARTITIONS", createTopic("none", 0, 1))
		c.expect("INVALID_CONFIG", createTopic("odd", 1, 1, "no.such.setting=1"))
		c.expect("OK", createTopic("both", 1, 1, "cleanup.policy=compact,delete"))
	})
}
