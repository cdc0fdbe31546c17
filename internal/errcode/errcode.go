// Package errcode defines sentinel errors that keep their identity across the network.
//
// A sentinel carries its own code, so neither side needs a registry, and a code from a newer peer
// passes through an older one unharmed.
package errcode

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

type sentinel struct {
	code, text string
	retriable  bool
}

func (s *sentinel) Error() string { return s.text }

// New returns a sentinel for a failure that trying again will not mend. The code is part of the
// wire protocol and never changes.
func New(code, text string) error { return &sentinel{code: code, text: text} }

// NewRetriable returns a sentinel for a failure that may pass by itself.
func NewRetriable(code, text string) error {
	return &sentinel{code: code, text: text, retriable: true}
}

// Sentinels that every layer needs. Public packages export them under the same names.
var (
	ErrClosed         = New("closed", "closed")
	ErrInvalidConfig  = New("invalid_config", "invalid configuration")
	ErrOutcomeUnknown = New("outcome_unknown", "outcome unknown")
	ErrWrongCluster   = New("wrong_cluster", "wrong cluster")
	ErrDuplicateNode  = New("duplicate_node_id", "duplicate node ID")
	ErrNotAuthorized  = New("not_authorized", "not authorized")
	ErrUnavailable    = NewRetriable("unavailable", "node unavailable")
)

// Invalid returns an ErrInvalidConfig that says what is wrong.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalidConfig, fmt.Sprintf(format, args...))
}

// Wire is an error as it travels: its text and the sentinels it matched.
type Wire struct {
	Text      string
	Codes     []string
	Retriable bool
}

func (w *Wire) Error() string { return w.Text }

// Is reports whether the original error matched target.
func (w *Wire) Is(target error) bool {
	s, ok := target.(*sentinel)
	return ok && slices.Contains(w.Codes, s.code)
}

// Err returns w as an error, and nil for a nil w.
func (w *Wire) Err() error {
	if w == nil {
		return nil
	}
	return w
}

// ToWire flattens err for sending. It returns nil for nil. The end of a context on this side is
// nothing the other side asked for, so it travels as ErrUnavailable.
func ToWire(err error) *Wire {
	if err == nil {
		return nil
	}
	w := &Wire{Text: err.Error()}
	w.collect(err)
	if len(w.Codes) == 0 && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
		w.collect(ErrUnavailable)
	}
	return w
}

func (w *Wire) collect(err error) {
	switch e := err.(type) { //nolint:errorlint // This is the walk that errors.As would hide.
	case *sentinel:
		w.Codes = append(w.Codes, e.code)
		w.Retriable = w.Retriable || e.retriable
	case *Wire:
		w.Codes = append(w.Codes, e.Codes...)
		w.Retriable = w.Retriable || e.Retriable
	case interface{ Unwrap() error }:
		w.collect(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			w.collect(inner)
		}
	}
}

// Transient reports whether err has a cause that may pass by itself. An idempotent call may be
// repeated on such an error even when its outcome is unknown.
func Transient(err error) bool {
	var w Wire
	w.collect(err)
	return w.Retriable
}

// Retriable reports whether the failed call had no effect and may succeed if repeated.
func Retriable(err error) bool {
	return Transient(err) && !errors.Is(err, ErrOutcomeUnknown)
}
