package raftstore

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/replica"
	"github.com/replog/replog/transport"
)

// bound is TCP with a listener made beforehand, so that the test never races for a port.
type bound struct {
	transport.Transport
	listener net.Listener
}

func (b bound) Listen(string) (net.Listener, error) { return b.listener, nil }

func TestAQuorumOnRealSocketsAndFilesSurvivesARestart(t *testing.T) {
	c := newCluster(t, 3)
	dirs := map[replica.NodeID]string{1: t.TempDir(), 2: t.TempDir(), 3: t.TempDir()}
	start := func() {
		transports := map[replica.NodeID]bound{}
		for id := range dirs {
			l, err := transport.TCP().Listen("127.0.0.1:0")
			require.NoError(t, err)
			transports[id], c.voters[id] = bound{transport.TCP(), l}, l.Addr().String()
		}
		began := time.Now()
		for id, dir := range dirs {
			c.stores[id] = c.open(Config{ID: id, Voters: c.voters, Transport: transports[id], Dir: dir})
		}
		c.ready()
		t.Logf("ready in %v", time.Since(began))
	}
	start()
	se := c.session(1)
	c.txn(se, put("d/k", "v"))
	c.fill(se, 6)
	c.stop(1, 2, 3)
	start()
	c.stores[remoteID] = c.open(Config{Voters: c.voters})
	require.Equal(t, "v", c.get(c.session(remoteID), "d/k"))
}
