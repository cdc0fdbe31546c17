package log

import (
	"math"
	"slices"
	"sort"
)

type epochStart struct {
	epoch  int32
	offset int64
}

// epochTable says where each leader epoch's first batch is. Both fields rise. Entries are never
// overwritten, so a copy of the slice can be read without a lock.
type epochTable []epochStart

func (t epochTable) last() int32 {
	if len(t) == 0 {
		return 0
	}
	return t[len(t)-1].epoch
}

func (t epochTable) countBefore(offset int64) int {
	return sort.Search(len(t), func(i int) bool { return t[i].offset >= offset })
}

func (t epochTable) at(offset int64) int32 { return t[:t.countBefore(offset+1)].last() }

// before returns the table of a log cut at offset.
func (t epochTable) before(offset int64) epochTable { return slices.Clip(t[:t.countBefore(offset)]) }

// since returns the table of a log that starts at offset. It keeps the epoch of the last deleted
// record, so that even an emptied log can be compared with another.
func (t epochTable) since(offset int64) epochTable { return t[max(t.countBefore(offset)-1, 0):] }

// agrees reports whether a batch at offset may carry epoch.
func (t epochTable) agrees(offset int64, epoch int32) bool {
	if len(t) > 0 && offset < t[0].offset {
		return 0 <= epoch && epoch < t[0].epoch
	}
	return t.at(offset) == epoch
}

func (t epochTable) appendTo(dst []byte) []byte {
	dst = appendFields(dst, int64(len(t)))
	for _, e := range t {
		dst = appendFields(dst, int64(e.epoch), e.offset)
	}
	return dst
}

func readEpochs(r *fieldReader) epochTable {
	t := make(epochTable, r.count())
	previous := epochStart{0, -1}
	for i := range t {
		t[i] = epochStart{int32(r.between(int64(previous.epoch)+1, math.MaxInt32)), r.above(previous.offset)}
		previous = t[i]
	}
	return t
}

// LastEpoch returns the leader epoch of the last batch, even a deleted one, or 0 if there is none.
func (l *Log) LastEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.epochs.last()
}

// EpochEnd returns the largest leader epoch in the log that is at most epoch, and where it ends: at
// the first offset of the next epoch, or at End. If there is none, found is 0 and end is where the
// first known epoch starts, or End.
func (l *Log) EpochEnd(epoch int32) (found int32, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.state.epochs
	i := sort.Search(len(t), func(i int) bool { return t[i].epoch > epoch })
	if i == len(t) {
		return t.last(), l.state.end()
	}
	return t[:i].last(), t[i].offset
}

// EpochAt returns the leader epoch of the record at offset, or 0 if that is not known.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset >= l.state.end() {
		return 0
	}
	return l.state.epochs.at(offset)
}
