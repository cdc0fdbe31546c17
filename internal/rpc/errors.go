package rpc

import (
	"fmt"

	"github.com/replog/replog/internal/errcode"
)

var (
	// ErrTooLarge means that a message is over a limit of the side that would receive it.
	ErrTooLarge = errcode.New("frame_too_large", "frame too large")
	// ErrUnknownMethod means that the peer has no handler for a method.
	ErrUnknownMethod = errcode.New("unknown_method", "unknown method")
	// ErrIncompatible means that the peer speaks no version of the protocol that this side does.
	ErrIncompatible = errcode.New("incompatible_protocol", "incompatible protocol")
)

func unavailable(peer string, cause error) error {
	return fmt.Errorf("%s: %w: %w", peer, errcode.ErrUnavailable, cause)
}

func outcomeUnknown(cause error) error {
	return fmt.Errorf("%w: %w", errcode.ErrOutcomeUnknown, cause)
}
