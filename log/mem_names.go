package log

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Open implements Storage.
func (m *MemStorage) Open(name string) (File, error) {
	return m.open(OpOpen, name, func(t *memTree) (*memNode, error) {
		node, err := t.find(name)
		if err == nil && node.dir != nil {
			return nil, errMemIsDir
		}
		return node, err
	})
}

// Create implements Storage.
func (m *MemStorage) Create(name string) (File, error) {
	return m.open(OpCreate, name, func(t *memTree) (*memNode, error) {
		node, err := t.findOrMakeFile(name)
		if err != nil {
			return nil, err
		}
		return node, t.truncate(node, 0)
	})
}

// Lock implements Storage. Like Disk, it leaves an empty file named ".lock" in dir.
func (m *MemStorage) Lock(dir string) (io.Closer, error) {
	f, err := m.open(OpLock, dir, func(t *memTree) (*memNode, error) {
		node, err := t.findOrMakeFile(filepath.Join(dir, lockFileName))
		if err == nil && node.locked {
			return nil, ErrLocked
		}
		return node, err
	})
	return f, err
}

func (m *MemStorage) open(op Op, name string, find func(*memTree) (*memNode, error)) (File, error) {
	f := &memFile{storage: m, name: name, holdsLock: op == OpLock}
	err := m.do(op, name, func(t *memTree) (err error) {
		if f.node, err = find(t); err == nil {
			f.node.refs++
			f.node.locked = f.node.locked || f.holdsLock
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Mkdir implements Storage.
func (m *MemStorage) Mkdir(dir string) error {
	return m.do(OpMkdir, dir, func(t *memTree) error {
		if _, err := t.find(dir); err == nil {
			return fs.ErrExist
		}
		entry, err := t.locate(dir)
		if err == nil {
			t.change(memEdit{entry, newMemDirNode()})
		}
		return err
	})
}

// List implements Storage.
func (m *MemStorage) List(dir string) (names []string, err error) {
	err = m.do(OpList, dir, func(t *memTree) error {
		d, err := t.findDir(splitMemPath(dir))
		if err == nil {
			names = slices.Sorted(maps.Keys(d.live))
		}
		return err
	})
	return names, err
}

// Rename implements Storage.
func (m *MemStorage) Rename(from, to string) error {
	return m.do(OpRename, to, func(t *memTree) error {
		source, err := t.locate(from)
		if err != nil {
			return err
		}
		target, err := t.locate(to)
		if err != nil {
			return err
		}
		switch node, old := source.node(), target.node(); {
		case node == nil:
			return fs.ErrNotExist
		case old != nil && old.dir != nil:
			return fs.ErrExist
		case old != nil && node.dir != nil:
			return errMemNotDir
		case strings.HasPrefix(cleanMemPath(to), cleanMemPath(from)+"/"):
			return fs.ErrInvalid
		case node != old:
			t.move(source, target)
		}
		return nil
	})
}

// Remove implements Storage. As on a disk, a directory goes name by name, so a power loss may
// leave a part of it.
func (m *MemStorage) Remove(name string) error {
	return m.do(OpRemove, name, func(t *memTree) error {
		entry, err := t.locate(name)
		if err == nil && entry.node() != nil {
			t.remove(entry)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// SyncDir implements Storage.
func (m *MemStorage) SyncDir(dir string) error {
	calledAt, err := m.announce(OpSyncDir, dir)
	if err == nil {
		err = m.locked(func(t *memTree) error {
			d, err := t.findDir(splitMemPath(dir))
			if err == nil {
				t.syncDir(d, calledAt)
			}
			return err
		})
	}
	return memError(OpSyncDir.String(), dir, err)
}
