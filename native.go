package replog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/replica"
)

// native translates the native client protocol onto a Broker.
type native struct{ *Broker }

func (n native) Append(ctx context.Context, req replica.AppendRequest) (protocol.Ack, error) {
	pending, err := n.Broker.Append(ctx, req)
	if err != nil {
		return nil, err
	}
	return pending, nil
}

func (n native) Metadata(ctx context.Context, req protocol.MetadataRequest) (protocol.Metadata, error) {
	image, _ := n.Broker.Metadata()
	if image.Version == 0 {
		return protocol.Metadata{}, n.notReady()
	}
	if req.Fresh {
		err := n.autoCreate(ctx, req)
		if err == nil {
			image, err = n.FreshMetadata(ctx)
		}
		if err != nil {
			return protocol.Metadata{}, err
		}
	}
	reply := protocol.Metadata{
		ClusterID: image.ClusterID, Version: image.Version, Confirmed: n.Confirmed(), From: n.node.ID(),
		Controller: image.Controller, ControllerEpoch: image.ControllerEpoch, Nodes: image.Nodes(),
	}
	switch {
	case image.Version <= req.Have:
	case req.AllTopics:
		reply.Topics = slices.Collect(image.Topics())
	default:
		// Sorted and without repeats, so that a small request cannot ask for a huge answer.
		for _, name := range slices.Compact(slices.Sorted(slices.Values(req.Topics))) {
			if topic := image.Topic(name); topic != nil {
				reply.Topics = append(reply.Topics, topic)
			}
		}
	}
	return reply, nil
}

// notReady says what the node is waiting for.
func (n native) notReady() error {
	obstacle := "it is starting"
	if err := n.node.Ready(expired()); err != nil {
		obstacle = strings.Replace(err.Error(), context.Canceled.Error()+": ", "", 1) // no context of the caller's
	}
	return fmt.Errorf("%w: node %d is not ready: %s", ErrUnavailable, n.node.ID(), obstacle)
}

func (n native) autoCreate(ctx context.Context, req protocol.MetadataRequest) error {
	for i := 0; req.Create && i < len(req.Topics); i++ {
		if err := n.AutoCreateTopic(ctx, req.Topics[i]); err != nil {
			return err
		}
	}
	return nil
}
