package replogtest

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
	"github.com/replog/replog/controller/raftstore"
	"github.com/replog/replog/internal/portmux"
)

// Isolate silently cuts a node from the other nodes and the store, but not from clients, until Heal.
func (c *Cluster) Isolate(id replog.NodeID) {
	c.t.Helper()
	m := c.machine(id)
	for _, other := range c.machines {
		if other != m {
			c.network.Cut(host(id), host(other.id))
			c.network.Cut(host(other.id), host(id))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m.isolated = true
	if m.latest.link != nil {
		m.latest.link.Cut()
	}
}

func (c *Cluster) isIsolated(id replog.NodeID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machines[id-1].isolated
}

// Cut silences the connections that from dials to to, until Heal. Followers dial their leaders,
// and every node dials the controller.
func (c *Cluster) Cut(from, to replog.NodeID) {
	c.t.Helper()
	c.network.Cut(host(c.machine(from).id), host(c.machine(to).id))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cuts[[2]replog.NodeID{from, to}] = true
}

// Mute holds back the replies on the connections that from dials to to, until Heal. The requests
// still take effect.
func (c *Cluster) Mute(from, to replog.NodeID) {
	c.t.Helper()
	c.network.Mute(host(c.machine(from).id), host(c.machine(to).id))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cuts[[2]replog.NodeID{from, to}] = true
}

// Delay makes bytes take d to travel between a node and any other node or client, each way, until
// Heal. Between two delayed nodes the longer delay counts.
func (c *Cluster) Delay(id replog.NodeID, d time.Duration) {
	c.t.Helper()
	name := host(c.machine(id).id)
	c.network.Delay(name, "", d)
	c.network.Delay("", name, d)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.machines[id-1].delay = d
}

// ResetConnections breaks a node's connections to other nodes and to clients, and drops the bytes
// that were on their way. New connections work.
func (c *Cluster) ResetConnections(id replog.NodeID) {
	c.t.Helper()
	name := host(c.machine(id).id)
	c.network.Reset(name, "")
	c.network.Reset("", name)
}

// IsolateClient silently cuts a client of this cluster from every node, until Heal.
func (c *Cluster) IsolateClient(client *replog.Client) {
	c.t.Helper()
	c.network.Cut(c.clientHost(client), "")
}

// DropReplies keeps every reply from a client of this cluster, until Heal. Its requests still take
// effect.
func (c *Cluster) DropReplies(client *replog.Client) {
	c.t.Helper()
	c.network.Mute(c.clientHost(client), "")
}

func (c *Cluster) clientHost(client *replog.Client) string {
	c.t.Helper()
	c.mu.Lock()
	name, ok := c.clients[client]
	c.mu.Unlock()
	if !ok {
		c.t.Fatalf("replogtest: the client is not from this cluster's Client or NewClient")
	}
	return name
}

// Heal ends every Isolate, Cut, Mute, Delay, IsolateClient and DropReplies.
func (c *Cluster) Heal() {
	c.network.Heal()
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.cuts)
	for _, m := range c.machines {
		m.isolated, m.delay = false, 0
		if p := m.latest; p != nil && p.link != nil && !p.silent.Load() {
			p.link.Heal()
		}
	}
}

// ExpireSession has the store drop a running node's registration, as after a long pause. The node
// then registers again. If a controller can be asked, ExpireSession waits until it has noticed.
// An embedded quorum that other faults hamper gets one second to do its part, and may fail to.
func (c *Cluster) ExpireSession(id replog.NodeID) {
	c.t.Helper()
	image, _ := c.Node(id).Broker().Metadata()
	before := nodeIn(image, id)
	p, answerable := c.processOf(c.machine(id)), c.canBeReady(c.machine(id))
	ctx, cancel := c.patience()
	defer cancel()
	if !answerable {
		defer time.AfterFunc(time.Second, cancel).Stop()
	}
	if p.link != nil {
		p.link.Expire()
	} else if err := c.deleteRegistration(ctx, p.cfg); err != nil && answerable {
		c.t.Fatalf("replogtest: expiring the session of node %d: %v", id, err)
	}
	if !answerable {
		return
	}
	c.await(fmt.Sprintf("the controller to miss node %d", id), func(image *controller.Image) error {
		if now := nodeIn(image, id); now.Live && now.Epoch == before.Epoch {
			return fmt.Errorf("it is live in epoch %d", now.Epoch)
		}
		return nil
	})
}

// deleteRegistration reaches the embedded quorum as a remote user. The node answers the loss of
// its key by giving up its session.
func (c *Cluster) deleteRegistration(ctx context.Context, node replog.Config) error {
	store, err := raftstore.Open(ctx, raftstore.Config{
		Voters: node.Voters, Transport: portmux.Dialer(c.network.Host("operator"), portmux.Quorum), Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	session, err := store.NewSession(ctx, time.Minute)
	if err != nil {
		return err
	}
	defer func() { _ = session.Close(ctx) }()
	_, err = session.Txn(ctx, controller.Op{Kind: controller.OpDelete, Key: fmt.Sprintf("live/node-%d", node.ID)})
	return err
}
