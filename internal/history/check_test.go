package history_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/history"
	"github.com/replog/replog/replica"
)

var (
	partition = history.Partition{Topic: "t", TopicID: replica.TopicID{2}}
	named     = history.Partition{Topic: "t"}
	deleted   = history.Partition{Topic: "t", TopicID: replica.TopicID{1}}
)

// story is a history to be spoilt.
type story struct{ *history.History }

// sound returns a history in which four records were sent, acknowledged, read, processed, committed
// and copied. The first and the third have one key, and the fourth deletes the second's.
func sound() story {
	records := []history.Record{{ID: "a", Key: "x", Value: "1"}, {ID: "b", Key: "y", Value: "2"}, {ID: "c", Key: "x", Value: "3"}, {ID: "d", Key: "y", Tombstone: true}}
	g := &history.Group{
		Commits: []history.Commit{{Member: "m", Partition: partition, Next: 4, Ended: 30}},
		Audits:  []history.Audit{{Began: 31, Ended: 32, Next: map[history.Partition]int64{partition: 4}}},
	}
	h := &history.History{Topics: map[string]history.Topic{"t": {}}, Readers: map[string][]history.Read{}, Groups: map[string]*history.Group{"g": g}}
	var entries []history.Entry
	for i, r := range records {
		entry, tick := history.Entry{Offset: int64(i), Record: r}, history.Tick(i)
		entries = append(entries, entry)
		h.Sends = append(h.Sends, history.Send{
			Producer: "p", Topic: "t", Record: r, Durable: true, Began: 2*tick + 1, Ended: 2*tick + 2, Outcome: history.Written, Offset: entry.Offset,
		})
		h.Readers["r"] = append(h.Readers["r"], history.Read{Partition: partition, Entry: entry})
		g.Processed = append(g.Processed, history.Processed{Member: "m", Partition: partition, Entry: entry, At: 20 + tick})
	}
	h.Final = []history.Log{{Partition: partition, End: 4, Entries: entries}}
	h.Replicas = []history.Replica{{Node: 1, Log: history.Log{Partition: partition, End: 4, Entries: slices.Clone(entries)}}}
	return story{h}
}

func (s story) topic(t history.Topic) story { s.Topics["t"] = t; return s }
func (s story) compacted() story            { return s.topic(history.Topic{Compacted: true}) }
func (s story) group() *history.Group       { return s.Groups["g"] }

// unread leaves only the sends and the final read.
func (s story) unread() story {
	s.Readers, s.Groups, s.Replicas = nil, nil, nil
	return s
}

func (s story) loseTail() story {
	s.Final[0].End, s.Final[0].Entries, s.Replicas = 3, s.Final[0].Entries[:3], nil
	return s
}

func (s story) trim(confirmed bool) story {
	s.Trims = []history.Trim{{Partition: partition, Before: 2, Confirmed: confirmed}}
	return s
}

func (s story) tell(kind history.ReadKind, offset int64) {
	s.Readers["r"] = append(s.Readers["r"], history.Read{Kind: kind, Partition: named, Entry: history.Entry{Offset: offset}})
}

func (s story) skipRead(i int) { s.Readers["r"] = slices.Delete(s.Readers["r"], i, i+1) }

func remove(l *history.Log, offsets ...int64) {
	l.Entries = slices.DeleteFunc(l.Entries, func(e history.Entry) bool { return slices.Contains(offsets, e.Offset) })
}

func startAt2(l *history.Log) { l.Start, l.Entries = 2, l.Entries[2:] }

type example struct {
	name  string
	spoil func(story)
	rules []string
}

func judge(t *testing.T, examples ...example) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			s := sound()
			e.spoil(s)
			violations := history.Check(s.History)
			var rules []string
			for _, v := range violations {
				rules = append(rules, v.Rule)
			}
			require.ElementsMatch(t, e.rules, slices.Compact(slices.Sorted(slices.Values(rules))), violations)
		})
	}
}

func breaks(name string, spoil func(story), rules ...string) example {
	return example{name, spoil, rules}
}
func allowed(name string, change func(story)) example { return example{name, change, nil} }

