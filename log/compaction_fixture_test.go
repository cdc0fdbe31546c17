package log

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// atOnce is a TombstoneAge that has passed whatever the clock does.
const atOnce = -time.Hour

func batchWith(p *Producer, compression Compression, records ...Record) Batch {
	var builder Builder
	for _, r := range records {
		builder.Add(r)
	}
	var codec *Codec
	if compression != NoCompression {
		codec = NewCodec()
	}
	b, err := builder.Finish(codec, compression, p)
	if err != nil {
		panic(err)
	}
	return b
}

// pairs makes a batch from "key=value", "key" for a tombstone and "=value" for no key.
func pairs(p *Producer, texts ...string) Batch {
	records := make([]Record, len(texts))
	for i, text := range texts {
		key, value, hasValue := strings.Cut(text, "=")
		if key != "" {
			records[i].Key = []byte(key)
		}
		if hasValue {
			records[i].Value = []byte(value)
		}
	}
	return batchWith(p, NoCompression, records...)
}

// put appends a batch for each of the pairs.
func (f *fixture) put(texts ...string) {
	for _, text := range texts {
		f.append(pairs(nil, text), max(f.LastEpoch(), 1))
	}
}

// cycle returns n pairs that go round the given number of keys.
func cycle(n, keys int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprintf("k%d=%d", i%keys, i)
	}
	return texts
}

func recordsOf(t require.TestingT, batches []Batch, from int64) []Record {
	codec, records := NewCodec(), []Record{}
	for _, b := range batches {
		for r, err := range codec.Records(b) {
			require.NoError(t, err)
			if r.Offset >= from {
				records = append(records, r)
			}
		}
	}
	return records
}

func (f *fixture) records() []Record { return recordsOf(f.t, f.contents(), f.Start()) }

// texts returns the log's records as pairs takes them.
func (f *fixture) texts() (texts []string) {
	for _, r := range f.records() {
		text := string(r.Key)
		if r.Value != nil {
			text += "=" + string(r.Value)
		}
		texts = append(texts, text)
	}
	return texts
}

// survivors is compaction done the plain way.
func survivors(records []Record, upTo, tombstonesBefore int64) []Record {
	latest := map[string]int64{}
	for _, r := range records {
		if r.Key != nil && r.Offset < upTo {
			latest[string(r.Key)] = r.Offset
		}
	}
	return slices.DeleteFunc(slices.Clone(records), func(r Record) bool {
		return r.Key != nil && (latest[string(r.Key)] > r.Offset || r.Value == nil && r.Offset < tombstonesBefore)
	})
}

// everything lets a pass take all that is in the log now, and keep tombstones for an hour.
func (f *fixture) everything() Compaction {
	return Compaction{Committed: f.End(), TombstonesBefore: math.MaxInt64, TombstoneAge: time.Hour}
}

func (f *fixture) compact() { require.NoError(f.t, f.Compact(context.Background(), f.everything())) }

// onFirst runs do before the first operation of a kind on a file with a suffix.
func (f *fixture) onFirst(kind Op, suffix string, do func()) {
	f.disk.Intercept(func(op Op, name string) error {
		if op == kind && strings.HasSuffix(name, suffix) {
			f.disk.Intercept(nil)
			do()
		}
		return nil
	})
}
