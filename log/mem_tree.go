package log

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

var (
	errMemIsDir  = errors.New("is a directory")
	errMemNotDir = errors.New("not a directory")
)

// memTree is the disk behind a MemStorage, whose mutex guards it.
type memTree struct {
	root           *memNode
	clock          uint64                // Counts changes, so that a sync knows which came before it.
	unsynced       map[uint64]*memChange // By their time.
	lastDirMove    *memChange
	used, capacity int64
}

// memNode is an inode: a directory if dir is set, and otherwise a file.
type memNode struct {
	dir     *memDir
	content memContent
	refs    int // The file's name and its open handles. It takes up room while there is any.
	locked  bool
}

type memDir struct {
	live, durable map[string]*memNode
	unsynced      []*memChange          // Oldest first. A sync elsewhere may have committed some.
	latest        map[string]*memChange // The last unsynced change to each name.
}

// memEntry is a name in a directory, in use or not.
type memEntry struct {
	dir  *memDir
	name string
}

// memEdit points an entry at a node, or at nothing.
type memEdit struct {
	memEntry
	to *memNode
}

// memChange is a set of edits that reaches the disk whole, and not before the changes it follows.
type memChange struct {
	at      uint64
	edits   []memEdit // Nil once committed.
	follows []*memChange
}

func newMemTree() *memTree {
	return &memTree{root: newMemDirNode(), unsynced: map[uint64]*memChange{}}
}

func newMemDirNode() *memNode {
	return &memNode{dir: &memDir{
		live: map[string]*memNode{}, durable: map[string]*memNode{}, latest: map[string]*memChange{},
	}}
}

func (e memEntry) node() *memNode { return e.dir.live[e.name] }

func cleanMemPath(name string) string {
	return path.Clean("/" + filepath.ToSlash(name[len(filepath.VolumeName(name)):]))
}

// splitMemPath returns the names that lead from the root to name. The empty path leads nowhere.
func splitMemPath(name string) []string {
	if name == "" {
		return []string{"", ""}
	}
	if name = cleanMemPath(name); name == "/" {
		return nil
	}
	return strings.Split(name[1:], "/")
}

func (t *memTree) walk(names []string) (*memNode, error) {
	node := t.root
	for _, name := range names {
		if node.dir == nil {
			return nil, errMemNotDir
		}
		if node = node.dir.live[name]; node == nil {
			return nil, fs.ErrNotExist
		}
	}
	return node, nil
}

func (t *memTree) find(name string) (*memNode, error) { return t.walk(splitMemPath(name)) }

func (t *memTree) findDir(names []string) (*memDir, error) {
	node, err := t.walk(names)
	if err != nil {
		return nil, err
	}
	if node.dir == nil {
		return nil, errMemNotDir
	}
	return node.dir, nil
}

// locate returns the entry for name, whose directory must exist. The root has none.
func (t *memTree) locate(name string) (memEntry, error) {
	names := splitMemPath(name)
	if len(names) == 0 {
		return memEntry{}, fs.ErrInvalid
	}
	dir, err := t.findDir(names[:len(names)-1])
	return memEntry{dir, names[len(names)-1]}, err
}

func (t *memTree) findOrMakeFile(name string) (*memNode, error) {
	entry, err := t.locate(name)
	if err != nil {
		return nil, err
	}
	if entry.node() == nil {
		t.change(memEdit{entry, &memNode{refs: 1}})
	}
	if entry.node().dir != nil {
		return nil, errMemIsDir
	}
	return entry.node(), nil
}

func (t *memTree) move(source, target memEntry) {
	node := source.node()
	if replaced := target.node(); replaced != nil {
		t.unref(replaced)
	}
	c := t.change(memEdit{source, nil}, memEdit{target, node})
	if node.dir != nil && source.dir != target.dir {
		// Out of order, such moves could leave two directories inside each other.
		if t.lastDirMove != nil {
			c.follows = append(c.follows, t.lastDirMove)
		}
		t.lastDirMove = c
	}
}

func (t *memTree) remove(entry memEntry) {
	node := entry.node()
	if node.dir == nil {
		t.unref(node)
		t.change(memEdit{entry, nil})
		return
	}
	for _, name := range slices.Sorted(maps.Keys(node.dir.live)) {
		t.remove(memEntry{node.dir, name})
	}
	// Only an empty directory can go, so a file that was moved out does not go with it.
	c := t.change(memEdit{entry, nil})
	c.follows = append(c.follows, node.dir.unsynced...)
}

func (t *memTree) unref(file *memNode) {
	if file.refs--; file.refs == 0 {
		t.used -= file.content.size
	}
}

// change makes edits visible, but not yet durable.
func (t *memTree) change(edits ...memEdit) *memChange {
	c := &memChange{at: t.tick(), edits: edits}
	t.unsynced[c.at] = c
	for _, e := range edits {
		e.apply(e.dir.live)
		if earlier := e.dir.latest[e.name]; earlier != nil {
			c.follows = append(c.follows, earlier)
		}
		e.dir.latest[e.name] = c
		e.dir.unsynced = append(e.dir.unsynced, c)
	}
	return c
}

func (t *memTree) syncDir(d *memDir, calledAt uint64) {
	for len(d.unsynced) > 0 && d.unsynced[0].at <= calledAt {
		t.commit(d.unsynced[0])
		d.unsynced = d.unsynced[1:]
	}
}

// commit makes c durable, along with all that it follows.
func (t *memTree) commit(c *memChange) {
	for _, earlier := range c.follows {
		t.commit(earlier)
	}
	for _, e := range c.edits {
		e.apply(e.dir.durable)
		if e.dir.latest[e.name] == c {
			delete(e.dir.latest, e.name)
		}
	}
	c.edits, c.follows = nil, nil
	delete(t.unsynced, c.at)
}

func (e memEdit) apply(entries map[string]*memNode) {
	if e.to == nil {
		delete(entries, e.name)
	} else {
		entries[e.name] = e.to
	}
}

func (t *memTree) tick() uint64 {
	t.clock++
	return t.clock
}

// restart drops the handles and locks of a dead process, and returns the bytes held under n.
func (n *memNode) restart() (used int64) {
	if n.dir == nil {
		n.refs, n.locked = 1, false
		return n.content.size
	}
	for _, child := range n.dir.live {
		used += child.restart()
	}
	return used
}
