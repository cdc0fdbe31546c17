package log

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func (f *fixture) expire(r Retention) (again time.Time) {
	offset, again := f.Expired(r, f.End())
	require.NoError(f.t, f.DeleteBefore(offset))
	return again
}

func TestRetentionGoesByTheClockAndNotByRecordTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, hour := newFixture(t, 1), Retention{Age: time.Hour}
		f.append(batchOf(nil, 1, time.Now().AddDate(100, 0, 0).UnixMilli()), 1)
		time.Sleep(30 * time.Minute)
		f.append(batchOf(nil, 1, time.Now().AddDate(-10, 0, 0).UnixMilli()), 1)
		f.restart()
		for start := range int64(2) {
			again := f.expire(hour)
			require.Equal(t, start, f.Start())
			require.WithinDuration(t, time.Now().Add(30*time.Minute), again, time.Millisecond)
			time.Sleep(time.Until(again))
		}
		require.Zero(t, f.expire(hour))
		require.Empty(t, f.files(".log"))
		f.powerOff(1)
		require.Equal(t, [2]int64{2, 2}, [2]int64{f.Start(), f.End()})
	})
}

func TestRetentionStopsAtWhatIsCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, smallSegments)
		f.fill(9, 1)
		time.Sleep(time.Hour)
		for _, r := range []Retention{{Age: time.Minute}, {Bytes: 1}} {
			offset, again := f.Expired(r, 11)
			require.EqualValues(t, 6, offset)
			require.Zero(t, again)
		}
		offset, _ := f.Expired(Retention{}, f.End())
		require.Zero(t, offset)
	})
}

func TestRetentionBySizeKeepsAtLeastThatMuchAndWorksOnAFullDisk(t *testing.T) {
	f := newFixture(t, smallSegments)
	size := int64(len(f.fill(12, 1)[0]))
	f.disk.SetCapacity(1)
	f.expire(Retention{Bytes: 4 * size})
	require.Len(t, f.contents(), 6)
	require.Len(t, f.files(".log"), 2)
}

func TestABusySegmentRollsByAgeAlsoAcrossRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 0)
		for range 25 {
			f.restart()
			f.SetSegmentAge(10 * time.Minute)
			f.fill(1, 1)
			time.Sleep(time.Minute)
		}
		require.Len(t, f.files(".log"), 3)
	})
}
