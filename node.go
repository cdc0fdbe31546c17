package replog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/controller/raftstore"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/portmux"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/internal/route"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/replica"
)

const (
	closeTimeout = 15 * time.Second
	quorumDir    = "quorum"
)

// Node is one member of a cluster. It is safe for concurrent use.
type Node struct {
	cfg      Config
	replicas *replica.Manager
	mux      *portmux.Mux
	quorum   *raftstore.Store // nil with Config.Store
	agent    *controller.Agent
	groups   *coordinator.Coordinator
	broker   *Broker
	server   *rpc.Server
	trusted  *rpc.Server // for the other nodes' own clients
	client   *Client

	background sync.WaitGroup       // what runs for as long as the agent does
	stop       chan context.Context // takes the context of the first Shutdown
	done       chan struct{}
	err        error // why it stopped by itself
	closeErr   error
}

// Start recovers the logs, listens, and returns without waiting for other nodes, so one goroutine
// can start a whole cluster. ctx bounds the start alone. Client calls wait for readiness themselves.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	n := &Node{cfg: cfg.withDefaults(), stop: make(chan context.Context), done: make(chan struct{})}
	if err := n.cfg.validate(); err != nil {
		return nil, err
	}
	if err := n.start(ctx); err != nil {
		_ = n.release(expired())
		return nil, err
	}
	go n.supervise()
	return n, nil
}

func (n *Node) start(ctx context.Context) error {
	if err := n.openReplicas(ctx); err != nil {
		return err
	}
	if err := n.listen(); err != nil {
		return err
	}
	if err := n.openStore(ctx); err != nil {
		return err
	}
	return n.serve()
}

func (n *Node) openReplicas(ctx context.Context) (err error) {
	cfg := &n.cfg
	n.replicas, err = replica.Open(ctx, replica.Config{
		ID: cfg.ID, DefaultID: cfg.defaultID(), Dirs: cfg.Dirs, Storage: cfg.Storage,
		Transport: portmux.Dialer(cfg.Transport, portmux.Replication), LagTime: cfg.ReplicaLagTime, Logger: cfg.Logger,
	})
	if err == nil {
		cfg.ID = n.replicas.Identity().Node
		cfg.Logger = cfg.Logger.With("node", cfg.ID)
	}
	return err
}

func (n *Node) listen() (err error) {
	cfg := &n.cfg
	var listener net.Listener
	if cfg.Addr = cmp.Or(cfg.Addr, cfg.Voters[cfg.ID]); cfg.Addr != "" {
		if listener, err = cfg.Transport.Listen(cfg.Addr); err != nil {
			return fmt.Errorf("node %d: %w", cfg.ID, err)
		}
		cfg.AdvertiseAddr = cmp.Or(cfg.AdvertiseAddr, cfg.Voters[cfg.ID], listener.Addr().String())
		if host, _, err := net.SplitHostPort(cfg.AdvertiseAddr); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
			cfg.Logger.Warn("other machines cannot reach the address that the node advertises: set AdvertiseAddr", "addr", cfg.AdvertiseAddr)
		}
	} else if _, voter := cfg.Voters[cfg.ID]; cfg.AdvertiseAddr != "" || len(cfg.Voters) > 0 && !voter {
		return fmt.Errorf("%w: node %d needs an Addr for others to reach it", ErrInvalidConfig, cfg.ID)
	}
	n.mux = portmux.New(cfg.Transport, listener, cfg.Logger)
	return nil
}

func (n *Node) openStore(ctx context.Context) (err error) {
	cfg := &n.cfg
	if cfg.Store != nil {
		return nil
	}
	if len(cfg.Voters) == 0 {
		cfg.Voters = map[NodeID]string{cfg.ID: cfg.AdvertiseAddr}
	}
	dir := filepath.Join(cfg.Dirs[0], quorumDir)
	if err := n.replicas.Stats().Dirs[0].Err; err != nil {
		if _, voter := cfg.Voters[cfg.ID]; voter {
			return fmt.Errorf("voter %d cannot start without its first directory, which holds the quorum: %w", cfg.ID, err)
		}
		dir = "" // It can still use the quorum remotely.
	}
	n.quorum, err = raftstore.Open(ctx, raftstore.Config{
		ID: cfg.ID, Voters: cfg.Voters, Addr: cfg.Addr, AdvertiseAddr: cfg.AdvertiseAddr, Transport: n.mux.Transport(portmux.Quorum),
		Storage: cfg.Storage, Dir: dir, Logger: cfg.Logger,
	})
	cfg.Store = n.quorum
	return err
}

