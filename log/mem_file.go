package log

import (
	"io"
	"io/fs"
	"math"
)

// maxMemFileBytes keeps a stray offset from exhausting memory.
const maxMemFileBytes = math.MaxInt32

// memFile is an open file of a MemStorage, whose mutex guards it.
type memFile struct {
	storage   *MemStorage
	name      string
	node      *memNode
	holdsLock bool
	closed    bool
}

func (f *memFile) ReadAt(p []byte, off int64) (n int, err error) {
	err = f.storage.do(OpRead, f.name, func(*memTree) error {
		if err := f.check(off); err != nil {
			return err
		}
		n = f.node.content.read(p, off)
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *memFile) WriteAt(p []byte, off int64) (n int, err error) {
	err = f.storage.do(OpWrite, f.name, func(t *memTree) error {
		if err := f.check(off); err != nil {
			return err
		}
		if n = t.write(f.node, p, off); n < len(p) {
			return ErrStorageFull
		}
		return nil
	})
	return n, err
}

func (f *memFile) Truncate(size int64) error {
	return f.storage.do(OpTruncate, f.name, func(t *memTree) error {
		if err := f.check(size); err != nil {
			return err
		}
		return t.truncate(f.node, size)
	})
}

func (f *memFile) Sync() error {
	calledAt, failure := f.storage.announce(OpSync, f.name)
	return memError(OpSync.String(), f.name, f.storage.locked(func(*memTree) error {
		switch {
		case f.closed:
			return fs.ErrClosed
		case failure != nil:
			f.node.content.abandon(calledAt)
		default:
			f.node.content.sync(calledAt)
		}
		return failure
	}))
}

func (f *memFile) Size() (size int64, err error) {
	err = f.storage.locked(func(*memTree) error {
		if f.closed {
			return fs.ErrClosed
		}
		size = f.node.content.size
		return nil
	})
	return size, memError("size", f.name, err)
}

func (f *memFile) Close() error {
	return memError("close", f.name, f.storage.locked(func(t *memTree) error {
		if f.closed {
			return fs.ErrClosed
		}
		f.closed = true
		if f.holdsLock {
			f.node.locked = false
		}
		t.unref(f.node)
		return nil
	}))
}

func (f *memFile) check(position int64) error {
	switch {
	case f.closed:
		return fs.ErrClosed
	case position < 0:
		return fs.ErrInvalid
	}
	return nil
}

// write stores as much of p as there is room for, and returns how much that is.
func (t *memTree) write(file *memNode, p []byte, off int64) int {
	p = p[:max(0, min(int64(len(p)), t.sizeLimit(file)-off))]
	if len(p) > 0 {
		t.used += max(0, off+int64(len(p))-file.content.size)
		file.content.recordWrite(t.tick(), p, off)
	}
	return len(p)
}

func (t *memTree) truncate(file *memNode, size int64) error {
	if size > t.sizeLimit(file) {
		return ErrStorageFull
	}
	if size != file.content.size {
		t.used += size - file.content.size
		file.content.recordTruncate(t.tick(), size)
	}
	return nil
}

// sizeLimit returns how large file may become.
func (t *memTree) sizeLimit(file *memNode) int64 {
	if t.capacity <= 0 {
		return maxMemFileBytes
	}
	return min(maxMemFileBytes, file.content.size+max(0, t.capacity-t.used))
}
