package log

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/replog/replog/internal/fsio"
)

// fileKind is what follows the offset and the dot in a file's name. Besides these there are the kinds
// of swap.name and asideName.
type fileKind string

// These can be rebuilt from the segments, or are segments.
const (
	kindSegment    fileKind = "log"
	kindIndex      fileKind = "index"                   // a sealed segment's offset and time index
	kindProducers  fileKind = "producers"               // the producer state where a segment begins
	kindDraft      fileKind = "draft" + fsio.TempSuffix // a segment that compaction is writing
	kindCheckpoint fileKind = "checkpoint"              // the recorded synced point; named without an offset
)

// What cannot be rebuilt is kept in marks: empty files that say it all by name, so that they cannot
// be torn and can be made on a full disk.
const (
	markStart   fileKind = "start"   // the log starts here
	markReset   fileKind = "reset"   // a Reset to this offset has begun, and recovery must finish it
	markTorn    fileKind = "torn"    // recovery cut the log here
	markCorrupt fileKind = "corrupt" // damage was met here
	markYoung   fileKind = "young"   // the log rolled before its first checkpoint, so having none is no loss
	markClosed  fileKind = "closed"  // the last process left nothing unsynced
	markFormat  fileKind = "format"  // its number is no offset but a formatVersion
)

type fileName struct {
	offset int64
	kind   fileKind
}

var checkpointName = fileName{kind: kindCheckpoint}

func (n fileName) String() string {
	if n == checkpointName {
		return string(kindCheckpoint)
	}
	return fmt.Sprintf("%020d.%s", n.offset, n.kind)
}

// ofSegment reports whether n is a segment or a file that goes with one.
func (n fileName) ofSegment() bool {
	return n.kind == kindSegment || n.kind == kindIndex || n.kind == kindProducers
}

// parseFileName takes only what String writes, since a file is opened and removed by that name.
func parseFileName(name string) (fileName, bool) {
	if name == string(kindCheckpoint) {
		return checkpointName, true
	}
	digits, kind, _ := strings.Cut(name, ".")
	offset, err := strconv.ParseUint(digits, 10, 63)
	n := fileName{int64(offset), fileKind(kind)}
	return n, err == nil && n.String() == name
}

// listing is a directory's files, by rising offset.
type listing []fileName

func (ls listing) offsets(kind fileKind) []int64 {
	var offsets []int64
	for _, n := range ls {
		if n.kind == kind {
			offsets = append(offsets, n.offset)
		}
	}
	return offsets
}

func (ls listing) has(kind fileKind) bool {
	return slices.ContainsFunc(ls, func(n fileName) bool { return n.kind == kind })
}

// directory is a log's directory, which is made when first written to.
type directory struct {
	storage Storage
	path    string
	files   *FileCache
	exists  atomic.Bool
	durable atomic.Bool // its own name has been synced
}

// strictStorage makes a failed directory sync final, even when its cause is a full disk.
type strictStorage struct{ Storage }

func (s strictStorage) SyncDir(dir string) error { return storageFailure(s.Storage.SyncDir(dir)) }

func (d *directory) pathOf(n fileName) string { return filepath.Join(d.path, n.String()) }

func (d *directory) segmentFile(base int64) *segmentFile { return &segmentFile{dir: d, base: base} }

func (d *directory) make() error {
	if d.exists.Load() {
		return nil
	}
	err := d.storage.Mkdir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = d.files.withSlot(func() error { return fsio.MkdirAll(d.storage, d.path) })
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	d.exists.Store(true)
	return nil
}

// sync makes the directory and its names durable.
func (d *directory) sync() error {
	return d.files.withSlot(func() error {
		if err := d.storage.SyncDir(d.path); err != nil || d.durable.Load() {
			return err
		}
		if err := fsio.SyncParent(d.storage, d.path); err != nil {
			return err
		}
		d.durable.Store(true)
		return nil
	})
}

func (d *directory) list() (listing, error) {
	var ls listing
	err := d.files.withSlot(func() error {
		names, err := d.storage.List(d.path)
		for _, name := range names {
			if n, ok := parseFileName(name); ok {
				ls = append(ls, n)
			}
		}
		return err
	})
	return ls, err
}

func (d *directory) read(n fileName) (data []byte, err error) {
	err = d.files.withSlot(func() error {
		data, err = fsio.ReadFile(d.storage, d.pathOf(n))
		return err
	})
	return data, err
}

// write replaces a file atomically and durably.
func (d *directory) write(n fileName, data []byte) error {
	return d.files.withSlot(func() error { return fsio.WriteFile(d.storage, d.pathOf(n), data) })
}

func (d *directory) touch(n fileName) error {
	return d.files.withSlot(func() error {
		file, err := d.storage.Create(d.pathOf(n))
		if err == nil {
			_ = file.Close() // It is empty.
		}
		return err
	})
}

// mark durably makes an empty file.
func (d *directory) mark(kind fileKind, offset int64) error {
	if err := d.make(); err != nil {
		return err
	}
	if err := d.touch(fileName{offset, kind}); err != nil {
		return err
	}
	return d.sync()
}

func (d *directory) remove(n fileName) error { return d.storage.Remove(d.pathOf(n)) }

// rename is durable.
func (d *directory) rename(from, to fileName) error {
	if err := d.storage.Rename(d.pathOf(from), d.pathOf(to)); err != nil {
		return err
	}
	return d.sync()
}

// removeWhere durably removes the files that unwanted picks. Until it returns, a crash may spare
// any of them.
func (d *directory) removeWhere(unwanted func(fileName) bool) error {
	ls, err := d.list()
	if err != nil {
		return err
	}
	for _, n := range ls {
		if !unwanted(n) {
			continue
		}
		if err := d.remove(n); err != nil {
			return err
		}
	}
	return d.sync()
}

func (d *directory) removeKinds(kinds ...fileKind) error {
	return d.removeWhere(func(n fileName) bool { return slices.Contains(kinds, n.kind) })
}

// finishReset empties the directory and turns the reset mark into the start mark.
func (d *directory) finishReset(offset int64) error {
	if err := d.removeKinds(kindSegment, kindIndex, kindProducers, kindCheckpoint, markStart, markYoung); err != nil {
		return err
	}
	return d.rename(fileName{offset, markReset}, fileName{offset, markStart})
}
