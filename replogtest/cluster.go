// Package replogtest runs a cluster of real nodes in memory, with faults on demand, for tests.
//
// A cluster opens no port and no file. It works inside a testing/synctest bubble, where its
// timeouts take no real time, and outside one. Methods that can fail do so through the test, so
// call them from the test's goroutine.
package replogtest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/replog/replog"
	"github.com/replog/replog/controller/memstore"
	"github.com/replog/replog/log"
	"github.com/replog/replog/transport"
)

// Config describes a cluster. A zero field means its default.
type Config struct {
	// Nodes is the number of nodes, whose IDs are 1 to Nodes. Default: 3.
	Nodes int
	// Racks names each node's rack, in the order of their IDs.
	Racks []string
	// Quorum keeps the metadata in the embedded quorum on the nodes themselves, as in production.
	// Otherwise the store stands apart, and answers any node that is not isolated.
	Quorum bool
	// Configure is called for each node before each start.
	Configure func(*replog.Config)
}

// Cluster is a running cluster. Its nodes log warnings and errors to the test's output.
type Cluster struct {
	t        testing.TB
	cfg      Config
	network  *transport.Network
	store    *memstore.Store // nil with Config.Quorum
	machines []*machine
	client   *replog.Client

	mu      sync.Mutex // guards these and the machines
	clients map[*replog.Client]string
	dials   int
	cuts    map[[2]replog.NodeID]bool
}

// machine is what outlasts a node's process.
type machine struct {
	id       replog.NodeID
	storage  *log.MemStorage
	isolated bool
	blank    bool // its disk has not been part of the cluster yet
	process  *process
}

// process is one run of a node.
type process struct {
	node *replog.Node
	cfg  replog.Config
	link *memstore.Link // nil with Config.Quorum
	out  io.Writer
	dead atomic.Bool
}

// Write passes on the node's log until it is killed. What it says after that, no dead process would.
func (p *process) Write(line []byte) (int, error) {
	if p.dead.Load() {
		return len(line), nil
	}
	return p.out.Write(line)
}

func (p *process) stopped() bool {
	select {
	case <-p.node.Done():
		return true
	default:
		return false
	}
}

func host(id replog.NodeID) string { return fmt.Sprintf("node%d", id) }
func addr(id replog.NodeID) string { return host(id) + ":7400" }

// NewCluster starts a cluster that is ready when it returns, and stopped by t.Cleanup. Topics
// default to three copies, or to Nodes if that is less.
func NewCluster(t testing.TB, cfg Config) *Cluster {
	t.Helper()
	if cfg.Nodes = cmp.Or(cfg.Nodes, 3); cfg.Nodes < 0 || len(cfg.Racks) > cfg.Nodes {
		t.Fatalf("replogtest: cannot start %d nodes in %d racks", cfg.Nodes, len(cfg.Racks))
	}
	c := &Cluster{
		t: t, cfg: cfg, network: transport.NewNetwork(),
		clients: map[*replog.Client]string{}, cuts: map[[2]replog.NodeID]bool{},
	}
	if !cfg.Quorum {
		c.store = memstore.New()
	}
	for i := range cfg.Nodes {
		c.machines = append(c.machines, &machine{id: replog.NodeID(i + 1), storage: log.NewMemStorage(), blank: true})
	}
	t.Cleanup(c.close)
	for _, m := range c.machines {
		c.start(m)
	}
	for _, m := range c.machines {
		c.awaitReady(m)
	}
	c.client = c.NewClient()
	return c
}

func (c *Cluster) close() {
	c.Heal()
	for _, client := range c.allClients() {
		_ = client.Close() // A test may well end with sends that cannot be delivered.
	}
	for _, m := range c.machines {
		if p := c.processOf(m); p != nil {
			p.dead.Store(true)
		}
	}
	for _, m := range c.machines {
		c.crash(m, c.network.Kill, (*log.MemStorage).Kill)
	}
	if c.store != nil {
		_ = c.store.Close()
	}
}

func (c *Cluster) voters() map[replog.NodeID]string {
	voters := map[replog.NodeID]string{}
	for _, m := range c.machines {
		voters[m.id] = addr(m.id)
	}
	return voters
}