func TestAcknowledgedRecordsMustSurviveInTheirPlace(t *testing.T) {
	judge(t,
		allowed("nothing amiss", func(story) {}),
		breaks("lost", func(s story) { s.unread().loseTail() }, "acknowledged-missing"),
		breaks("a lost tombstone is not compaction", func(s story) { s.compacted().unread().loseTail() }, "acknowledged-missing", "deleted-key-returned"),
		breaks("replaced", func(s story) { s.unread().loseTail().Sends[3].Offset = 2 }, "acknowledged-missing"),
		breaks("lost with its partition", func(s story) { s.unread().loseTail().Sends[3].Partition = 1 }, "acknowledged-missing"),
		breaks("at another offset", func(s story) { s.Sends[3].Offset = 7 }, "acknowledged-elsewhere", "acknowledged-missing"),
		breaks("in another partition", func(s story) { s.Sends[3].Durable, s.Sends[3].Partition = false, 1 }, "acknowledged-elsewhere"),
		allowed("an earlier try with weak acks", func(s story) { s.Sends[3].Durable, s.Sends[3].Offset = false, 7 }),
		allowed("an earlier try where history may fork", func(s story) { s.topic(history.Topic{MayFork: true}).Sends[3].Offset = 7 }),
		allowed("lost with weak acks", func(s story) { s.unread().loseTail().Sends[3].Durable = false }),
		allowed("lost with an unknown outcome", func(s story) { s.unread().loseTail().Sends[3].Outcome = history.Unknown }),
		allowed("lost where history may fork", func(s story) { s.topic(history.Topic{MayFork: true}).unread().loseTail() }),
	)
}

func TestOnlyWhatWasSentAndNotRefusedMayAppear(t *testing.T) {
	judge(t,
		breaks("refused", func(s story) { s.Sends[1].Outcome = history.Refused }, "refused-present"),
		breaks("invented", func(s story) { s.Sends = s.Sends[:3] }, "never-sent"),
		breaks("changed", func(s story) { s.Sends[0].Value = "other" }, "never-sent"),
		allowed("outcome unknown", func(s story) { s.Sends[1].Outcome = history.Unknown }),
	)
}

func TestRecordsAppearOnceAndInTheirProducersOrder(t *testing.T) {
	judge(t,
		breaks("twice", func(s story) {
			s.unread().Sends[3].Outcome = history.Unknown
			s.Final[0].End, s.Final[0].Entries = 5, append(s.Final[0].Entries, history.Entry{Offset: 4, Record: s.Sends[3].Record})
		}, "duplicate"),
		breaks("swapped", func(s story) { s.Sends[1], s.Sends[2] = s.Sends[2], s.Sends[1] }, "producer-order"),
		allowed("swapped with no acks", func(s story) {
			s.Sends[1], s.Sends[2] = s.Sends[2], s.Sends[1]
			s.Sends[1].Unnumbered, s.Sends[2].Unnumbered = true, true
		}),
		allowed("swapped between producers", func(s story) {
			s.Sends[1], s.Sends[2] = s.Sends[2], s.Sends[1]
			s.Sends[1].Producer = "q"
		}),
	)
}

func TestAnOffsetHoldsOneRecordForEver(t *testing.T) {
	judge(t,
		breaks("reused", func(s story) {
			other := history.Record{ID: "e"}
			s.Sends, s.Readers["r"][3].Record = append(s.Sends, history.Send{Topic: "t", Record: other}), other
		}, "offset-reused"),
		breaks("read and then cut", func(s story) { s.loseTail().Sends[3].Outcome = history.Unknown }, "read-retracted"),
		breaks("a hole", func(s story) {
			s.unread().Sends[1].Outcome = history.Unknown
			remove(&s.Final[0], 1)
		}, "log-hole"),
	)
}

func TestRecordsAreDeletedOnlyWhenAskedAndForGood(t *testing.T) {
	judge(t,
		breaks("unasked", func(s story) { startAt2(&s.Final[0]) }, "deleted-unasked"),
		breaks("unasked on a replica", func(s story) { startAt2(&s.Replicas[0].Log) }, "deleted-unasked"),
		breaks("undone on a replica", func(s story) { startAt2(&s.trim(true).Final[0]) }, "deletion-undone"),
		allowed("asked for", func(s story) { startAt2(&s.trim(false).Final[0]) }),
	)
}

// limited gives each tick a second and each record 100 bytes. The history ends at tick 40.
func (s story) limited(t history.Topic) story {
	for i := range int64(40) {
		s.Times = append(s.Times, time.Unix(i+1, 0))
	}
	for i := range s.Sends {
		s.Sends[i].Bytes = 100
	}
	for i := range s.Readers["r"] {
		s.Readers["r"][i].At = 10
	}
	return s.topic(t)
}

func TestRecordsOutliveTheRetentionTime(t *testing.T) {
	// The second record is sent at tick 3.
	kept := func(s story, seconds int) story {
		return s.limited(history.Topic{Retention: time.Duration(seconds) * time.Second})
	}
	gap := func(s story) {
		s.Readers["r"] = []history.Read{{Kind: history.Gap, Partition: named, Entry: history.Entry{Offset: 2}, At: 10}}
	}
	judge(t,
		allowed("expired", func(s story) { startAt2(&kept(s, 37).Final[0]) }),
		breaks("too young", func(s story) { startAt2(&kept(s, 38).Final[0]) }, "deleted-unasked"),
		breaks("too young and never read", func(s story) { startAt2(&kept(s, 38).unread().Final[0]) }, "deleted-unasked"),
		allowed("expired before a reader came", func(s story) { gap(kept(s, 7)) }),
		breaks("too young when a reader missed it", func(s story) { gap(kept(s, 8)) }, "deleted-unasked"),
		breaks("too young when a reader began after it", func(s story) { kept(s, 10).skipRead(0) }, "reader-skipped"),
		allowed("expired before a group came", func(s story) { kept(s, 19).group().Processed = s.group().Processed[2:] }),
		breaks("too young when a group passed it", func(s story) { kept(s, 20).group().Processed = s.group().Processed[2:] }, "group-skipped"),
	)
}

