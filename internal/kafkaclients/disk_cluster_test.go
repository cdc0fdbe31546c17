package kafkaclients_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/ext/kafka"
	"github.com/replog/replog/transport"
)

// diskCluster is three nodes with the embedded quorum, loopback TCP and real files.
type diskCluster struct {
	nodes             []*replog.Node
	addrs, kafkaAddrs []string
}

// preBound is TCP with a listener that is open already, so that its port could be picked first.
type preBound struct {
	transport.Transport
	listener net.Listener
}

func (p preBound) Listen(string) (net.Listener, error) { return p.listener, nil }

func startDiskCluster(t testing.TB) *diskCluster {
	c := &diskCluster{}
	voters, listeners := map[replog.NodeID]string{}, map[replog.NodeID]net.Listener{}
	for id := replog.NodeID(1); id <= 3; id++ {
		l, err := transport.TCP().Listen("127.0.0.1:0")
		require.NoError(t, err)
		voters[id], listeners[id] = l.Addr().String(), l
	}
	for id, l := range listeners {
		node, err := replog.Start(t.Context(), replog.Config{ID: id, Dirs: []string{t.TempDir()}, Voters: voters, Transport: preBound{transport.TCP(), l}})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, node.Close()) })
		server, err := kafka.Serve(node, kafka.Config{Addr: "127.0.0.1:0"})
		require.NoError(t, err)
		c.nodes, c.addrs, c.kafkaAddrs = append(c.nodes, node), append(c.addrs, node.Addr()), append(c.kafkaAddrs, server.Addr())
	}
	for _, node := range c.nodes {
		require.NoError(t, node.Ready(t.Context()))
	}
	return c
}