func (c *Cluster) start(m *machine) {
	c.t.Helper()
	p := &process{out: c.t.Output()}
	p.cfg = replog.Config{
		ID: m.id, Dirs: []string{"data"}, Addr: addr(m.id),
		Transport: c.network.Host(host(m.id)), Storage: c.Storage(m.id),
		TopicDefaults: replog.TopicConfig{ReplicationFactor: min(3, c.cfg.Nodes)},
		Logger:        slog.New(slog.NewTextHandler(p, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	if int(m.id) <= len(c.cfg.Racks) {
		p.cfg.Rack = c.cfg.Racks[m.id-1]
	}
	if c.cfg.Quorum {
		p.cfg.Voters = c.voters()
	} else {
		p.link = c.store.Link()
		p.cfg.Store = p.link
		if c.isIsolated(m.id) {
			p.link.Cut()
		}
	}
	if c.cfg.Configure != nil {
		c.cfg.Configure(&p.cfg)
	}
	if p.cfg.TopicDefaults.ReplicationFactor == 0 { // Configure may have replaced the whole struct.
		p.cfg.TopicDefaults.ReplicationFactor = min(3, c.cfg.Nodes)
	}
	var err error
	if p.node, err = replog.Start(context.Background(), p.cfg); err != nil {
		c.t.Fatalf("replogtest: starting node %d: %v", m.id, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m.process = p
}

func (c *Cluster) machine(id replog.NodeID) *machine {
	c.t.Helper()
	if id < 1 || int(id) > len(c.machines) {
		c.t.Fatalf("replogtest: there is no node %d: the IDs are 1 to %d", id, len(c.machines))
	}
	return c.machines[id-1]
}

func (c *Cluster) processOf(m *machine) *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return m.process
}

// isRunning is false also for a node that stopped by itself, or that the test closed.
func (c *Cluster) isRunning(m *machine) bool {
	p := c.processOf(m)
	return p != nil && !p.stopped()
}

// Node returns a running node. Restart makes a new one.
func (c *Cluster) Node(id replog.NodeID) *replog.Node {
	c.t.Helper()
	p := c.processOf(c.machine(id))
	if p == nil {
		c.t.Fatalf("replogtest: node %d is not running", id)
	}
	return p.node
}

// Storage returns a node's disk, to fill it, stall it or make it fail. Kill, PowerOff and Wipe
// replace it.
func (c *Cluster) Storage(id replog.NodeID) *log.MemStorage {
	c.t.Helper()
	m := c.machine(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	return m.storage
}

// Client returns a client outside every node, which outlives and reaches each of them.
func (c *Cluster) Client() *replog.Client { return c.client }

// NewClient returns another client like Client, with its own connections.
func (c *Cluster) NewClient() *replog.Client {
	c.t.Helper()
	c.mu.Lock()
	c.dials++
	name := fmt.Sprintf("client%d", c.dials)
	c.mu.Unlock()
	cfg := replog.ClientConfig{
		Transport: c.network.Host(name),
		Logger:    slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	for _, m := range c.machines {
		if p := c.processOf(m); p != nil {
			cfg.Addrs = append(cfg.Addrs, p.node.Addr())
		} else {
			cfg.Addrs = append(cfg.Addrs, addr(m.id))
		}
	}
	ctx, cancel := c.patience()
	defer cancel()
	client, err := replog.Dial(ctx, cfg)
	if err != nil {
		c.t.Fatalf("replogtest: %v", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clients[client] = name
	return client
}

func (c *Cluster) allClients() (clients []*replog.Client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for client := range c.clients {
		clients = append(clients, client)
	}
	return clients
}

// Stop is a controlled shutdown of a node. Like Kill and PowerOff, it accepts a node that has stopped.
func (c *Cluster) Stop(id replog.NodeID) {
	c.t.Helper()
	if p := c.detach(c.machine(id)); p != nil {
		if err := p.node.Close(); err != nil {
			c.t.Logf("replogtest: stopping node %d: %v", id, err)
		}
	}
}

// Kill ends a node's process. What it wrote survives, and its peers find its port closed.
func (c *Cluster) Kill(id replog.NodeID) {
	c.t.Helper()
	c.crash(c.machine(id), c.network.Kill, (*log.MemStorage).Kill)
}

// PowerOff ends a node's machine. What it had not synced is lost or torn, and its peers hear nothing.
func (c *Cluster) PowerOff(id replog.NodeID) {
	c.t.Helper()
	c.crash(c.machine(id), c.network.PowerOff, func(s *log.MemStorage) *log.MemStorage { return s.PowerOff(rand.Uint64()) })
}

func (c *Cluster) detach(m *machine) *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := m.process
	m.process = nil
	return p
}

// crash takes away a node's network, store and disk first, so that nothing it does on its way out
// has any effect.
func (c *Cluster) crash(m *machine, unplug func(host string), afterwards func(*log.MemStorage) *log.MemStorage) {
	p := c.detach(m)
	if p != nil {
		p.dead.Store(true)
		if p.link != nil {
			p.link.Cut()
		}
	}
	unplug(host(m.id))
	storage := afterwards(c.Storage(m.id))
	c.mu.Lock()
	m.storage = storage
	c.mu.Unlock()
	if p != nil {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		_ = p.node.Shutdown(ctx) // fails, since its disk is gone
	}
}

// Wipe gives a stopped node empty disks.
func (c *Cluster) Wipe(id replog.NodeID) {
	c.t.Helper()
	m := c.machine(id)
	if c.isRunning(m) {
		c.t.Fatalf("replogtest: node %d must be stopped before it is wiped", id)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m.storage, m.blank = log.NewMemStorage(), true
}

// Restart starts a stopped node and, if the store and a controller can answer it, waits until it
// is ready.
func (c *Cluster) Restart(id replog.NodeID) {
	c.t.Helper()
	m := c.machine(id)
	if c.isRunning(m) {
		c.t.Fatalf("replogtest: node %d is running already", id)
	}
	c.start(m)
	if c.canBeReady(m) {
		c.awaitReady(m)
	}
}
