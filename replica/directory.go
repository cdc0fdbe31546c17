package replica

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/replog/replog/internal/fileformat"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/log"
)

// A directory holds
//
//	identity               whose directory this is
//	manifest               each log's high watermark
//	stopped                an empty mark that the node stopped cleanly
//	<topic ID>-<partition> one log, made at its first write
//
// The first two are a msgpack map in the envelope of package fileformat.
const (
	identityFile, identityMagic = "identity", "RLID"
	manifestFile, manifestMagic = "manifest", "RLMF"
	stoppedFile                 = "stopped"
	formatVersion               = 1

	checkpointInterval = 5 * time.Second
	// maxParallelLogs bounds how many logs are opened or closed at once.
	maxParallelLogs = 16
)

type identity struct {
	Cluster   string // empty until the node has first met its store
	Node      NodeID
	Directory string
}

// manifest may be lost or stale without harm to the logs.
type manifest struct {
	Logs []manifestEntry
}

type manifestEntry struct {
	Partition PartitionID
	// HighWatermark was synced in this log when it was recorded, so a shorter log has lost data.
	HighWatermark int64
}

// directory is one of a node's log directories.
type directory struct {
	m        *Manager
	storage  log.Storage
	path     string
	lock     io.Closer
	identity identity // guarded by Manager.exclusive
	id       string
	count    int // of partitions; guarded by Manager.mu

	stoppedCleanly bool
	loaded         bool
	failed         atomic.Bool

	syncers, janitors workers
	trimmers          workers
	unsaved           partitionSet
	checkpointNow     chan struct{}
	manifestStale     atomic.Bool
	manifestLock      chan struct{}
}

// lockDirectory claims a directory and reads its identity, which is zero if it has none.
func lockDirectory(m *Manager, storage log.Storage, path string) (*directory, error) {
	d := &directory{
		m: m, storage: storage, path: path,
		syncers:       workers{m: m, limit: maxSyncs, job: (*partition).sync},
		janitors:      workers{m: m, limit: maxChores, job: (*partition).doChore},
		trimmers:      workers{m: m, limit: maxTrims, job: (*partition).trim},
		checkpointNow: make(chan struct{}, 1),
		manifestLock:  make(chan struct{}, 1),
	}
	err := fsio.MkdirAll(storage, path)
	if err == nil {
		d.lock, err = storage.Lock(path)
	}
	if errors.Is(err, log.ErrLocked) {
		return nil, fmt.Errorf("directory %q is in use by another node, or listed twice: %w", path, err)
	} else if err != nil {
		return nil, fmt.Errorf("directory %q: %w", path, err)
	}
	if err := readFile(d, identityFile, identityMagic, &d.identity); err != nil && !errors.Is(err, fs.ErrNotExist) {
		_ = d.lock.Close()
		return nil, err
	}
	d.id = cmp.Or(d.identity.Directory, rand.Text())
	return d, nil
}

func readFile[T identity | manifest](d *directory, name, magic string, into *T) error {
	path := filepath.Join(d.path, name)
	data, err := fsio.ReadFile(d.storage, path)
	if err == nil {
		_, data, err = fileformat.Open(magic, formatVersion, data)
	}
	if err == nil {
		err = wire.Decode(d.m.wire, data, into)
	}
	if err != nil {
		return fmt.Errorf("reading %q: %w", path, err)
	}
	return nil
}

func writeFile[T identity | manifest](d *directory, name, magic string, from *T) error {
	path := filepath.Join(d.path, name)
	data, err := wire.Append(d.m.wire, nil, from)
	if err == nil {
		err = fsio.WriteFile(d.storage, path, fileformat.Seal(magic, formatVersion, data))
	}
	if err != nil {
		return fmt.Errorf("writing %q: %w", path, err)
	}
	return nil
}

// claim records whose directory this is.
func (d *directory) claim(cluster string, node NodeID) error {
	want := identity{Cluster: cluster, Node: node, Directory: d.id}
	if want == d.identity {
		return nil
	}
	if err := writeFile(d, identityFile, identityMagic, &want); err != nil {
		return err
	}
	d.identity = want
	return nil
}

func (d *directory) logPath(id PartitionID) string { return filepath.Join(d.path, id.String()) }

func (d *directory) partitions() (held []*partition) {
	for _, p := range d.m.all() {
		if p.dir == d {
			held = append(held, p)
		}
	}
	return held
}

func (d *directory) saveManifest() error {
	d.manifestLock <- struct{}{}
	defer func() { <-d.manifestLock }()
	d.manifestStale.Store(false)
	var saved manifest
	for _, p := range d.partitions() {
		p.mu.Lock()
		highWatermark := p.highWatermark
		// An unsound replica keeps the mark that shows its loss, until the controller knows of it.
		if synced := p.log.Synced(); p.condition != LostData && synced < highWatermark {
			highWatermark = synced
			d.manifestStale.Store(true)
		}
		p.mu.Unlock()
		if highWatermark > 0 {
			saved.Logs = append(saved.Logs, manifestEntry{Partition: p.id, HighWatermark: highWatermark})
		}
	}
	err := writeFile(d, manifestFile, manifestMagic, &saved)
	if err != nil {
		d.manifestStale.Store(true)
	}
	return err
}

// keepCheckpoints records now and then what spares a restart work.
func (d *directory) keepCheckpoints() {
	ticker := time.NewTicker(checkpointInterval)
	defer ticker.Stop()
	for !d.failed.Load() {
		select {
		case <-ticker.C:
		case <-d.checkpointNow:
		case <-d.m.ctx.Done():
			return
		}
		for _, p := range d.unsaved.list() {
			if d.m.ctx.Err() == nil {
				p.checkpoint()
			}
		}
		if d.manifestStale.Load() && !d.failed.Load() {
			if err := d.saveManifest(); err != nil {
				d.m.logger.Warn("cannot record the high watermarks", "error", err)
			}
		}
	}
}

// fail takes the directory offline until the node restarts.
func (d *directory) fail(cause error) {
	if d.failed.Swap(true) {
		return
	}
	for _, p := range d.partitions() {
		p.degrade(Offline, cause)
	}
	d.m.logger.Error("directory is offline until the node restarts", "path", d.path, "error", cause)
}

// close closes the logs and releases the directory. Nothing else may be running.
func (d *directory) close() error {
	var group errgroup.Group
	group.SetLimit(maxParallelLogs)
	for _, p := range d.partitions() {
		group.Go(p.log.Close)
	}
	err := group.Wait()
	if d.loaded && !d.failed.Load() {
		// An unclean stop stays on record until the controller has heard of it.
		if err == nil && (d.stoppedCleanly || d.m.updated.Load()) {
			err = d.markStopped(true)
		}
		if saveErr := d.saveManifest(); !errors.Is(saveErr, log.ErrStorageFull) {
			err = errors.Join(err, saveErr)
		}
	}
	return errors.Join(err, d.lock.Close())
}

// markStopped durably sets or removes the mark of a clean stop. Removing it takes no room, so a
// node can start on a full disk.
func (d *directory) markStopped(stopped bool) (err error) {
	path := filepath.Join(d.path, stoppedFile)
	if stopped {
		err = fsio.WriteFile(d.storage, path, nil)
	} else if err = d.storage.Remove(path); err == nil {
		err = d.storage.SyncDir(d.path)
	}
	if err != nil {
		return fmt.Errorf("directory %q: %w", d.path, err)
	}
	return nil
}