func (n *Node) serve() (err error) {
	cfg := &n.cfg
	listeners := map[portmux.Service]net.Listener{}
	for _, service := range []portmux.Service{portmux.Replication, portmux.Control, portmux.Client, portmux.NodeClient} {
		if listeners[service], err = n.mux.Transport(service).Listen(cfg.Addr); err != nil {
			return err
		}
	}
	n.replicas.Serve(listeners[portmux.Replication])
	n.agent, err = controller.Start(controller.Config{
		Store: cfg.Store, Replicas: n.replicas, Listener: listeners[portmux.Control], Transport: n.mux.Transport(portmux.Control),
		Addr: cfg.AdvertiseAddr, Rack: cfg.Rack, Endpoints: cfg.Endpoints, ExpectedNodes: n.expectedNodes,
		SessionTimeout: cfg.SessionTimeout, ManualPreferredLeaders: cfg.ManualPreferredLeaders, Logger: cfg.Logger,
	})
	if err == nil {
		err = n.startCoordinator()
	}
	if err != nil {
		return err
	}
	n.broker = &Broker{node: n}
	options := rpc.Options{Cluster: func() string { return n.replicas.Identity().Cluster }, Logger: cfg.Logger}
	if len(cfg.Dirs) > 1 { // An append that hangs in one must not keep a client from the others.
		options.OrderedTimeout = n.replicas.LagTime()
	}
	n.server = protocol.Serve(listeners[portmux.Client], native{n.broker}.forRemoteClients(), options)
	n.trusted = protocol.Serve(listeners[portmux.NodeClient], native{n.broker}, options)
	n.client = newClient(route.Config{
		Transport: n.mux.Transport(portmux.NodeClient), Local: native{n.broker}, LocalID: cfg.ID, Logger: cfg.Logger,
	})
	return nil
}

// supervise stops the node when it is asked to, or when a part of it cannot go on.
func (n *Node) supervise() {
	defer close(n.done)
	var quorumDone <-chan struct{}
	if n.quorum != nil {
		quorumDone = n.quorum.Done()
	}
	ctx := expired()
	select {
	case ctx = <-n.stop:
	case <-n.agent.Done():
		n.err = n.agent.Err()
	case <-n.replicas.Failed():
		n.err = n.replicas.Err()
	case <-quorumDone:
		n.err = n.quorum.Err()
	}
	if n.err != nil {
		n.cfg.Logger.Error("node is stopping", "error", n.err)
	}
	n.closeErr = n.release(ctx)
}

// release stops the parts that were started. Once ctx has ended it waits for no other node.
func (n *Node) release(ctx context.Context) error {
	var errs []error
	if n.client != nil {
		abort := context.AfterFunc(ctx, n.client.router.Close)
		errs = append(errs, n.client.close())
		abort()
	}
	if n.agent != nil {
		n.agent.Shutdown(ctx)
		n.background.Wait()
	}
	if n.server != nil {
		errs = append(errs, n.server.Close(), n.trusted.Close())
		n.broker.closed.Store(true)
	}
	if n.quorum != nil {
		errs = append(errs, n.quorum.Shutdown(ctx))
	}
	if n.mux != nil {
		errs = append(errs, n.mux.Close())
	}
	if n.replicas != nil { // last, since it holds the directories' locks
		errs = append(errs, n.replicas.Close())
	}
	return errors.Join(errs...)
}

func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// Ready returns nil once the node is registered, and voting if it is a voter. If ctx ends first,
// the error says what the node is waiting for; if the node stops, why.
func (n *Node) Ready(ctx context.Context) error {
	var err error
	if n.quorum != nil {
		err = n.quorum.Ready(ctx)
	}
	if err == nil {
		err = n.agent.Ready(ctx)
	}
	if err != nil && ctx.Err() == nil { // Only a node that is stopping gives up early.
		select {
		case <-n.done:
		case <-ctx.Done():
		}
	}
	select {
	case <-n.done:
		return cmp.Or(n.err, n.closedError())
	default:
		return err
	}
}

func (n *Node) closedError() error { return fmt.Errorf("node %d is %w", n.cfg.ID, ErrClosed) }

// ID returns the node's ID.
func (n *Node) ID() NodeID { return n.cfg.ID }

// Addr returns the address that others reach the node at, or "" if it has no listener.
func (n *Node) Addr() string { return n.cfg.AdvertiseAddr }

// Client returns the node's own client, which reaches the partitions that the node leads without
// the network. It closes with the node.
func (n *Node) Client() *Client { return n.client }

// Broker returns the node's surface for serving other protocols.
func (n *Node) Broker() *Broker { return n.broker }

// Done is closed when the node has stopped, by Shutdown or by itself.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err says why the node stopped by itself, and is otherwise nil.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

// Shutdown closes the node's client, hands its leaderships to other nodes, syncs its logs and
// stops. When ctx ends it stops waiting for other nodes, which costs the cluster a pause but no
// acknowledged record. It always waits for the disk. Later calls wait for the first, and return
// the same result.
func (n *Node) Shutdown(ctx context.Context) error {
	select {
	case n.stop <- ctx:
	case <-n.done:
	}
	<-n.done
	return n.closeErr
}

// Close is Shutdown with a wait of at most 15 s for other nodes. It is safe to repeat.
func (n *Node) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return n.Shutdown(ctx)
}
