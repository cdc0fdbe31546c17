package replogtest

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/replog/replog"
	"github.com/replog/replog/controller/memstore"
	"github.com/replog/replog/ext/kafka"
	"github.com/replog/replog/log"
)

// stopTimeout is that of Node.Close.
const stopTimeout = 15 * time.Second

// machine is what outlasts a node's process.
type machine struct {
	id       replog.NodeID
	isolated bool
	delay    time.Duration

	storage     *log.MemStorage
	blank       bool // its disk has not been part of the cluster yet
	fault       DiskFault
	diskChanged chan struct{} // closed and replaced along with storage or fault

	latest  *process // may be starting, or gone
	process *process // nil until latest has started, and once it is stopped or killed
}

// process is one run of a node.
type process struct {
	node    *replog.Node
	cfg     replog.Config
	link    *memstore.Link // nil with Config.Quorum
	servers []*kafka.Server
	out     io.Writer
	silent  atomic.Bool
	alive   context.Context // ends once a crash has taken all that the process could act on
	kill    context.CancelFunc
}

// Write passes on the node's log until it is killed. What it says after that, no dead process would.
func (p *process) Write(line []byte) (int, error) {
	if p.silent.Load() {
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

// Restart starts a stopped node and, if the store and a controller can answer it, waits until it
// is ready.
func (c *Cluster) Restart(id replog.NodeID) {
	c.t.Helper()
	m := c.machine(id)
	c.mustStart(m)
	if c.canBeReady(m) {
		c.awaitReady(m)
		c.awaitEndpoints(m)
	}
}

func (c *Cluster) mustStart(m *machine) {
	c.t.Helper()
	if err := c.Start(m.id); err != nil {
		c.t.Fatalf("replogtest: %v", err)
	}
}

// Start is Restart for a node that faults may keep from starting or from becoming ready. It returns
// once the node has recovered its logs, or with the reason why it could not.
func (c *Cluster) Start(id replog.NodeID) error {
	c.t.Helper()
	m := c.machine(id)
	if c.isRunning(m) {
		return fmt.Errorf("node %d is running already", id)
	}
	p := c.newProcess(m)
	if c.cfg.Configure != nil {
		c.cfg.Configure(&p.cfg)
	}
	if p.cfg.TopicDefaults.ReplicationFactor == 0 { // Configure may have replaced the whole struct.
		p.cfg.TopicDefaults.ReplicationFactor = min(3, c.cfg.Nodes)
	}
	var err error
	if p.node, err = replog.Start(p.alive, p.cfg); err != nil {
		return fmt.Errorf("starting node %d: %w", id, err)
	}
	err = c.serveKafka(id, p)
	if !c.attach(m, p) {
		c.bury(p)
		return fmt.Errorf("node %d was killed as it started", id)
	}
	return err
}

func (c *Cluster) newProcess(m *machine) *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &process{out: c.t.Output()}
	p.alive, p.kill = context.WithCancel(context.Background())
	p.cfg = replog.Config{
		ID: m.id, Dirs: []string{"data"}, Addr: addr(m.id),
		Transport: c.network.Host(host(m.id)), Storage: m.storage,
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
		if m.isolated {
			p.link.Cut()
		}
	}
	m.latest, m.process = p, nil
	return p
}

// attach makes p the machine's running process, unless it has been killed.
func (c *Cluster) attach(m *machine, p *process) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.alive.Err() != nil {
		return false
	}
	m.process = p
	return true
}

// Stop is a controlled shutdown of a node. Like Kill and PowerOff, it accepts a node that has stopped.
func (c *Cluster) Stop(id replog.NodeID) {
	c.t.Helper()
	m := c.machine(id)
	p := c.processOf(m)
	if p == nil {
		return
	}
	ctx, cancel := context.WithTimeout(p.alive, stopTimeout)
	defer cancel()
	if err := p.node.Shutdown(ctx); err != nil && p.alive.Err() == nil {
		c.t.Logf("replogtest: stopping node %d: %v", id, err)
	}
	c.closeKafka(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.process == p {
		m.process = nil
	}
}

// Kill ends a node's process. What it wrote survives, and its peers find its port closed.
func (c *Cluster) Kill(id replog.NodeID) {
	c.t.Helper()
	c.crash([]*machine{c.machine(id)}, c.network.Kill, (*log.MemStorage).Kill)
}

// PowerOff ends a node's machine, and its peers hear nothing. Of what it had not synced, any part
// may be lost or torn, whatever the order in which it was written.
func (c *Cluster) PowerOff(id replog.NodeID) {
	c.t.Helper()
	c.Blackout(id)
}

// Blackout is PowerOff for several nodes at the same instant, or for all if none is named.
func (c *Cluster) Blackout(ids ...replog.NodeID) {
	c.t.Helper()
	var machines []*machine
	for _, id := range ids {
		machines = append(machines, c.machine(id))
	}
	if len(ids) == 0 {
		machines = c.machines
	}
	c.crash(machines, c.network.PowerOff, func(s *log.MemStorage) *log.MemStorage { return s.PowerOff(c.random.Uint64()) })
}

// crash takes away the nodes' network, store and disk first, so that nothing they do on their way
// out has any effect. It calls afterwards with mu held.
func (c *Cluster) crash(machines []*machine, unplug func(host string), afterwards func(*log.MemStorage) *log.MemStorage) {
	var running []*process
	c.mu.Lock()
	for _, m := range machines {
		if p := m.latest; p != nil {
			p.silent.Store(true)
			if p.link != nil {
				p.link.Cut()
			}
		}
	}
	for _, m := range machines {
		unplug(host(m.id))
	}
	for _, m := range machines {
		c.mount(m, afterwards(m.storage))
	}
	for _, m := range machines {
		if m.latest != nil {
			m.latest.kill()
		}
		if m.process != nil {
			running, m.process = append(running, m.process), nil
		}
	}
	c.mu.Unlock()
	for _, p := range running {
		c.bury(p)
	}
}

// bury ends the goroutines of a process that has been killed.
func (c *Cluster) bury(p *process) {
	c.closeKafka(p)
	_ = p.node.Shutdown(p.alive) // fails, since its disk is gone
}
