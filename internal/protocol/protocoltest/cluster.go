// Package protocoltest is a pretend cluster for testing clients. It replicates nothing, and so can
// be put straight into states that take a real one many steps or cannot happen yet: a fork, a
// compacted log, a node that is behind without knowing it.
package protocoltest

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/replog/replog/internal/portmux"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/internal/route"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/transport"
)

// ClientHost is the host that clients dial from. A node's host is its Host.
const ClientHost = "client"

// Cluster is some nodes that share one set of logs. It is safe for concurrent use.
type Cluster struct {
	Net *transport.Network

	t  testing.TB
	id string

	mu      sync.Mutex
	image   image
	nodes   map[replica.NodeID]*Node
	logs    map[replica.PartitionID]*partition
	changed chan struct{}
}

// image is one version of the metadata. It is replaced, never changed.
type image struct {
	version int64
	nodes   []replica.Node
	topics  map[string]*replica.Topic
}

// New starts nodes 1 to n on a network of their own. They stop with the test.
func New(t testing.TB, n int) *Cluster { return NewOn(t, transport.NewNetwork(), "main", n) }

// NewOn is New with a given network and cluster ID.
func NewOn(t testing.TB, network *transport.Network, id string, n int) *Cluster {
	c := &Cluster{
		Net: network, t: t, id: id, changed: make(chan struct{}),
		image: image{topics: map[string]*replica.Topic{}},
		nodes: map[replica.NodeID]*Node{}, logs: map[replica.PartitionID]*partition{},
	}
	for i := range replica.NodeID(n) {
		c.nodes[i+1] = &Node{cluster: c, id: i + 1, calls: map[Call]int{}}
		c.Listen(i+1, fmt.Sprintf("%s%d:1", id, i+1))
	}
	return c
}

// Listen has a node stop listening where it did, listen at addr, and say so in the metadata.
func (c *Cluster) Listen(id replica.NodeID, addr string) {
	n := c.nodes[id]
	n.Stop()
	host := c.Net.Host(n.Host())
	l, err := host.Listen(addr)
	if err != nil {
		c.t.Fatal(err)
	}
	mux := portmux.New(host, l, nil)
	if l, err = mux.Transport(portmux.Client).Listen(""); err != nil {
		c.t.Fatal(err)
	}
	server := protocol.Serve(l, n, rpc.Options{Cluster: func() string { return c.id }})
	n.addr, n.stop = addr, func() { _, _ = server.Close(), mux.Close() }
	c.t.Cleanup(n.stop)
	c.update(func(im *image) {
		im.nodes = slices.DeleteFunc(im.nodes, func(n replica.Node) bool { return n.ID == id })
		im.nodes = append(im.nodes, replica.Node{ID: id, Addr: addr, Live: true, Endpoints: map[string]string{"kafka": "k" + addr}})
	})
}

// Node returns a node.
func (c *Cluster) Node(id replica.NodeID) *Node { return c.nodes[id] }

// Router returns a router that starts from the given nodes' addresses, and closes with the test.
func (c *Cluster) Router(seeds ...replica.NodeID) *route.Router {
	cfg := route.Config{Transport: portmux.Dialer(c.Net.Host(ClientHost), portmux.Client)}
	for _, id := range seeds {
		cfg.Seeds = append(cfg.Seeds, c.nodes[id].addr)
	}
	r := route.New(cfg)
	c.t.Cleanup(r.Close)
	return r
}

// Calls returns how many calls of a kind all nodes have had.
func (c *Cluster) Calls(kind Call) (sum int) {
	for _, n := range c.nodes {
		sum += n.Calls(kind)
	}
	return sum
}

func (c *Cluster) update(change func(*image)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.image = image{c.image.version + 1, slices.Clone(c.image.nodes), maps.Clone(c.image.topics)}
	change(&c.image)
	c.announce()
}

// announce wakes parked fetches. It needs mu.
func (c *Cluster) announce() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// Create makes a topic with a partition for each of the leaders, in place of any of that name.
func (c *Cluster) Create(name string, leaders ...replica.NodeID) replica.TopicID {
	id := replica.NewTopicID()
	c.update(func(im *image) { im.topics[name] = c.grown(replica.Topic{ID: id, Name: name}, leaders) })
	return id
}

// Grow adds a partition for each of the leaders.
func (c *Cluster) Grow(name string, leaders ...replica.NodeID) {
	c.update(func(im *image) { im.topics[name] = c.grown(*im.topics[name], leaders) })
}

func (c *Cluster) grown(t replica.Topic, leaders []replica.NodeID) *replica.Topic {
	t.Partitions = slices.Clone(t.Partitions)
	for _, leader := range leaders {
		c.logs[replica.PartitionID{Topic: t.ID, Partition: int32(len(t.Partitions))}] = &partition{}
		all := []replica.NodeID{leader}
		t.Partitions = append(t.Partitions, replica.PartitionState{Epoch: 1, Leader: leader, LeaderEpoch: 1, Replicas: all, ISR: all})
	}
	t.Config.Partitions = len(t.Partitions)
	return &t
}

// Delete removes a topic.
func (c *Cluster) Delete(name string) { c.update(func(im *image) { delete(im.topics, name) }) }

// Elect gives a partition a leader, or replica.NoNode, in a new epoch.
func (c *Cluster) Elect(tp replica.TopicPartition, leader replica.NodeID) {
	c.update(func(im *image) {
		t := c.grown(*im.topics[tp.Topic], nil)
		p := &t.Partitions[tp.Partition]
		p.Epoch, p.Leader, p.LeaderEpoch = p.Epoch+1, leader, p.LeaderEpoch+1
		im.topics[tp.Topic] = t
	})
}
