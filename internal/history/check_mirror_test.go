package history_test

import (
	"slices"
	"testing"

	"github.com/replog/replog/internal/history"
)

func logOf(entries ...history.Entry) history.Log {
	return history.Log{Partition: partition, End: entries[len(entries)-1].Offset + 1, Entries: slices.Clone(entries)}
}

func replicated(entries ...history.Entry) []history.Replicated {
	return []history.Replicated{{Log: logOf(entries...), Replicas: []history.Replica{{Node: 1, Log: logOf(entries...)}}}}
}

// mirrored adds a copy of all four records, which a reader and the group have followed.
func (s story) mirrored() *history.Mirror {
	all := s.Final[0].Entries
	s.Mirror = &history.Mirror{
		Passes: []history.Log{logOf(all...)}, Copies: replicated(all...),
		Offsets: []history.CopiedOffset{{Group: "g", Partition: partition, Next: 4, End: 4, Seen: 40}},
	}
	return s.Mirror
}

// failedOver adds a copy that was promoted after two records and took one of its own, and a failback.
func (s story) failedOver() *history.Failover {
	all, own := s.Final[0].Entries, history.Record{ID: "e", Key: "z"}
	now := []history.Entry{all[0], all[1], {Offset: 2, Record: own}}
	f := &history.Failover{
		Ends: []int64{2}, Missing: []history.Range{{From: 2, To: 3}}, Sends: []history.Send{{Record: own, Durable: true, Outcome: history.Written, Offset: 2}},
		Former: replicated(now...), Aside: []history.Log{logOf(all[2:]...)}, Places: map[int32]int64{0: 2},
	}
	s.Mirror = &history.Mirror{Copies: replicated(now...), Failovers: map[string]*history.Failover{"t": f}}
	return f
}

func removeEverywhere(c *history.Replicated, offset int64) {
	for _, l := range []*history.Log{&c.Log, &c.Replicas[0].Log} {
		l.Entries = slices.DeleteFunc(l.Entries, func(e history.Entry) bool { return e.Offset == offset })
	}
}

// failedDeletion returns the source's records, all of which it has kept.
func (s story) failedDeletion(before int64) []history.Entry {
	s.Trims = []history.Trim{{Partition: s.Final[0].Partition, Before: before}}
	return s.Final[0].Entries
}

func TestCopyMustHoldItsSourcesRecords(t *testing.T) {
	halts := []history.Halt{{Topic: "t"}}
	judge(t,
		allowed("nothing amiss", func(s story) { s.mirrored() }),
		breaks("changed", func(s story) { s.mirrored().Passes[0].Entries[1].Value = "other" }, "copy-differs"),
		breaks("shifted", func(s story) { s.mirrored().Passes[0].Entries[3].Offset++ }, "copy-differs"),
		breaks("out of order", func(s story) { slices.Reverse(s.mirrored().Passes[0].Entries) }, "copy-disordered"),
		breaks("a hole", func(s story) { removeEverywhere(&s.mirrored().Copies[0], 0) }, "copy-lacks"),
		allowed("a hole where a deletion failed", func(s story) { removeEverywhere(&s.mirrored().Copies[0], s.failedDeletion(1)[0].Offset) }),
		breaks("a hole after a failed deletion", func(s story) { removeEverywhere(&s.mirrored().Copies[0], s.failedDeletion(1)[1].Offset) }, "copy-lacks"),
		allowed("compacted", func(s story) { removeEverywhere(&s.compacted().mirrored().Copies[0], 0) }),
		breaks("a record in the leader's gap", func(s story) { remove(&s.mirrored().Copies[0].Log, 1) }, "copy-lacks", "replicas-differ"),
		breaks("halted", func(s story) { s.mirrored().Halts = halts }, "mirror-halted"),
		allowed("halted where history may fork", func(s story) { s.topic(history.Topic{MayFork: true}).mirrored().Halts = halts }),
		breaks("behind for good", func(s story) { s.mirrored().Unsettled = "it ends at 3" }, "mirror-not-healed"),
		breaks("a group past the end", func(s story) { s.mirrored().Offsets[0].End = 3 }, "offset-past-copy"),
		breaks("a group past its work", func(s story) { s.mirrored().Offsets[0].Seen = 22 }, "offset-past-group"),
		allowed("a group past what was to be deleted", func(s story) { s.mirrored().Offsets[0].Seen = 22; s.failedDeletion(4) }),
	)
}

func TestFailoverMustLoseNothingUntold(t *testing.T) {
	judge(t,
		allowed("nothing amiss", func(s story) { s.failedOver() }),
		breaks("said to miss what never was", func(s story) { s.failedOver().Missing[0].To = 5 }, "promotion-untrue"),
		breaks("switched too soon", func(s story) { s.failedOver().Planned = true }, "switch-lost"),
		breaks("not set aside", func(s story) { s.failedOver().Aside = nil }, "not-set-aside"),
		allowed("deleted late", func(s story) { s.failedOver().Aside[0].Entries = s.failedDeletion(3)[3:] }),
		breaks("not set aside, nor deleted", func(s story) { s.failedOver().Aside[0].Entries = s.failedDeletion(2)[3:] }, "not-set-aside"),
		breaks("a replica was not cut", func(s story) { s.failedOver().Former[0].Replicas[0].Log = s.Final[0] }, "replicas-differ", "void-record"),
		breaks("cut too far", func(s story) { removeEverywhere(&s.failedOver().Former[0], 0) }, "failback-lacks"),
		breaks("compacted for a void record", func(s story) { removeEverywhere(&s.compacted().failedOver().Former[0], 0) }, "failback-lacks"),
		breaks("a group left behind", func(s story) { s.failedOver().Places = nil }, "place-lost"),
	)
}
