package controller_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/transport"
)

func TestEndpointsReachEveryNodeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, network := newStore(t), transport.NewNetwork()
		var agents []*controller.Agent
		for id := range replica.NodeID(2) {
			agents = append(agents, startAgent(t, id+1, store, network))
			require.NoError(t, agents[id].Ready(t.Context()))
		}
		for i, changed := range agents {
			expect := func(want map[string]string) {
				t.Helper()
				time.Sleep(10 * time.Millisecond)
				for _, a := range agents {
					image, _ := a.Image()
					require.Equal(t, want, image.Nodes()[i].Endpoints)
				}
				require.Equal(t, want, changed.Endpoints())
			}
			require.NoError(t, changed.SetEndpoint("a", "host:1"))
			require.NoError(t, changed.SetEndpoint("b", "host:2"))
			expect(map[string]string{"a": "host:1", "b": "host:2"})
			require.NoError(t, changed.SetEndpoint("a", ""))
			require.ErrorIs(t, changed.SetEndpoint("c", strings.Repeat("x", 16<<10)), replica.ErrInvalidConfig)
			clear(changed.Endpoints())
			expect(map[string]string{"b": "host:2"})
		}
	})
}
