package log

import (
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/fsio"
)

var everyBit = flag.Bool("every-bit", false, "flip all eight bits of each stored byte, not one")

// flippable returns a synced log of several segments, with elections and a producer.
func flippable(t *testing.T, compacted bool) *fixture {
	f := newFixture(t, 150)
	f.append(pairs(nil, "a=1"), 2)
	f.append(pairs(nil, "b=1"), 2)
	f.append(pairs(nil, "b=2"), 2)
	f.append(pairs(&Producer{ID: 7}, "a=2"), 2)
	if compacted {
		f.append(pairs(nil, "a=3", "a"), 5)
		f.compact()
	}
	f.append(pairs(&Producer{ID: 7, Sequence: 1}, "c=1"), 9)
	require.NoError(t, f.Sync())
	return f
}

// copyOf returns an unopened log with the given files.
func copyOf(t require.TestingT, files map[string][]byte, o Options) *fixture {
	f := &fixture{t: t, disk: NewMemStorage(), options: o}
	require.NoError(t, fsio.MkdirAll(f.disk, fixtureDir))
	for path, data := range files {
		require.NoError(t, fsio.WriteFile(f.disk, path, data))
	}
	return f
}

func TestAnyFlippedBitIsSeenByNoReaderAndRepaired(t *testing.T) {
	for name, c := range map[string]struct {
		compacted, running bool
		leave              func(*fixture)
	}{
		"running":           {running: true, leave: (*fixture).close},
		"killed":            {leave: func(*fixture) {}},
		"compacted, closed": {compacted: true, leave: (*fixture).close},
		"compacted, killed, no index": {compacted: true, leave: func(f *fixture) {
			f.remove(f.files(".index")...)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			source := flippable(t, c.compacted)
			want := source.contents()
			c.leave(source)
			files := source.snapshotFiles()
			for path, data := range files {
				for bit := range 8 * len(data) {
					if !*everyBit && bit%8 != bit/8%8 {
						continue
					}
					f := copyOf(prefixed{t, fmt.Sprintf("bit %d of %s", bit, filepath.Base(path))}, files, source.options)
					if c.running {
						f.open()
					}
					if f.flip(path, bit/8, 1<<(bit%8)); !c.running {
						f.open()
					}
					f.requireRepairable(want, strings.HasSuffix(path, ".log"))
				}
			}
		})
	}
}

// requireRepairable checks that the log shows a prefix of want, owns up to lacking the rest, and takes
// that from another copy.
func (f *fixture) requireRepairable(want []Batch, inSegment bool) {
	seen, err := f.readEach()
	if err != nil {
		require.ErrorIs(f.t, err, ErrCorrupt)
	}
	require.Equal(f.t, want[:min(len(seen), len(want))], seen)
	require.Equal(f.t, inSegment, len(seen) < len(want), "whether batches are missing")
	require.Equal(f.t, inSegment, f.Damage() != Intact, "whether damage is reported")

	require.NoError(f.t, f.Repair())
	require.NoError(f.t, f.Replicate(slices.Concat(want[len(seen):]...)))
	f.kill()
	require.Equal(f.t, Intact, f.Damage())
	require.Equal(f.t, want, f.contents())
	for _, b := range want {
		require.Equal(f.t, b.LeaderEpoch(), f.EpochAt(b.BaseOffset()))
		if b.Producer().ID >= 0 {
			require.Equal(f.t, Appended{b.BaseOffset(), b.NextOffset(), true}, f.append(slices.Clone(b), f.LastEpoch()))
		}
	}
}

func TestAWriteInProgressChangesOnlyTheStampOfTheCallersBatch(t *testing.T) {
	f, b := newFixture(t, 0), pairs(nil, "a=1")
	want := stamped(slices.Clone(b), 0, 3)
	var during Batch
	f.onFirst(OpWrite, ".log", func() { during = slices.Clone(b) })
	f.append(b, 3)
	require.Equal(t, want, during)
}

// prefixed says which of a sweep's cases has failed.
type prefixed struct {
	*testing.T
	prefix string
}

func (p prefixed) Errorf(format string, args ...any) {
	p.T.Errorf("%s: %s", p.prefix, fmt.Sprintf(format, args...))
}
