// Package keyspace is the state that a controller.Store holds: versioned keys, some of them tied
// to sessions.
//
// It is a deterministic state machine with no clock, lock or I/O. It does not know how long a
// session lives or how the state is replicated.
package keyspace

import (
	"fmt"
	"iter"
	"strings"

	"github.com/google/btree"

	"github.com/replog/replog/controller"
)

// SessionID names the session that an ephemeral key is tied to. IDs start at 1.
type SessionID uint64

// Item is a key as it is held.
type Item struct {
	Key     string
	Value   []byte
	Version int64
	Owner   SessionID // 0 unless the key is ephemeral
}

func (it Item) entry() controller.Entry {
	return controller.Entry{Key: it.Key, Value: it.Value, Version: it.Version}
}

const (
	treeDegree     = 32
	maxTrackedDirs = 1024
)

// Space is a set of keys. It is not safe for concurrent use.
type Space struct {
	items   *btree.BTreeG[Item]
	owned   map[SessionID]map[string]struct{}
	version int64

	// A directory's names last changed at version renamed[dir] or, if it is not listed, no later
	// than version forgotten.
	renamed   map[string]int64
	forgotten int64
}

// New returns a space without keys, whose last transaction had the given version.
func New(version int64) *Space {
	return &Space{
		items:     btree.NewG(treeDegree, func(a, b Item) bool { return a.Key < b.Key }),
		owned:     map[SessionID]map[string]struct{}{},
		version:   version,
		renamed:   map[string]int64{},
		forgotten: version,
	}
}

// Version returns the version of the last change.
func (s *Space) Version() int64 { return s.version }

// Get returns a key's entry, with version 0 if there is none.
func (s *Space) Get(key string) controller.Entry {
	it, _ := s.items.Get(Item{Key: key})
	it.Key = key
	return it.entry()
}

// List yields in order the entries under dir whose keys sort after the given one.
func (s *Space) List(dir, after string) iter.Seq[controller.Entry] {
	prefix := dir + "/"
	return func(yield func(controller.Entry) bool) {
		s.items.AscendGreaterOrEqual(Item{Key: max(prefix, after+"\x00")}, func(it Item) bool {
			return strings.HasPrefix(it.Key, prefix) && yield(it.entry())
		})
	}
}

// ChangedSince reports whether a key under dir may have been created or deleted after version.
func (s *Space) ChangedSince(dir string, version int64) bool {
	return max(s.renamed[dir], s.forgotten) > version
}

// Apply runs a transaction that CheckTxn has passed, and keeps the values in it. The only error is
// a conflict.
func (s *Space) Apply(session SessionID, ops []controller.Op) (version int64, err error) {
	writes := false
	for _, op := range ops {
		if op.Kind != controller.OpCheck {
			writes = true
		} else if found := s.Get(op.Key).Version; found != op.Version {
			return 0, fmt.Errorf("%w: key %q has version %d, not %d", controller.ErrConflict, op.Key, found, op.Version)
		}
	}
	if writes {
		s.version++
	}
	for _, op := range ops {
		switch op.Kind {
		case controller.OpPut:
			s.Put(Item{Key: op.Key, Value: op.Value, Version: s.version})
		case controller.OpPutEphemeral:
			s.remove(op.Key)
			s.Put(Item{Key: op.Key, Value: op.Value, Version: s.version, Owner: session})
		case controller.OpDelete:
			s.remove(op.Key)
		}
	}
	return s.version, nil
}

// Release deletes the keys that are tied to a session.
func (s *Space) Release(session SessionID) {
	if len(s.owned[session]) > 0 {
		s.version++
	}
	for key := range s.owned[session] {
		s.remove(key)
	}
}

// Put stores an item as it is. Outside a transaction it serves to load what Freeze yielded.
func (s *Space) Put(it Item) {
	if old, replaced := s.items.ReplaceOrInsert(it); replaced {
		s.disown(old)
	} else {
		s.noteRenamed(it.Key)
	}
	if it.Owner == 0 {
		return
	}
	if s.owned[it.Owner] == nil {
		s.owned[it.Owner] = map[string]struct{}{}
	}
	s.owned[it.Owner][it.Key] = struct{}{}
}

// Freeze returns the items as they are now, in constant time. Another goroutine may read them
// while the space goes on changing.
func (s *Space) Freeze() iter.Seq[Item] {
	frozen := s.items.Clone()
	return func(yield func(Item) bool) { frozen.Ascend(yield) }
}

func (s *Space) remove(key string) {
	if old, found := s.items.Delete(Item{Key: key}); found {
		s.disown(old)
		s.noteRenamed(key)
	}
}

func (s *Space) disown(it Item) {
	delete(s.owned[it.Owner], it.Key)
	if len(s.owned[it.Owner]) == 0 {
		delete(s.owned, it.Owner)
	}
}

func (s *Space) noteRenamed(key string) {
	if len(s.renamed) >= maxTrackedDirs {
		clear(s.renamed)
		s.forgotten = s.version
	}
	dir, _, _ := strings.Cut(key, "/")
	s.renamed[dir] = s.version
}
