package log

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// memPageBytes is the unit in which unsynced writes reach the disk.
const memPageBytes = 4 << 10

// memFate decides, one after another, which of a series of unsynced steps reached the disk.
type memFate struct {
	random *rand.Rand
	first  int     // This many survive,
	share  float64 // and then this share of the rest.
}

// newMemFate draws from few kinds of outcome, because tossing a coin for each step would all but
// never give the ones that real crashes favour: nothing, everything, a prefix, one hole.
func newMemFate(random *rand.Rand, steps int) *memFate {
	fate := &memFate{random: random}
	switch random.IntN(6) {
	case 0: // Nothing survives.
	case 1:
		fate.first = steps
	case 2:
		fate.first = random.IntN(steps + 1)
	case 3:
		fate.share = 1 - 1/float64(steps+1)
	default:
		fate.share = random.Float64()
	}
	return fate
}

func (f *memFate) survives() bool {
	f.first--
	return f.first >= 0 || f.random.Float64() < f.share
}

// powerOff leaves in t what a disk might hold after losing power, all of it durable.
func (t *memTree) powerOff(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	fate := newMemFate(random, len(t.unsynced))
	for _, at := range slices.Sorted(maps.Keys(t.unsynced)) {
		if fate.survives() {
			t.commit(t.unsynced[at])
		}
	}
	clear(t.unsynced)
	t.lastDirMove = nil
	t.root.powerOff(random)
}

func (n *memNode) powerOff(random *rand.Rand) {
	d := n.dir
	if d == nil {
		n.content.powerOff(random)
		return
	}
	d.live, d.unsynced = maps.Clone(d.durable), nil
	clear(d.latest)
	for _, name := range slices.Sorted(maps.Keys(d.live)) {
		d.live[name].powerOff(random)
	}
}

// memPiece is a truncation to off, or the part of a write that falls in one page.
type memPiece struct {
	off        int64
	data       []byte
	truncation bool
	durable    bool
}

// powerOff undoes the whole history, and then redoes the pieces of it that survive.
func (c *memContent) powerOff(random *rand.Rand) {
	if len(c.history) == 0 {
		return
	}
	pieces := c.rewind()
	fate := newMemFate(random, len(pieces))
	// A file system may record a file's new size before its bytes, which then read as zeros.
	sizeLeads := random.IntN(3) == 0
	mayTear := random.IntN(2) == 0
	for _, piece := range pieces {
		survives := piece.durable || fate.survives()
		switch {
		case piece.truncation && survives:
			c.resize(piece.off)
		case piece.truncation:
		case survives:
			c.write(piece.data, piece.off)
		default:
			if mayTear {
				c.write(piece.data[:random.IntN(len(piece.data))], piece.off)
				mayTear = false
			}
			if sizeLeads {
				c.resize(max(c.size, piece.off+int64(len(piece.data))))
			}
		}
	}
}

// rewind undoes and empties the history, and returns it in pieces, oldest first.
func (c *memContent) rewind() []memPiece {
	var pieces []memPiece
	for _, step := range slices.Backward(c.history) {
		if step.truncation {
			pieces = append(pieces, memPiece{off: step.off, truncation: true, durable: c.isDurable(step)})
		}
		for end := step.off + step.length; end > step.off; {
			start := max(step.off, (end-1)/memPageBytes*memPageBytes)
			pieces = append(pieces, memPiece{off: start, data: c.copyOf(start, end-start), durable: c.isDurable(step)})
			end = start
		}
		c.write(step.old, step.off)
		c.resize(step.oldSize)
	}
	c.history = nil
	slices.Reverse(pieces)
	return pieces
}
