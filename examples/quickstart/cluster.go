package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/replog/replog"
	"github.com/replog/replog/transport"
)

// cluster is three nodes in this process. In production each would have its own.
type cluster struct {
	dir       string
	addrs     []string
	listeners []net.Listener
	nodes     map[replog.NodeID]*replog.Node
}

// boundTCP is TCP with its listener opened beforehand, so that the system can pick free ports
// before the nodes are told one another's addresses.
type boundTCP struct {
	transport.Transport
	listener net.Listener
}

func (b boundTCP) Listen(string) (net.Listener, error) { return b.listener, nil }

func startCluster(ctx context.Context) (*cluster, error) {
	dir, err := os.MkdirTemp("", "replog-quickstart-")
	if err != nil {
		return nil, err
	}
	c := &cluster{dir: dir, nodes: map[replog.NodeID]*replog.Node{}}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *cluster) start(ctx context.Context) error {
	voters := map[replog.NodeID]string{}
	for id := replog.NodeID(1); id <= 3; id++ {
		listener, err := transport.TCP().Listen("127.0.0.1:0")
		if err != nil {
			return err
		}
		voters[id] = listener.Addr().String()
		c.addrs, c.listeners = append(c.addrs, voters[id]), append(c.listeners, listener)
	}
	for id := range voters {
		node, err := replog.Start(ctx, replog.Config{
			ID:        id,
			Dirs:      []string{filepath.Join(c.dir, fmt.Sprint("node", id))},
			Voters:    voters,
			Transport: boundTCP{transport.TCP(), c.listeners[id-1]},
		})
		if err != nil {
			return err
		}
		c.nodes[id] = node
	}
	for _, node := range c.nodes {
		if err := node.Ready(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) close() (err error) {
	for _, node := range c.nodes {
		err = errors.Join(err, node.Close())
	}
	for _, listener := range c.listeners {
		_ = listener.Close() // Its node has closed it, if that started.
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}
