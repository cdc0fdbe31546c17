package log

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/fsio"
)

const fixtureDir = "/data/partition"

// fixture is a log on a simulated disk, across crashes and restarts.
type fixture struct {
	*Log
	t       require.TestingT
	disk    *MemStorage
	options Options
}

func newFixture(t require.TestingT, segmentBytes int64) *fixture {
	// Hiding t.Helper spares each of a sweep's many assertions a walk of the stack.
	f := &fixture{t: struct{ require.TestingT }{t}, disk: NewMemStorage(), options: Options{SegmentBytes: segmentBytes}}
	require.NoError(t, fsio.MkdirAll(f.disk, filepath.Dir(fixtureDir)))
	f.open()
	return f
}

// smallSegments holds three of fill's batches.
const smallSegments = 1000

func (f *fixture) tryOpen(ctx context.Context) (err error) {
	f.options.Storage = f.disk
	f.Log, err = Open(ctx, fixtureDir, f.options)
	return err
}

func (f *fixture) open()  { require.NoError(f.t, f.tryOpen(context.Background())) }
func (f *fixture) close() { require.NoError(f.t, f.Close()) }

func (f *fixture) restart() {
	f.close()
	f.open()
}

func (f *fixture) kill() {
	f.disk = f.disk.Kill()
	f.open()
}

func (f *fixture) powerOff(seed uint64) {
	f.disk = f.disk.PowerOff(seed)
	f.open()
}

func (f *fixture) append(b Batch, epoch int32) Appended {
	at, err := f.Append(b, epoch)
	require.NoError(f.t, err)
	return at
}

// fill appends n batches of two records and equal size, and returns them as stamped.
func (f *fixture) fill(n int, epoch int32) []Batch {
	batches := make([]Batch, n)
	for i := range batches {
		batches[i] = batchOf(nil, 100, 1000+f.End(), 1001+f.End())
		f.append(batches[i], epoch)
	}
	return batches
}

// contents reads the whole log.
func (f *fixture) contents() []Batch {
	data, err := f.Read(nil, f.Start(), f.End(), math.MaxInt)
	require.NoError(f.t, err)
	return splitBatches(f.t, data)
}

// files returns the paths of the files whose names end in one of the suffixes.
func (f *fixture) files(suffixes ...string) []string {
	names, err := f.disk.List(fixtureDir)
	require.NoError(f.t, err)
	var paths []string
	for _, name := range names {
		if slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(name, s) }) {
			paths = append(paths, filepath.Join(fixtureDir, name))
		}
	}
	return paths
}

func (f *fixture) readFile(path string) []byte {
	data, err := fsio.ReadFile(f.disk, path)
	require.NoError(f.t, err)
	return data
}

func (f *fixture) snapshotFiles() map[string][]byte {
	all := map[string][]byte{}
	for _, path := range f.files("") {
		all[path] = f.readFile(path)
	}
	return all
}

// edit changes a file in place, durably.
func (f *fixture) edit(path string, change func([]byte) []byte) {
	data := change(f.readFile(path))
	file, err := f.disk.Open(path)
	require.NoError(f.t, err)
	_, err = file.WriteAt(data, 0)
	require.NoError(f.t, err)
	require.NoError(f.t, file.Truncate(int64(len(data))))
	require.NoError(f.t, file.Sync())
	require.NoError(f.t, file.Close())
}

func (f *fixture) flip(path string, pos int, mask byte) {
	f.edit(path, func(data []byte) []byte {
		data[pos] ^= mask
		return data
	})
}

func (f *fixture) remove(paths ...string) {
	for _, path := range paths {
		require.NoError(f.t, f.disk.Remove(path))
	}
	require.NoError(f.t, f.disk.SyncDir(fixtureDir))
}

// record returns the operations that run does on files whose names end in suffix.
func (f *fixture) record(suffix string, run func()) []Op {
	var mu sync.Mutex
	var ops []Op
	f.disk.Intercept(func(op Op, name string) error {
		mu.Lock()
		defer mu.Unlock()
		if strings.HasSuffix(name, suffix) {
			ops = append(ops, op)
		}
		return nil
	})
	defer f.disk.Intercept(nil)
	run()
	return ops
}

// failOnce fails the next operation of the given kind.
func (f *fixture) failOnce(kind Op, err error) {
	f.disk.Intercept(func(op Op, _ string) error {
		if op != kind {
			return nil
		}
		f.disk.Intercept(nil)
		return err
	})
}

// batchOf returns a batch with one record for each of the times.
func batchOf(p *Producer, valueBytes int, unixMillis ...int64) Batch {
	var builder Builder
	for _, milli := range unixMillis {
		builder.Add(Record{UnixMilli: milli, Value: bytes.Repeat([]byte{byte(milli) | 1}, valueBytes)})
	}
	b, err := builder.Finish(nil, NoCompression, p)
	if err != nil {
		panic(err)
	}
	return b
}

func stamped(b Batch, base int64, epoch int32) Batch {
	b.stamp(base, epoch)
	return b
}

// emptied returns what compaction leaves of b when it takes every record.
func emptied(b Batch) Batch {
	b = slices.Clone(b[:BatchHeaderBytes])
	binary.BigEndian.PutUint32(b[batchLengthAt:], BatchHeaderBytes-batchLeaderEpochAt)
	binary.BigEndian.PutUint32(b[batchCountAt:], 0)
	b.SetProducer(b.Producer())
	return b
}

func splitBatches(t require.TestingT, data []byte) []Batch {
	batches := []Batch{}
	for len(data) > 0 {
		b, rest, err := NextBatch(data)
		require.NoError(t, err)
		batches, data = append(batches, b), rest
	}
	return batches
}
