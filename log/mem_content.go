package log

// memChunkBytes bounds what growing a file ever has to copy.
const memChunkBytes = 64 << 10

// memContent is a file's bytes as a reader sees them, and the history that leads back from there
// to the bytes on disk. No second copy is kept: an append costs its own length, and a sync only
// forgets history.
type memContent struct {
	chunks   [][]byte // Whatever a chunk lacks, up to size, reads as zeros. None reaches past size.
	size     int64
	history  []memStep // Oldest first.
	syncedAt uint64
}

// memStep is a write of length bytes at off, or a truncation to off.
type memStep struct {
	at          uint64
	truncation  bool
	abandoned   bool // A sync failed over this write, so no other can vouch for it.
	off, length int64
	oldSize     int64
	old         []byte // What the step destroyed, from off on.
}

func (c *memContent) recordWrite(at uint64, p []byte, off int64) {
	length := int64(len(p))
	c.history = append(c.history, memStep{at: at, off: off, length: length, oldSize: c.size, old: c.copyOf(off, length)})
	c.write(p, off)
}

func (c *memContent) recordTruncate(at uint64, size int64) {
	c.history = append(c.history, memStep{at: at, truncation: true, off: size, oldSize: c.size, old: c.copyOf(size, c.size)})
	c.resize(size)
}

// sync makes the steps up to calledAt durable. Those behind an abandoned one stay in the history,
// since the way back to it leads through them.
func (c *memContent) sync(calledAt uint64) {
	c.syncedAt = max(c.syncedAt, calledAt)
	for len(c.history) > 0 && c.isDurable(c.history[0]) {
		c.history[0].old = nil
		c.history = c.history[1:]
	}
}

// abandon is a failed sync.
func (c *memContent) abandon(calledAt uint64) {
	for i := len(c.history) - 1; i >= 0 && c.history[i].at > c.syncedAt; i-- {
		if step := &c.history[i]; step.at <= calledAt && !step.truncation {
			step.abandoned = true
		}
	}
}

func (c *memContent) isDurable(step memStep) bool { return step.at <= c.syncedAt && !step.abandoned }

// copyOf returns the bytes from off on, up to length of them.
func (c *memContent) copyOf(off, length int64) []byte {
	if off >= c.size {
		return nil
	}
	p := make([]byte, min(length, c.size-off))
	c.read(p, off)
	return p
}

func (c *memContent) read(p []byte, off int64) int {
	p = p[:max(0, min(int64(len(p)), c.size-off))]
	for rest := p; len(rest) > 0; {
		chunk, start := c.chunks[off/memChunkBytes], int(off%memChunkBytes)
		n := min(len(rest), memChunkBytes-start)
		stored := copy(rest[:n], chunk[min(start, len(chunk)):])
		clear(rest[stored:n])
		rest, off = rest[n:], off+int64(n)
	}
	return len(p)
}

func (c *memContent) write(p []byte, off int64) {
	if end := off + int64(len(p)); len(p) > 0 && end > c.size {
		c.resize(end)
	}
	for len(p) > 0 {
		index, start := off/memChunkBytes, int(off%memChunkBytes)
		n := min(len(p), memChunkBytes-start)
		chunk := c.chunks[index]
		if chunk == nil && index > 0 {
			chunk = make([]byte, 0, memChunkBytes) // Only a file's first chunk is likely to stay small.
		}
		if gap := start - len(chunk); gap > 0 {
			chunk = append(chunk, make([]byte, gap)...)
		}
		overwritten := copy(chunk[start:], p[:n])
		c.chunks[index] = append(chunk, p[overwritten:n]...)
		p, off = p[n:], off+int64(n)
	}
}

func (c *memContent) resize(size int64) {
	count := int((size + memChunkBytes - 1) / memChunkBytes)
	for len(c.chunks) < count {
		c.chunks = append(c.chunks, nil)
	}
	clear(c.chunks[count:])
	c.chunks, c.size = c.chunks[:count], size
	if tail := int(size % memChunkBytes); tail > 0 && tail < len(c.chunks[count-1]) {
		c.chunks[count-1] = c.chunks[count-1][:tail]
	}
}
