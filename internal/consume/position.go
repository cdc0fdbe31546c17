package consume

import (
	"fmt"
	"slices"

	"github.com/replog/replog/replica"
)

// Offset is a place in a partition. A zero TopicID or LeaderEpoch turns off the check it is for.
type Offset struct {
	At      int64
	TopicID replica.TopicID
	// LeaderEpoch is that of the record before At.
	LeaderEpoch int32
}

// Start is a place to read from: an Offset, or one that the leader has to look up. The zero Start
// is the partition's beginning.
type Start struct {
	exact     bool
	undecided bool // awaits Begin
	nowhere   bool
	offset    Offset
	kind      replica.OffsetKind
	unixMilli int64
	topic     replica.TopicID // that Latest is meant for, once that is settled
}

// At starts at o.
func At(o Offset) Start { return Start{exact: true, offset: o} }

// Latest starts after the last committed record.
func Latest() Start { return Start{kind: replica.OffsetEnd} }

// AtTime starts at the first record dated at or after a time, or else as Latest does.
func AtTime(unixMilli int64) Start { return Start{kind: replica.OffsetAtTime, unixMilli: unixMilli} }

// Nowhere reads nothing, and has Take return an *Unplaced now and then until a Seek.
func Nowhere() Start { return Start{nowhere: true} }

// In returns s for a partition of the given topic, or with a zero ID for one that does not exist.
// Latest holds only for the first topic that it is applied to: all that any other holds is later.
func (s Start) In(id replica.TopicID) Start {
	var none replica.TopicID
	switch {
	case s.kind != replica.OffsetEnd:
	case id == none, s.topic != none && s.topic != id:
		return Start{}
	default:
		s.topic = id
	}
	return s
}

// LookUp returns what to ask a leader for a Start that is neither At nor Nowhere.
func (s Start) LookUp() (kind replica.OffsetKind, unixMilli int64) { return s.kind, s.unixMilli }

// Unplaced is the error for a partition that starts Nowhere.
type Unplaced struct{ Partition replica.TopicPartition }

func (u *Unplaced) Error() string { return fmt.Sprintf("partition %s has no position", u.Partition) }

// Jump is the error that says that reading cannot go on at From, and where it can.
type Jump struct {
	Kind      JumpKind
	Partition replica.TopicPartition
	From, To  Offset
}

// JumpKind is the reason for a Jump.
type JumpKind string

// The reasons for a Jump.
const (
	Fork      JumpKind = "fork"            // the records from To on were replaced
	Gap       JumpKind = "gap"             // the records before To were deleted
	Recreated JumpKind = "recreated topic" // To has the new topic's ID
)

func (j *Jump) Error() string {
	return fmt.Sprintf("partition %s: %s at offset %d", j.Partition, j.Kind, j.From.At)
}

// maxHistory bounds the leader epochs remembered for a partition.
const maxHistory = 32

// history lists the leader epochs of the records that were taken, oldest first. After a fork it
// tells how far back they differ from the leader's.
type history []epochStart

// epochStart is the first offset at which an epoch was seen. The epoch may have begun earlier.
type epochStart struct {
	epoch  int32
	offset int64
}

// historyAt returns what o alone says of the past.
func historyAt(o Offset) history { return history(nil).with(o.LeaderEpoch, max(o.At-1, 0)) }

func (h history) with(epoch int32, offset int64) history {
	if epoch == replica.NoEpoch || len(h) > 0 && h[len(h)-1].epoch >= epoch {
		return h
	}
	if len(h) == maxHistory {
		h = slices.Delete(h, 0, 1)
	}
	return append(h, epochStart{epoch, offset})
}

// before returns the history of the records below offset.
func (h history) before(offset int64) history {
	for len(h) > 0 && h[len(h)-1].offset >= offset {
		h = h[:len(h)-1]
	}
	return h
}

// common returns a place up to from, before which h is not known to differ from the log of a leader
// that answered fork and starts at start. If that log has none of h's epochs, they may have parted
// anywhere, and only its start is safe.
func (h history) common(from Offset, fork replica.EpochEnd, start int64) Offset {
	to := Offset{At: max(min(from.At, fork.Offset), 0), TopicID: from.TopicID}
	switch i := slices.IndexFunc(h, func(s epochStart) bool { return s.epoch > fork.Epoch }); {
	case i == 0:
		to.At = min(to.At, start)
		return to
	case i > 0:
		to.At = min(to.At, h[i].offset)
	}
	// The place needs an epoch, or the next fork would pass it unseen. Where h does not reach back, its
	// first is no lower than the true one. Without a step back it would get the same answer again.
	if len(h) > 0 && 0 < to.At && to.At < from.At {
		to.LeaderEpoch = h[max(len(h.before(to.At))-1, 0)].epoch
	}
	return to
}
