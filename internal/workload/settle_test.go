package workload

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/history"
	"github.com/replog/replog/replogtest"
)

func TestAConsumerThatReadNothingIsExcusedOnlyByADeletionOfEverything(t *testing.T) {
	const records = 3
	for before, excused := range map[int64]bool{records - 1: false, records: true} {
		synctest.Test(t, func(t *testing.T) {
			ctx, tp := t.Context(), replog.TopicPartition{Topic: "trimmed"}
			client := replogtest.NewCluster(t, replogtest.Config{Nodes: 1}).Client()
			require.NoError(t, client.CreateTopic(ctx, tp.Topic, replog.TopicConfig{}))
			producer, err := client.NewProducer(replog.ProducerConfig{})
			require.NoError(t, err)
			for range records {
				_, err := producer.Send(ctx, replog.Message{Topic: tp.Topic})
				require.NoError(t, err)
			}
			end, err := client.EndOffset(ctx, tp)
			require.NoError(t, err)

			timeline := history.NewTimeline()
			w := &Workload{cfg: Config{Timeline: timeline}, clients: []*replog.Client{client}, record: newRecorder(timeline, nil)}
			w.record.history.Trims = []history.Trim{{Partition: partitionOf(tp, end.TopicID), Before: before}}
			tps := []replog.TopicPartition{tp}
			require.ErrorContains(t, w.caughtUp(ctx, tps, positions{tp: {}}), "it is at offset 0")
			require.ErrorContains(t, w.caughtUp(ctx, tps, nil), "it has read nothing")
			require.Equal(t, excused, w.caughtUp(ctx, tps, nil) == nil)
		})
	}
}

func TestATopicMayBeMissingOnlyWhileItIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := replogtest.NewCluster(t, replogtest.Config{Nodes: 1}).Client()
		recreated := &topic{name: "recreated", rules: history.Topic{Recreated: true}}
		w := &Workload{clients: []*replog.Client{client}, record: newRecorder(history.NewTimeline(), []*topic{recreated})}
		describe := func() error {
			_, err := w.describe(t.Context(), []string{recreated.name})
			return err
		}
		require.ErrorIs(t, describe(), replog.ErrUnknownTopic)
		replaced := w.record.beginReplacement(recreated.name)
		require.NoError(t, describe())
		replaced(replog.TopicID{1})
		require.ErrorIs(t, describe(), replog.ErrUnknownTopic)
	})
}
