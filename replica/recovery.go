package replica

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/replog/replog/log"
)

// load recovers the directory's logs.
func (d *directory) load(ctx context.Context) error {
	var saved manifest
	if err := readFile(d, manifestFile, manifestMagic, &saved); errors.Is(err, log.ErrCorrupt) {
		d.m.logger.Warn("manifest is damaged, and will be rebuilt", "error", err)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	names, err := d.storage.List(d.path)
	if err != nil {
		return fmt.Errorf("directory %q: %w", d.path, err)
	}
	watermarks, err := d.findLogs(names, saved)
	if err != nil {
		return err
	}
	marked := slices.Contains(names, stoppedFile)
	// A directory that has never joined a cluster has nothing to lose.
	d.stoppedCleanly = marked || d.identity.Cluster == "" && len(watermarks) == 0

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallelLogs)
	for id, highWatermark := range watermarks {
		group.Go(func() error { return d.loadLog(ctx, id, highWatermark) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if marked { // The mark must be gone before anything is written.
		if err := d.markStopped(false); err != nil {
			return err
		}
	}
	d.loaded = true
	return nil
}

// findLogs returns the logs that are here or should be, with their recorded high watermarks.
func (d *directory) findLogs(names []string, saved manifest) (map[PartitionID]int64, error) {
	watermarks := map[PartitionID]int64{}
	for _, name := range names {
		stem, deleted := strings.CutSuffix(name, deletedSuffix)
		if id, ok := parsePartitionID(stem); ok && !deleted {
			watermarks[id] = 0
		} else if ok {
			if err := d.storage.Remove(filepath.Join(d.path, name)); err != nil {
				return nil, fmt.Errorf("directory %q: %w", d.path, err)
			}
		}
	}
	for _, entry := range saved.Logs {
		watermarks[entry.Partition] = entry.HighWatermark
	}
	return watermarks, nil
}

func (d *directory) loadLog(ctx context.Context, id PartitionID, highWatermark int64) error {
	l, err := log.Open(ctx, d.logPath(id), d.m.logOptions)
	if err != nil {
		return fmt.Errorf("opening log %q: %w", d.logPath(id), err)
	}
	p := newPartition(d.m, d, id, l)
	p.highWatermark = max(highWatermark, l.Start())
	if other := d.m.add(p); other != p {
		_ = l.Close()
		return invalid("log %s is in both %q and %q: remove the older copy", id, other.dir.path, d.path)
	}
	switch {
	case l.Damage() == log.Corrupt:
		p.degrade(LostData, log.ErrCorrupt)
	case l.End() < highWatermark:
		p.degrade(LostData, fmt.Errorf("the log ends at offset %d, and held committed records up to %d", l.End(), highWatermark))
	case l.Damage() == log.TornTail:
		p.degrade(LostTail, nil)
	}
	return nil
}
