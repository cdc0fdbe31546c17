package protocol

import (
	"context"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/replica"
)

const (
	methodOperate   rpc.Method[controller.Operation, controller.Outcome] = 24
	methodListMoves rpc.Method[MovesRequest, movesReply]                 = 25
)

// Moves are the calls that move replicas and leaderships.
type Moves interface {
	// Operate passes an operation to the controller, and returns once the live nodes know of it.
	Operate(ctx context.Context, op controller.Operation) (controller.Outcome, error)
	// ListMoves returns moves that are under way, by topic and partition.
	ListMoves(ctx context.Context, req MovesRequest) ([]Move, error)
}

// MovesRequest asks for every move, which takes a controller.
type MovesRequest struct {
	// Led asks instead for the moves of the partitions that the node believes it leads.
	Led bool
}

// Move is one partition's move. Only its leader fills in the bytes.
type Move struct {
	Partition               replica.TopicPartition
	Leader                  replica.NodeID
	Move                    replica.Move
	CopiedBytes, TotalBytes int64
}

type movesReply struct{ Moves []Move }

// Operate implements Node.
func (r *Remote) Operate(ctx context.Context, op controller.Operation) (controller.Outcome, error) {
	outcome, _, err := rpc.Call(ctx, r.calls, methodOperate, &op)
	if err != nil {
		return controller.Outcome{}, writeFailure(err)
	}
	return *outcome, nil
}

// ListMoves implements Node.
func (r *Remote) ListMoves(ctx context.Context, req MovesRequest) ([]Move, error) {
	reply, _, err := rpc.Call(ctx, r.calls, methodListMoves, &req)
	if err != nil {
		return nil, readFailure(ctx, err)
	}
	return reply.Moves, nil
}

func (h handlers) serveMoves(s *rpc.Server) {
	rpc.Handle(s, methodOperate, func(ctx context.Context, op *controller.Operation, _ []byte) (*controller.Outcome, [][]byte, error) {
		outcome, err := h.node.Operate(ctx, *op)
		return &outcome, nil, err
	})
	rpc.Handle(s, methodListMoves, func(ctx context.Context, req *MovesRequest, _ []byte) (*movesReply, [][]byte, error) {
		moves, err := h.node.ListMoves(ctx, *req)
		return &movesReply{Moves: moves}, nil, err
	})
}