func TestRecordsStayUntilLaterOnesFillTheSizeLimit(t *testing.T) {
	cut := func(s story, limit int64) story {
		startAt2(&s.limited(history.Topic{RetentionBytes: limit}).Final[0])
		return s
	}
	another := func(s story, outcome history.Outcome) {
		s.Sends = append(s.Sends, history.Send{Topic: "t", Record: history.Record{ID: "e"}, Bytes: 100, Began: 9, Outcome: outcome})
	}
	judge(t,
		allowed("filled", func(s story) { cut(s, 200) }),
		breaks("not filled", func(s story) { cut(s, 201) }, "deleted-unasked"),
		allowed("filled by a record that nobody saw", func(s story) { another(cut(s, 201), history.Unknown) }),
		breaks("not filled by a refused one", func(s story) { another(cut(s, 201), history.Refused) }, "deleted-unasked"),
	)
}

func TestCompactionKeepsLastValuesAndDeletions(t *testing.T) {
	judge(t,
		allowed("compacted in full", func(s story) { remove(&s.compacted().Final[0], 0, 1, 3) }),
		breaks("last value gone", func(s story) { remove(&s.compacted().Replicas[0].Log, 2) }, "last-value-missing"),
		breaks("tombstone gone before its value", func(s story) { remove(&s.compacted().Replicas[0].Log, 3) }, "deleted-key-returned"),
		allowed("deleted by a tombstone that nobody saw", func(s story) {
			s.compacted().unread().Sends[3].Outcome = history.Unknown
			remove(&s.Final[0], 1, 3)
		}),
	)
}

func TestAnUnseenTombstoneExplainsOnlyWhatItCanHaveFollowed(t *testing.T) {
	// The last value of x, at offset 2, is gone. So is the record at offset 3, which nobody saw.
	lose := func(s story, outcome history.Outcome, partition int32, offset int64) {
		d := &s.compacted().unread().Sends[3]
		d.Key, d.Durable, d.Outcome, d.Partition, d.Offset = "x", false, outcome, partition, offset
		remove(&s.Final[0], 0, 2, 3)
	}
	lost := []string{"acknowledged-missing", "last-value-missing"}
	judge(t,
		allowed("after it", func(s story) { lose(s, history.Written, 0, 3) }),
		allowed("anywhere", func(s story) { lose(s, history.Unknown, -1, -1) }),
		breaks("refused", func(s story) { lose(s, history.Refused, -1, -1) }, lost...),
		breaks("in another partition", func(s story) { lose(s, history.Written, 1, 3) }, lost...),
		breaks("where another record is", func(s story) {
			lose(s, history.Written, 0, 3)
			s.endWith(history.Record{ID: "e"})
		}, lost...),
		breaks("with no room after it", func(s story) {
			lose(s, history.Unknown, -1, -1)
			s.endWith(history.Record{ID: "e"})
		}, lost...),
	)
}

// endWith puts a record of another producer at the last offset of the final read.
func (s story) endWith(r history.Record) {
	l := &s.Final[0]
	s.Sends, l.Entries = append(s.Sends, history.Send{Topic: "t", Record: r}), append(l.Entries, history.Entry{Offset: l.End - 1, Record: r})
}

func TestARecreatedTopicBeginsEmptyAndThenKeepsItsRecords(t *testing.T) {
	recreated := history.Topic{Recreated: true}
	moveOver := func(s story) {
		old := history.Send{Topic: "t", Record: history.Record{ID: "old"}}
		s.topic(recreated)
		s.Sends = append(s.Sends, old)
		s.Readers["r"] = slices.Insert(s.Readers["r"], 0, history.Read{Partition: deleted, Entry: history.Entry{Record: old.Record}})
	}
	judge(t,
		breaks("old data", func(s story) { s.topic(recreated).Successors = map[replica.TopicID]history.Tick{partition.TopicID: 3} }, "old-data"),
		breaks("lost from the new topic", func(s story) { s.topic(recreated).unread().loseTail() }, "acknowledged-missing"),
		allowed("gone with the old topic", func(s story) { s.topic(recreated).unread().Final[0] = history.Log{Partition: partition} }),
		breaks("all lost from the new topic", func(s story) {
			s.topic(recreated).unread().Final[0], s.Sends[3].TopicID = history.Log{Partition: partition}, partition.TopicID
		}, "acknowledged-missing"),
		breaks("lost with a partition of the new topic", func(s story) {
			s.topic(recreated).unread().loseTail()
			s.Sends[3].TopicID, s.Sends[3].Partition = partition.TopicID, 1
		}, "acknowledged-missing"),
		allowed("sent while a node knew only the old topic", func(s story) {
			s.topic(recreated).unread().Final[0], s.Sends[3].TopicID = history.Log{Partition: partition}, deleted.TopicID
		}),
		breaks("reader not told", moveOver, "reader-not-told"),
		allowed("reader told", func(s story) {
			moveOver(s)
			s.Readers["r"] = slices.Insert(s.Readers["r"], 1, history.Read{Kind: history.Recreated, Partition: named})
		}),
	)
}

