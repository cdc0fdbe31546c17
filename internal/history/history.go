package history

import (
	"fmt"
	"time"

	"github.com/replog/replog/replica"
)

// History is all that the clients of one run did and saw.
type History struct {
	// Topics holds, by name, what each topic's settings allow.
	Topics map[string]Topic
	// Times holds the time of each tick, the first at index 0. Only topics that expire need it.
	Times []time.Time
	// Sends is in the order in which they began.
	Sends []Send
	// Trims are the calls of DeleteRecords.
	Trims []Trim
	// Successors holds, for each topic that took a deleted one's name, when that deletion began.
	Successors map[replica.TopicID]Tick
	// Readers holds, by name, what each consumer without a group was given, in order.
	Readers map[string][]Read
	// Groups is by name.
	Groups map[string]*Group
	// StaleCommits are the commits that were tried for partitions known to have been lost.
	StaleCommits []StaleCommit
	// Surprises are errors that the documentation does not allow for.
	Surprises []Surprise

	// Unsettled says what had not healed when the time for that was up.
	Unsettled string
	// Final holds each partition as it was read once every reader had stopped.
	Final []Log
	// Replicas holds what the disks of the final in-sync replicas held after that.
	Replicas []Replica

	// Mirror is nil unless the topics were copied to another cluster.
	Mirror *Mirror
}

// Tick orders events: one that ended before another began has the lower tick. Ticks start at 1.
type Tick int64

// Topic says which losses a topic has asked for.
type Topic struct {
	// Compacted topics lose superseded records and old tombstones.
	Compacted bool
	// Retention and RetentionBytes are the topic's limits, or 0. One that has either must neither fork
	// nor be recreated.
	Retention      time.Duration
	RetentionBytes int64
	// MayFork is set if the topic allows unclean elections, or syncs in the background where power may fail.
	MayFork bool
	// Recreated is set if the topic may be deleted and created again.
	Recreated bool
	// Internal topics are written by the cluster, so their records match no send.
	Internal bool
}

// Partition tells a partition from all others, also from those of a deleted topic of the same name.
type Partition struct {
	Topic   string
	TopicID replica.TopicID
	Index   int32
}

func (p Partition) String() string { return fmt.Sprintf("%s-%d (%.6s)", p.Topic, p.Index, p.TopicID) }

// Record is a message's content.
type Record struct {
	// ID is different for every send. It travels in a header, since a tombstone has no value.
	ID         string
	Key, Value string
	Tombstone  bool
}

// Entry is a record in its place.
type Entry struct {
	Offset int64
	Record
}

// Outcome is how a send ended.
type Outcome int

// The outcomes. A send that has not ended is Unknown.
const (
	Unknown Outcome = iota
	Written
	Refused
)

func (o Outcome) String() string { return [...]string{"outcome unknown", "written", "refused"}[o] }

// Send is one message given to a producer.
type Send struct {
	Producer, Topic string
	Record
	// Bytes is the most that the record can take in a log.
	Bytes int64
	// TopicID, unless it is zero, is a topic of that name that every node had heard of before the send
	// began. No earlier one can have taken the record.
	TopicID replica.TopicID
	// Durable is set for acks=all.
	Durable bool
	// Unnumbered is set for acks=0, with which a send on a new connection can overtake earlier ones.
	Unnumbered bool
	// Ended is 0 until the send has ended.
	Began, Ended Tick
	Outcome      Outcome
	// Partition and Offset are where the record was said to be, or -1.
	Partition int32
	Offset    int64
	Err       string
}

// Trim is a request to delete the records before an offset.
type Trim struct {
	Partition Partition
	Before    int64
	Confirmed bool
}

// ReadKind says what a reader was given.
type ReadKind int

// A reader is given a record, or is told why the next will not follow the last.
const (
	Delivered ReadKind = iota
	Gap
	Fork
	Recreated
)

// Read is one thing that a reader was given. Unless that is a record, its Partition has no TopicID
// and its Offset is where reading goes on.
type Read struct {
	Kind      ReadKind
	Partition Partition
	Entry
	At Tick
}

// Group is what the members of a group did, none of whom ever seeks or commits backwards.
type Group struct {
	// Processed is in the order of its ticks.
	Processed []Processed
	// Commits holds those that a member was told are stored, in the order of their ticks.
	Commits []Commit
	// Audits holds look-ups of all the group's offsets, each begun after the one before had ended.
	Audits []Audit
}

// Processed is a record that a member has finished its work on.
type Processed struct {
	Member    string
	Partition Partition
	Entry
	// Assigned is when the member had last been given the partition, as of the record's delivery.
	Assigned, At Tick
}

// Commit is an offset that was confirmed as stored.
type Commit struct {
	Member    string
	Client    int
	Partition Partition
	Next      int64
	Ended     Tick
}

// Audit is a group's committed offsets at some moment between two ticks.
type Audit struct {
	Client       int
	Began, Ended Tick
	Next         map[Partition]int64
}

// StaleCommit is a commit by someone who was not the partition's owner.
type StaleCommit struct {
	Member string
	// Why says how the member is known not to be the owner.
	Why      string
	Accepted bool
}

// Surprise is an error that should not have come.
type Surprise struct{ Actor, Err string }

// Log is the records of a partition from Start up to End, in order.
type Log struct {
	Partition  Partition
	Start, End int64
	Entries    []Entry
}

// Replica is one node's copy of a partition.
type Replica struct {
	Node replica.NodeID
	Log
}
