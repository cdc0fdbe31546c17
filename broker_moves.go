package replog

import (
	"context"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/replica"
)

// Operate has the controller move replicas or leaderships, as [controller.Agent.Operate] describes.
func (b *Broker) Operate(ctx context.Context, op controller.Operation) (controller.Outcome, error) {
	if b.closed.Load() {
		return controller.Outcome{}, b.node.closedError()
	}
	return b.node.agent.Operate(ctx, op)
}

// CopyProgress says how far a partition's move has come, as [replica.Manager.CopyProgress] describes.
func (b *Broker) CopyProgress(id replica.PartitionID) (copied, total int64) {
	return b.node.replicas.CopyProgress(id)
}

func (n native) ListMoves(ctx context.Context, req protocol.MovesRequest) (moves []protocol.Move, err error) {
	image, _ := n.Broker.Metadata()
	if !req.Led {
		if image, err = n.FreshMetadata(ctx); err != nil {
			return nil, err
		}
	}
	for t := range image.Topics() {
		for i := range t.Partitions {
			s := &t.Partitions[i]
			if s.Move == nil || req.Led && s.Leader != n.node.ID() {
				continue
			}
			move := protocol.Move{Partition: TopicPartition{Topic: t.Name, Partition: int32(i)}, Leader: s.Leader, Move: *s.Move}
			move.CopiedBytes, move.TotalBytes = n.CopyProgress(replica.PartitionID{Topic: t.ID, Partition: int32(i)})
			moves = append(moves, move)
		}
	}
	return moves, nil
}