func TestReadersGetEachRecordOnceOrAreToldWhyNot(t *testing.T) {
	forked := func(s story) story {
		s.Groups = nil
		return s.topic(history.Topic{MayFork: true}).loseTail()
	}
	judge(t,
		breaks("skipped", func(s story) { s.skipRead(1) }, "reader-skipped"),
		breaks("began late", func(s story) { s.skipRead(0) }, "reader-skipped"),
		allowed("skipped a superseded record", func(s story) { s.compacted().skipRead(1) }),
		breaks("skipped a last value", func(s story) { s.compacted().skipRead(2) }, "reader-skipped"),
		breaks("repeated", func(s story) { s.Readers["r"] = append(s.Readers["r"], s.Readers["r"][3]) }, "reader-repeated"),
		breaks("a fork that nobody opted for", func(s story) { s.tell(history.Fork, 3) }, "fork"),
		breaks("a gap that nobody asked for", func(s story) { s.tell(history.Gap, 5) }, "deleted-unasked"),
		breaks("not told of a fork", func(s story) { forked(s) }, "reader-not-told"),
		allowed("told of a fork", func(s story) { forked(s).tell(history.Fork, 3) }),
		breaks("a strange error", func(s story) { s.Surprises = []history.Surprise{{Actor: "r", Err: "?"}} }, "unexpected-error"),
	)
}

func TestInSyncReplicasHoldAllThatIsCommitted(t *testing.T) {
	shorten := func(s story) { s.Replicas[0].End, s.Replicas[0].Entries = 3, s.Replicas[0].Entries[:3] }
	judge(t,
		breaks("short", shorten, "replica-short"),
		breaks("a hole", func(s story) { remove(&s.Replicas[0].Log, 1) }, "replicas-differ"),
		breaks("diverged", func(s story) {
			s.topic(history.Topic{MayFork: true}).Replicas[0].Entries[3].Record = s.Sends[0].Record
		}, "replicas-differ"),
	)
}

func TestGroupsSkipNothing(t *testing.T) {
	judge(t,
		breaks("skipped", func(s story) { s.group().Processed = slices.Delete(s.group().Processed, 1, 2) }, "group-skipped"),
		breaks("committed and never processed", func(s story) { s.group().Processed = s.group().Processed[:3] }, "committed-unprocessed"),
		breaks("committed before it was processed", func(s story) { s.group().Processed[3].At = 40 }, "committed-unprocessed"),
		allowed("processed again", func(s story) {
			again := s.group().Processed[1]
			again.At = 25
			s.group().Processed = append(s.group().Processed, again)
		}),
		allowed("deleted first", func(s story) { s.trim(false).group().Processed = s.group().Processed[2:] }),
	)
}

func TestOnlyOwnersCommitAndCommitsLast(t *testing.T) {
	judge(t,
		breaks("stale", func(s story) { s.StaleCommits = []history.StaleCommit{{Accepted: true}} }, "stale-commit"),
		allowed("stale and refused", func(s story) { s.StaleCommits = []history.StaleCommit{{}} }),
		breaks("rewound", func(s story) { s.group().Audits[0].Next[partition] = 3 }, "commit-rewound"),
		breaks("forgotten", func(s story) { s.group().Audits[0].Next = nil }, "commit-rewound"),
		breaks("ignored by the next owner", func(s story) {
			again := s.group().Processed[3]
			again.Assigned, again.At = 33, 34
			s.group().Processed = append(s.group().Processed, again)
		}, "commit-ignored"),
		allowed("looked up by another client", func(s story) { s.group().Audits[0].Client, s.group().Audits[0].Next = 1, nil }),
		allowed("looked up meanwhile", func(s story) { s.group().Audits[0] = history.Audit{Began: 29, Ended: 32} }),
	)
}

func TestAClusterMustHeal(t *testing.T) {
	judge(t, breaks("unsettled", func(s story) { s.Unsettled, s.Final = "a move has not ended", nil }, "not-healed"))
}
