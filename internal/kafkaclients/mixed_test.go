package kafkaclients_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replogtest"
)

// Each kind of member leads the group in turn, and so has to understand the other's subscription.
func TestSharesAGroupWithANativeConsumer(t *testing.T) {
	eachClient(t, func(t *testing.T, c client) {
		for _, assignor := range c.assignors {
			t.Run(assignor, func(t *testing.T) {
				f := newFixture(t, c, replogtest.Config{Nodes: 1})
				f.settings.assignor = assignor
				f.createTopic()
				produce := func() []record {
					records := f.newRecords()
					require.NoError(t, f.nativeProduce(f.ctx, f.settings, records))
					return records
				}
				leader := f.join(c)
				f.awaitMembers(1)
				for _, newcomer := range []client{f.nativeClient(), c} {
					f.awaitCommits()
					follower := f.join(newcomer)
					assert.Equal(t, assignor, f.awaitMembers(2).Assignor)
					for _, share := range f.expect(produce(), leader, follower) {
						assert.NotEmpty(t, share)
					}
					leader.stop()
					leader = follower
					f.awaitMembers(1) // What a client delivers during a rebalance, it may deliver again.
					f.expect(produce(), leader)
				}
			})
		}
	})
}
