package replica

// The replication protocol. A follower opens a stream with a hello, and from then on sends
// followerMessages while the leader sends leaderMessages; neither waits for the other.

type hello struct {
	From Member
	To   NodeID
	// Dial counts the connections of one fetcher, so that a late one cannot displace its successor.
	Dial int64
}

// ticket names one standing fetch. A follower takes a new one whenever it must state its position
// afresh, and so recognises everything that the leader sent in answer to an earlier one.
// Tickets rise across all of a node's fetchers.
type ticket uint64

type followerMessage struct {
	Fetches []standingFetch `codec:",omitempty"`
	Acks    []durableAck    `codec:",omitempty"`
	Ended   []ticket        `codec:",omitempty"`
}

type standingFetch struct {
	Ticket      ticket
	Partition   PartitionID
	LeaderEpoch int32
	Offset      int64 // the follower's log end offset
	LastEpoch   int32 // the leader epoch of its last batch
	Durable     int64
	Clean       cleanliness `codec:",omitempty"`
}

type durableAck struct {
	Ticket  ticket
	Durable int64
	Clean   cleanliness `codec:",omitempty"`
}

// leaderMessage is followed by the batches of its chunks, in order, as the frame's payload.
type leaderMessage struct {
	Chunks []chunk
}

type chunk struct {
	Ticket        ticket
	Bytes         int
	Start         int64
	HighWatermark int64
	Horizon       int64 `codec:",omitempty"` // every replica has compacted below it
	// Fork, if set, ends the fetch: the follower must cut its log and ask again.
	Fork *EpochEnd `codec:",omitempty"`
}
