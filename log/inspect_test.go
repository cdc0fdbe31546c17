package log

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// inspect also fails the test if Inspect does anything but look.
func (f *fixture) inspect() (found Inspection, batches []Batch) {
	batches = []Batch{}
	ops := f.record("", func() {
		var err error
		found, err = Inspect(context.Background(), fixtureDir, Options{Storage: f.disk}, func(b Batch) error {
			batches = append(batches, slices.Clone(b))
			return nil
		})
		require.NoError(f.t, err)
	})
	require.Subset(f.t, []Op{OpList, OpOpen, OpRead}, ops)
	return found, batches
}

func TestInspectFindsDamageAndStopsBeforeIt(t *testing.T) {
	for name, tc := range map[string]struct {
		harm   func(f *fixture, segments []string)
		damage Damage
		end    int64
	}{
		"none":            {func(*fixture, []string) {}, Intact, 18},
		"lost indexes":    {func(f *fixture, _ []string) { f.remove(f.files(".index")...) }, Intact, 18},
		"flipped bit":     {func(f *fixture, s []string) { f.flip(s[1], 400, 1) }, Corrupt, 8},
		"missing segment": {func(f *fixture, s []string) { f.remove(s[1]) }, Corrupt, 6},
		"short segment":   {func(f *fixture, s []string) { f.edit(s[2], func(b []byte) []byte { return b[:len(b)-1] }) }, Corrupt, 16},
		"torn tail":       {func(f *fixture, s []string) { f.edit(s[2], func(b []byte) []byte { return append(b, b[:99]...) }) }, TornTail, 18},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, smallSegments)
			written := f.fill(9, 1)
			f.close()
			tc.harm(f, f.files(".log"))

			found, batches := f.inspect()
			assert.Equal(t, tc.damage, found.Damage)
			assert.Equal(t, tc.end, found.End)
			assert.Equal(t, tc.damage == Intact, found.Detail == "")
			assert.Equal(t, written[:tc.end/2], batches)
		})
	}
}

func TestInspectSeesWhatOpenWouldAfterACrash(t *testing.T) {
	for name, work := range map[string]func(*fixture) error{
		"compaction": func(f *fixture) error { return f.Compact(context.Background(), f.everything()) },
		"reset":      func(f *fixture) error { return f.Reset(500) },
		"deletion":   func(f *fixture) error { return f.DeleteBefore(20) },
	} {
		t.Run(name, func(t *testing.T) {
			sweep(t, func(n int, seed uint64) bool {
				f := newFixture(t, smallSegments)
				dirtyHistory(f)
				require.NoError(t, f.Sync())
				interrupted := f.crashAfter(n, seed, func() error { return work(f) })

				found, batches := f.inspect()
				f.open()
				require.Equal(t, Inspection{Start: f.Start(), End: f.End()}, found)
				require.Equal(t, f.contents(), batches)
				return interrupted
			})
		})
	}
}

func TestInspectReportsAMissingLogAndTheVisitorsError(t *testing.T) {
	f := newFixture(t, smallSegments)
	f.fill(3, 1)
	f.close()
	enough, visits := errors.New("enough"), 0
	visit := func(Batch) error { visits++; return enough }

	_, err := Inspect(t.Context(), fixtureDir, Options{Storage: f.disk}, visit)
	require.ErrorIs(t, err, enough)
	assert.Equal(t, 1, visits)
	_, err = Inspect(t.Context(), "/data/none", Options{Storage: f.disk}, visit)
	require.ErrorIs(t, err, fs.ErrNotExist)
}
