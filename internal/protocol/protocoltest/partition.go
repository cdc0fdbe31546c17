package protocoltest

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// partition is a log in which everything is committed.
type partition struct {
	start, end int64
	batches    []log.Batch
}

// Batch encodes a batch with the given values, each dated as many milliseconds after 1970 as its
// index plus firstMilli.
func Batch(compression log.Compression, firstMilli int64, values ...string) log.Batch {
	var b log.Builder
	for i, v := range values {
		b.Add(log.Record{UnixMilli: firstMilli + int64(i), Value: []byte(v)})
	}
	batch, _ := b.Finish(log.NewCodec(), compression, nil) // fails only if empty or huge
	return batch
}

// Compacted returns a batch that covers span offsets, but has records only for the first few.
func Compacted(span int32, values ...string) log.Batch {
	b := Batch(log.NoCompression, 0, "")[:log.BatchHeaderBytes]
	if len(values) > 0 {
		b = Batch(log.NoCompression, 0, values...)
	}
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[23:], uint32(span-1))
	binary.BigEndian.PutUint32(b[57:], uint32(len(values)))
	b.SetProducer(b.Producer()) // for the checksum
	return b
}

// Write appends one batch. Each record's time, in milliseconds, is its offset.
func (c *Cluster) Write(tp replica.TopicPartition, values ...string) {
	c.edit(tp, func(p *partition, epoch int32) { p.append(Batch(log.NoCompression, p.end, values...), epoch) })
}

// WriteBatch appends a copy of b, unchecked.
func (c *Cluster) WriteBatch(tp replica.TopicPartition, b log.Batch) {
	c.edit(tp, func(p *partition, epoch int32) { p.append(slices.Clone(b), epoch) })
}

// Skip leaves n offsets without a batch.
func (c *Cluster) Skip(tp replica.TopicPartition, n int64) {
	c.edit(tp, func(p *partition, _ int32) { p.end += n })
}

// Truncate drops the batches from the one at offset on.
func (c *Cluster) Truncate(tp replica.TopicPartition, offset int64) {
	c.edit(tp, func(p *partition, _ int32) { p.batches, p.end = p.batches[:p.find(offset)], offset })
}

// DeleteBefore moves the partition's start.
func (c *Cluster) DeleteBefore(tp replica.TopicPartition, offset int64) {
	c.edit(tp, func(p *partition, _ int32) { p.start = offset })
}

func (c *Cluster) edit(tp replica.TopicPartition, change func(p *partition, epoch int32)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.image.topics[tp.Topic]
	change(c.logs[replica.PartitionID{Topic: t.ID, Partition: tp.Partition}], t.Partitions[tp.Partition].LeaderEpoch)
	c.announce()
}

func (p *partition) append(b log.Batch, epoch int32) {
	binary.BigEndian.PutUint64(b, uint64(p.end))
	binary.BigEndian.PutUint32(b[12:], uint32(epoch))
	p.batches, p.end = append(p.batches, b), b.NextOffset()
}

// find returns the index of the first batch that reaches past offset.
func (p *partition) find(offset int64) int {
	return sort.Search(len(p.batches), func(i int) bool { return p.batches[i].NextOffset() > offset })
}

func (p *partition) epochEnd(epoch int32) (end replica.EpochEnd) {
	i := sort.Search(len(p.batches), func(i int) bool { return p.batches[i].LeaderEpoch() > epoch })
	if end.Offset = p.end; i < len(p.batches) {
		end.Offset = p.batches[i].BaseOffset()
	}
	if i > 0 {
		end.Epoch = p.batches[i-1].LeaderEpoch()
	}
	return end
}

func (p *partition) read(want replica.FetchPartition, maxBytes int, first bool) replica.FetchResult {
	result := replica.FetchResult{Start: p.start, HighWatermark: p.end}
	if want.LastEpoch != replica.NoEpoch && want.Offset > p.start {
		if end := p.epochEnd(want.LastEpoch); end.Epoch != want.LastEpoch || end.Offset < want.Offset {
			result.Fork = &end
			return result
		}
	}
	if want.Offset < p.start || want.Offset > p.end {
		result.Err = replica.ErrOffsetOutOfRange
		return result
	}
	var found []log.Batch
	for _, b := range p.batches[p.find(want.Offset):] {
		if maxBytes -= len(b); maxBytes < 0 && (len(found) > 0 || !first) {
			break
		}
		found = append(found, b)
	}
	result.Batches = slices.Concat(found...)
	return result
}

// offset takes each record's time to be its offset.
func (p *partition) offset(req replica.OffsetRequest) replica.OffsetResult {
	result := replica.OffsetResult{Offset: p.end}
	switch req.Kind {
	case replica.OffsetStart:
		result.Offset = p.start
	case replica.OffsetAtTime:
		result.Offset = min(max(req.UnixMilli, p.start), p.end)
	}
	if i := p.find(result.Offset - 1); result.Offset > 0 && i < len(p.batches) {
		result.LastEpoch = p.batches[i].LeaderEpoch()
	}
	return result
}
