package replica

import "context"

// maxReads bounds the clients' reads of one directory that run at once, and so the memory that
// answers take while they are being put together.
const maxReads = 8

// readTurn is one request's place among the reads of a directory. It keeps the place from one
// partition to the next.
type readTurn struct {
	dir *directory // nil while it has none
	// begun is set once the request has read, and may hold data.
	begun bool
}

// take waits only before the request's first read: one that held data while it waited would escape
// the bound. It reports false if ctx ends or, later, if the directory is busy.
func (t *readTurn) take(ctx context.Context, d *directory) bool {
	if t.dir == d {
		return true
	}
	t.end()
	select {
	case d.reads <- struct{}{}:
	default:
		if t.begun {
			return false
		}
		select {
		case d.reads <- struct{}{}:
		case <-ctx.Done():
			return false
		}
	}
	t.dir, t.begun = d, true
	return true
}

func (t *readTurn) end() {
	if t.dir != nil {
		<-t.dir.reads
		t.dir = nil
	}
}
