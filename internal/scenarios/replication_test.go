package scenarios_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func TestAcknowledgedRecordsSurviveTheLeader(t *testing.T) {
	onBothStores(t, replogtest.Config{}, func(t *testing.T, c *replogtest.Cluster) {
		nodes := createTopic(t, c, "t", replog.TopicConfig{})
		want := send(t, c.Client(), "t", numbered("a", 5)...)
		c.PowerOff(nodes[0])
		want = append(want, send(t, c.Client(), "t", numbered("b", 5)...)...)
		require.Equal(t, want, readAll(t, c.Client(), "t"))
	})
}
