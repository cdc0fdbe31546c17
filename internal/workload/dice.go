package workload

import (
	"math/rand/v2"
	"time"
)

// dice makes one goroutine's choices.
type dice struct{ *rand.Rand }

// stream keeps the workload's choices apart from others that are made from the same seed.
const stream = 0x776f726b

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

// split returns dice for another goroutine.
func (d dice) split() dice { return newDice(d.Uint64()) }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// between includes both ends.
func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

// around returns a positive duration with the given mean.
func (d dice) around(mean time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(2*mean)))
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
