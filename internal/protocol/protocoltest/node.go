package protocoltest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/replica"
)

// Call is a kind of call to a node.
type Call string

// The kinds of Call.
const (
	Metadata      Call = "metadata"
	FreshMetadata Call = "fresh metadata"
	ChangeTopic   Call = "change topic"
	Fetch         Call = "fetch"
	Offset        Call = "offset"
)

// Node is a protocol.Node that takes no appends.
type Node struct {
	// Groups answers the group calls. A test that makes any sets it first.
	protocol.Groups

	cluster *Cluster
	id      replica.NodeID
	addr    string
	stop    func()

	// Under the cluster's mu.
	frozen       *image
	unconfirmed  bool
	intercept    func(context.Context, Call) error
	calls        map[Call]int
	fetchedBytes int
}

// Host returns the node's host on the network.
func (n *Node) Host() string { return fmt.Sprint(n.cluster.id, n.id) }

// Addr returns where the node listens.
func (n *Node) Addr() string { return n.addr }

// Stop closes the node's listener and connections. The metadata does not change.
func (n *Node) Stop() {
	if n.stop != nil {
		n.stop()
	}
}

// Freeze keeps the node at the present metadata, without a controller. It may or may not notice.
func (n *Node) Freeze(noticed bool) {
	n.locked(func() { n.frozen, n.unconfirmed = new(n.cluster.image), noticed })
}

// Intercept has f called before each call, which it may delay or fail. A ChangeTopic takes effect
// first, so that a failure is a lost reply.
func (n *Node) Intercept(f func(context.Context, Call) error) { n.locked(func() { n.intercept = f }) }

// Calls returns how many calls of a kind the node has had.
func (n *Node) Calls(kind Call) (count int) {
	n.locked(func() { count = n.calls[kind] })
	return count
}

// FetchedBytes returns the size of all the batches that the node has served.
func (n *Node) FetchedBytes() (bytes int) {
	n.locked(func() { bytes = n.fetchedBytes })
	return bytes
}

func (n *Node) locked(f func()) {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	f()
}

func (n *Node) admit(ctx context.Context, kind Call) error {
	var intercept func(context.Context, Call) error
	n.locked(func() { n.calls[kind]++; intercept = n.intercept })
	if intercept == nil {
		return nil
	}
	return intercept(ctx, kind)
}

// view needs the cluster's mu.
func (n *Node) view() *image {
	if n.frozen != nil {
		return n.frozen
	}
	return &n.cluster.image
}

var errNoController = fmt.Errorf("%w: no controller", errcode.ErrUnavailable)

// Metadata implements protocol.Node.
func (n *Node) Metadata(ctx context.Context, req protocol.MetadataRequest) (protocol.Metadata, error) {
	kind := Metadata
	if req.Fresh {
		kind = FreshMetadata
	}
	if err := n.admit(ctx, kind); err != nil {
		return protocol.Metadata{}, err
	}
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	if req.Fresh && n.frozen != nil {
		return protocol.Metadata{}, errNoController
	}
	im := n.view()
	md := protocol.Metadata{
		ClusterID: n.cluster.id, Version: im.version, Confirmed: !n.unconfirmed,
		From: n.id, Controller: 1, ControllerEpoch: 1, Nodes: im.nodes,
	}
	if req.AllTopics {
		req.Topics = slices.Collect(maps.Keys(im.topics))
	}
	for _, name := range req.Topics {
		if t := im.topics[name]; t != nil && im.version > req.Have {
			md.Topics = append(md.Topics, t)
		}
	}
	return md, nil
}

// ChangeTopic implements protocol.Node. The node leads the partitions it adds.
func (n *Node) ChangeTopic(ctx context.Context, change controller.TopicChange) (err error) {
	n.cluster.update(func(im *image) {
		t := im.topics[change.Name]
		switch create := change.Kind == controller.CreateTopic; {
		case n.frozen != nil:
			err = errNoController
		case create && t == nil:
			t = &replica.Topic{ID: change.ID, Name: change.Name, Config: change.Config}
			im.topics[t.Name] = n.cluster.grown(*t, slices.Repeat([]replica.NodeID{n.id}, max(change.Config.Partitions, 1)))
		case create && t.ID != change.ID:
			err = replica.ErrTopicExists
		case t != nil && t.ID != change.ID:
			err = replica.ErrUnknownTopic
		case change.Kind == controller.DeleteTopic:
			delete(im.topics, change.Name)
		case change.Kind == controller.GrowTopic:
			im.topics[t.Name] = n.cluster.grown(*t, slices.Repeat([]replica.NodeID{n.id}, change.Config.Partitions-len(t.Partitions)))
		}
	})
	if err != nil {
		return err
	}
	return n.admit(ctx, ChangeTopic)
}

// Append implements protocol.Node by refusing: tests write through the Cluster.
func (n *Node) Append(context.Context, replica.AppendRequest) (protocol.Ack, error) {
	return nil, replica.ErrNotLeader
}

// leading needs the cluster's mu.
func (n *Node) leading(id replica.PartitionID, epoch int32) (*partition, error) {
	for _, t := range n.view().topics {
		if t.ID != id.Topic || int(id.Partition) >= len(t.Partitions) {
			continue
		}
		if state := t.Partitions[id.Partition]; state.Leader != n.id || state.LeaderEpoch != epoch {
			return nil, replica.ErrNotLeader
		}
		return n.cluster.logs[id], nil
	}
	return nil, replica.ErrUnknownTopic
}

// Fetch implements protocol.Node.
func (n *Node) Fetch(ctx context.Context, req replica.FetchRequest) ([]replica.FetchResult, error) {
	if err := n.admit(ctx, Fetch); err != nil {
		return nil, err
	}
	for timeout := time.After(req.MaxWait); ; {
		results, changed := n.read(req)
		if changed == nil {
			return results, nil
		}
		select {
		case <-changed:
		case <-timeout:
			return results, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// read also returns what to wait for if it found nothing to tell.
func (n *Node) read(req replica.FetchRequest) (results []replica.FetchResult, changed <-chan struct{}) {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	changed, left := n.cluster.changed, req.MaxBytes
	for _, want := range req.Partitions {
		p, err := n.leading(want.Partition, want.LeaderEpoch)
		result := replica.FetchResult{Err: err}
		if err == nil {
			result = p.read(want, min(left, want.MaxBytes), left == req.MaxBytes)
		}
		if result.Err != nil || result.Fork != nil || len(result.Batches) > 0 {
			changed = nil
		}
		left -= len(result.Batches)
		results = append(results, result)
	}
	n.fetchedBytes += req.MaxBytes - left
	return results, changed
}

// Offset implements protocol.Node.
func (n *Node) Offset(ctx context.Context, req replica.OffsetRequest) (replica.OffsetResult, error) {
	if err := n.admit(ctx, Offset); err != nil {
		return replica.OffsetResult{}, err
	}
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	p, err := n.leading(req.Partition, req.LeaderEpoch)
	if err != nil {
		return replica.OffsetResult{}, err
	}
	return p.offset(req), nil
}

// DeleteRecords implements protocol.Node, by refusing.
func (*Node) DeleteRecords(context.Context, replica.DeleteRequest) error {
	return errors.ErrUnsupported
}
