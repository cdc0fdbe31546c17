package route

import (
	"context"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/protocol"
)

// Operate has any node pass an operation to the controller. It fails as ChangeTopic does.
func (r *Router) Operate(ctx context.Context, op controller.Operation) (controller.Outcome, error) {
	return askToChange(ctx, r, func(ctx context.Context, node protocol.Node) (controller.Outcome, error) {
		return node.Operate(ctx, op)
	})
}

// ListMoves waits for any node's list of all moves.
func (r *Router) ListMoves(ctx context.Context) ([]protocol.Move, error) {
	return ask(ctx, r, firstLoadPatience, func(ctx context.Context, addr string) ([]protocol.Move, error) {
		node, err := r.nodeAt(addr)
		if err != nil {
			return nil, err
		}
		return node.ListMoves(ctx, protocol.MovesRequest{})
	})
}
