package raftstore

import (
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
)

const historyKeys = 3

// writeID names a transaction, and is the value of the keys that it puts. Zero is a missing key.
type writeID int

// registers is the state of a store with no copies and no concurrency.
type registers struct {
	keys    [historyKeys]writeID
	version int64 // the last that a transaction returned
	ended   bool
}

// access is one call with its result.
type access interface {
	step(registers) (after registers, possible bool)
}

type keyRead struct {
	key   int
	found writeID
}

func (r keyRead) step(s registers) (registers, bool) { return s, s.keys[r.key] == r.found }

type txnFate int

const (
	applied txnFate = iota
	conflicted
	unknown
)

type transaction struct {
	checks, writes []keyRead
	fate           txnFate
	version        int64 // if it was applied
}

// step lets a transaction of unknown fate take effect at any time after its call. One that never did
// can only be placed after the end, which spares the checker from trying it everywhere.
func (t transaction) step(s registers) (registers, bool) {
	passes := !slices.ContainsFunc(t.checks, func(c keyRead) bool { return s.keys[c.key] != c.found })
	switch {
	case t.fate == conflicted:
		return s, !passes
	case t.fate == unknown && s.ended:
		return s, true
	case t.fate == applied && t.version <= s.version:
		return s, false
	}
	for _, w := range t.writes {
		s.keys[w.key] = w.found
	}
	s.version = max(s.version, t.version)
	return s, passes
}

type endOfHistory struct{}

func (endOfHistory) step(s registers) (registers, bool) {
	s.ended = true
	return s, true
}

// history orders calls by a counter, since the bubble's clock gives many the same time.
type history struct {
	mu    sync.Mutex
	clock int64
	ops   []porcupine.Operation
}

func (h *history) now() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	return h.clock
}

// add records an access that has just returned.
func (h *history) add(began int64, a access) {
	op := porcupine.Operation{Input: a, Call: began, Return: h.now()}
	if t, ok := a.(transaction); ok && t.fate == unknown {
		op.Return = math.MaxInt64
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, op)
}

func (h *history) verdict() porcupine.CheckResult {
	h.add(h.now(), endOfHistory{})
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return registers{} },
		Step: func(state, input, _ any) (bool, any) {
			after, possible := input.(access).step(state.(registers))
			return possible, after
		},
	}, h.ops, time.Minute)
}

func TestTheModelOfTheStoreRejectsWhatIsNotLinearizable(t *testing.T) {
	swap := func(from, to writeID, fate txnFate, version int64) access {
		return transaction{checks: []keyRead{{0, from}}, writes: []keyRead{{0, to}, {1, to}}, fate: fate, version: version}
	}
	for name, c := range map[string]struct {
		then []access
		want porcupine.CheckResult
	}{
		"fresh read":               {[]access{swap(1, 2, applied, 6), keyRead{0, 2}}, porcupine.Ok},
		"stale read":               {[]access{swap(1, 2, applied, 6), keyRead{0, 1}}, porcupine.Illegal},
		"half a transaction":       {[]access{keyRead{0, 1}, keyRead{1, 0}}, porcupine.Illegal},
		"two winners":              {[]access{swap(0, 2, applied, 6)}, porcupine.Illegal},
		"needless conflict":        {[]access{swap(1, 2, conflicted, 0)}, porcupine.Illegal},
		"version used twice":       {[]access{swap(1, 2, applied, 5)}, porcupine.Illegal},
		"unknown, never applied":   {[]access{swap(1, 2, unknown, 0), swap(1, 3, applied, 6)}, porcupine.Ok},
		"unknown, applied late":    {[]access{swap(1, 2, unknown, 0), keyRead{0, 1}, keyRead{0, 2}}, porcupine.Ok},
		"unknown, seen and undone": {[]access{swap(1, 2, unknown, 0), keyRead{0, 2}, keyRead{0, 1}}, porcupine.Illegal},
		"unknown, past its check":  {[]access{swap(0, 2, unknown, 0), keyRead{0, 2}}, porcupine.Illegal},
	} {
		var h history
		for _, a := range append([]access{swap(0, 1, applied, 5)}, c.then...) {
			h.add(h.now(), a)
		}
		require.Equal(t, c.want, h.verdict(), name)
	}
}
