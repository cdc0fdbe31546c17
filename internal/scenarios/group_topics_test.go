package scenarios_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
)

// recreate replaces "t" with a topic of one partition that holds the values, and returns them.
func (g *crew) recreate(values ...string) []string {
	require.NoError(g.t, g.Client().DeleteTopic(g.t.Context(), "t"))
	createTopic(g.t, g.Cluster, "t", replog.TopicConfig{Partitions: 1})
	return send(g.t, g.NewClient(), "t", values...)
}

func TestLatestSkipsNothingOfATopicReplacedWhileTheMemberJoins(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		replaced := make(chan struct{})
		h := g.join(replog.ConsumerConfig{Start: replog.Latest(), Assignors: []replog.Assignor{scripted(func(members []replog.Subscriber) map[string][]replog.TopicPartition {
			<-replaced
			return map[string][]replog.TopicPartition{members[0].MemberID: {ofT(0)}}
		})}})
		time.Sleep(time.Second)
		want := g.recreate("a", "b")
		close(replaced)
		require.Equal(t, want, valuesOf(h.take(2)))
	})
}

func TestLatestSkipsNothingOfATopicThatIsNewToAnyMember(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		cfg := replog.ConsumerConfig{Topics: []string{"new"}, Start: replog.Latest()}
		early := g.join(cfg)
		time.Sleep(time.Second)
		g.IsolateClient(early.client) // so that it hears of the topic and of the other member together
		createTopic(t, g.Cluster, "new", replog.TopicConfig{Partitions: 2})
		for p := range int32(2) {
			_, err := g.producer.Send(t.Context(), replog.Message{Topic: "new", Partition: &p})
			require.NoError(t, err)
		}
		late := g.join(cfg)
		synctest.Wait()
		g.Heal()
		early.take(1)
		late.take(1)
	})
}

func TestOffsetsOfAReplacedTopicAreNotShown(t *testing.T) {
	withCrew(t, 2, func(t *testing.T, g *crew) {
		h := g.join(replog.ConsumerConfig{Partitions: []replog.TopicPartition{{Topic: "other"}}})
		require.NoError(t, h.CommitOffsets(t.Context(), map[replog.TopicPartition]replog.Offset{ofT(0): {At: 2}, ofT(1): {At: 2}}))
		require.NoError(t, h.Close())
		want := g.recreate("a", "b", "c")
		require.Empty(t, g.committed())
		for _, p := range g.describe().Partitions {
			require.EqualValues(t, -1, p.Committed, "partition %d", p.Partition)
		}
		h = g.join(replog.ConsumerConfig{})
		require.IsType(t, &replog.TopicRecreatedError{}, h.pollError())
		require.Equal(t, want, valuesOf(h.take(3)))
	})
}

func TestBareOffsetBelongsToTheTopicThatItWasReadFrom(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		g.write(2, 0)
		cfg := replog.ConsumerConfig{Partitions: []replog.TopicPartition{ofT(0)}, ManualCommit: true}
		h := g.join(cfg)
		h.take(2)
		want := g.recreate("a", "b", "c")
		require.NoError(t, h.CommitOffsets(t.Context(), offsetOfT(2)))
		require.NoError(t, h.Close())
		h = g.join(cfg)
		require.IsType(t, &replog.TopicRecreatedError{}, h.pollError())
		require.Equal(t, want, valuesOf(h.take(3)))
	})
}

func TestGroupIsToldHowMuchRetentionTook(t *testing.T) {
	withCrew(t, 1, func(t *testing.T, g *crew) {
		require.NoError(t, g.Client().AlterTopic(t.Context(), "t", replog.TopicConfig{Retention: time.Minute}))
		g.write(9, 0)
		g.readAndCommit(2)
		time.Sleep(2 * time.Minute)
		g.write(1, 0)
		h := g.join(replog.ConsumerConfig{})
		require.Equal(t, &replog.GapError{Partition: ofT(0), From: 2, Missed: 7}, h.pollError())
		require.EqualValues(t, 9, h.take(1)[0].Offset)
	})
}
