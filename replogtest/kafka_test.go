package replogtest_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

// brokersAt returns the addresses that the listener on conn gives for the cluster.
func brokersAt(conn net.Conn, patience time.Duration) (addrs []string, err error) {
	_ = conn.SetDeadline(time.Now().Add(patience))
	var size uint32
	if _, err := conn.Write(new(kmsg.RequestFormatter).AppendRequest(nil, &kmsg.MetadataRequest{Version: 1}, 1)); err != nil {
		return nil, err
	}
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame, resp := make([]byte, size), kmsg.MetadataResponse{Version: 1}
	if _, err := io.ReadFull(conn, frame); err != nil {
		return nil, err
	}
	err = resp.ReadFrom(frame[4:])
	for _, b := range resp.Brokers {
		addrs = append(addrs, fmt.Sprint(b.Host, ":", b.Port))
	}
	return addrs, err
}

func followFaults(t *testing.T, cluster replogtest.Config, cfg replogtest.KafkaConfig) {
	c := replogtest.NewCluster(t, cluster)
	c.Stop(3)
	k := c.ServeKafka(cfg)
	c.Restart(3)
	connect := func(id replog.NodeID) net.Conn {
		conn, err := k.Dial("tcp", k.Addrs()[id-1])
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		brokers, err := brokersAt(conn, time.Minute)
		require.NoError(t, err)
		require.Contains(t, brokers, k.Addrs()[2])
		return conn
	}
	for _, fault := range []func(replog.NodeID){c.Kill, c.Stop, c.PowerOff} {
		connect(1)
		connect(2)
		conn, before := connect(3), k.Addrs()
		fault(3)
		_, err := brokersAt(conn, time.Minute)
		require.Error(t, err)
		c.Restart(3)
		if !cfg.Loopback { // Another program may take a port.
			require.Equal(t, before, k.Addrs())
		}
	}
	brokers, err := brokersAt(connect(3), time.Minute)
	require.NoError(t, err)
	require.Equal(t, k.Addrs(), brokers)
}

func TestKafkaListenersStopAndStartWithTheirNodes(t *testing.T) {
	for _, quorum := range []bool{false, true} {
		t.Run(fmt.Sprint("in memory, quorum ", quorum), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { followFaults(t, replogtest.Config{Quorum: quorum}, replogtest.KafkaConfig{}) })
		})
	}
	t.Run("on loopback", func(t *testing.T) {
		t.Parallel()
		patient := func(cfg *replog.Config) { cfg.SessionTimeout = 30 * time.Second }
		followFaults(t, replogtest.Config{Configure: patient}, replogtest.KafkaConfig{Loopback: true})
	})
}
