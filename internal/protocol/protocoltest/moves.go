package protocoltest

import (
	"context"
	"errors"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/protocol"
)

// Operate implements protocol.Node, by refusing.
func (*Node) Operate(context.Context, controller.Operation) (controller.Outcome, error) {
	return controller.Outcome{}, errors.ErrUnsupported
}

// ListMoves implements protocol.Node, by refusing.
func (*Node) ListMoves(context.Context, protocol.MovesRequest) ([]protocol.Move, error) {
	return nil, errors.ErrUnsupported
}
