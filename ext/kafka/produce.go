package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

const (
	// magicAt is where every format of records states its version.
	magicAt = 16
	// zstdVersion is the first of Produce whose clients may use that codec.
	zstdVersion = 7
	// storageErrorVersion is the first of Produce whose clients know that code.
	storageErrorVersion = 4
)

// appended is one partition's part of a Produce.
type appended struct {
	id      replica.PartitionID
	pending *replica.Pending
	err     error
	answer  *kmsg.ProduceResponseTopicPartition
}

// produce appends at once, so that a client's pipelined requests share syncs and round trips.
func (c *call) produce() func() (kmsg.Response, error) {
	req, _ := c.request.(*kmsg.ProduceRequest)
	resp, _ := req.ResponseKind().(*kmsg.ProduceResponse)
	ctx, cancel := c.within(req.TimeoutMillis)
	acks, refused := acksOf(req)
	var appends []appended
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	for i, asked := range req.Topics {
		t := target{err: refused}
		if refused == nil {
			t = c.changeableTopic(replog.OpWrite, asked.Topic)
		}
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: asked.Topic, Partitions: make([]kmsg.ProduceResponseTopicPartition, len(asked.Partitions))}
		for j, p := range asked.Partitions {
			a := appended{answer: &resp.Topics[i].Partitions[j]}
			a.answer.Default()
			a.answer.Partition = p.Partition
			if a.id, a.err = t.partition(p.Partition); a.err == nil {
				a.pending, a.err = c.append(ctx, a.id, acks, p.Records)
			}
			appends = append(appends, a)
		}
	}
	return func() (kmsg.Response, error) {
		defer cancel()
		for _, a := range appends {
			if acks != replog.AcksNone {
				c.settle(ctx, a)
			} else if a.err != nil { // Only a closed connection makes such a client look for the new leader.
				return nil, fmt.Errorf("a write with acks=0 failed: %w", a.err)
			}
		}
		if acks == replog.AcksNone {
			return nil, nil
		}
		return resp, nil
	}
}

func acksOf(req *kmsg.ProduceRequest) (replog.Acks, error) {
	var err error
	if text(req.TransactionID) != "" {
		err = errTransactions
	}
	switch req.Acks {
	case -1:
		return replog.AcksAll, err
	case 1:
		return replog.AcksLeader, err
	case 0:
		return replog.AcksNone, err
	}
	return replog.AcksAll, refuse(invalidRequiredAcks, "acks is %d: choose -1, 1 or 0", req.Acks)
}

func (c *call) append(ctx context.Context, id replica.PartitionID, acks replog.Acks, records []byte) (pending *replica.Pending, err error) {
	if err := ctx.Err(); err != nil { // A request can hold more batches than there is time to expand.
		return nil, err
	}
	req := replica.AppendRequest{Partition: id, Acks: acks}
	if req.Batch, err = c.soleBatch(records); err == nil {
		pending, err = c.broker.Append(ctx, req)
	}
	if errors.Is(err, log.ErrInvalidBatch) && req.Batch != nil {
		if req.Batch.Verify() != nil {
			err = refusal{corruptMessage, err}
		} else if mended, _ := c.codec.MendTimestamp(req.Batch); mended {
			pending, err = c.broker.Append(ctx, req)
		}
	}
	return pending, c.inSequence(id, req.Batch.Producer(), err)
}

// inSequence notes how a batch has fared. One that follows a refused batch is merely out of order:
// clients take an unknown producer to mean that the partition has forgotten them. The refused one,
// sent again, is never told that, since they take it as final.
func (c *call) inSequence(id replica.PartitionID, batch log.Producer, err error) error {
	if first, broken := c.broken[id]; err != nil && broken && first.ID == batch.ID && first.Epoch == batch.Epoch && first.Sequence < batch.Sequence {
		return coded(err, log.ErrUnknownProducer, outOfOrderSequenceNumber)
	}
	if delete(c.broken, id); err != nil && len(c.broken) < maxBroken {
		c.broken[id] = batch
	}
	return err
}

// maxBroken bounds the partitions of which a connection remembers a refusal.
const maxBroken = 1024

func (c *call) soleBatch(records []byte) (log.Batch, error) {
	if len(records) > magicAt && records[magicAt] < 2 {
		code := invalidRecord
		if c.version < 3 {
			code = unsupportedForMessageFormat
		}
		return nil, refuse(code, "message format %d is not supported: the client must speak Kafka 0.11 or later", records[magicAt])
	}
	batch, rest, err := log.NextBatch(records)
	switch {
	case len(records) == 0 || err == nil && len(rest) > 0:
		return nil, refuse(invalidRecord, "a request must have exactly one batch for each partition")
	case err != nil:
		return nil, refusal{corruptMessage, err}
	case batch.Compression() == log.Zstd && c.version < zstdVersion:
		return nil, refuse(unsupportedCompressionType, "zstd needs version %d of Produce", zstdVersion)
	}
	return batch, nil
}

// settle waits for an append's acks, and fills in its answer.
func (c *call) settle(ctx context.Context, a appended) {
	if a.err == nil {
		a.answer.BaseOffset, a.err = a.pending.Wait(ctx)
		a.err = coded(a.err, replog.ErrNotEnoughReplicas, notEnoughReplicasAfterAppend)
	}
	if a.answer.ErrorCode, a.answer.ErrorMessage = explain(a.err); a.err != nil {
		a.answer.BaseOffset = -1
	}
	if a.answer.ErrorCode == kafkaStorageError && c.version < storageErrorVersion {
		a.answer.ErrorCode = notLeaderOrFollower
	}
	// From the start offset, a forgotten producer learns that it may begin again.
	if a.err == nil || errors.Is(a.err, log.ErrUnknownProducer) {
		if start, err := c.broker.Offset(ctx, replica.OffsetRequest{Partition: a.id, Kind: replica.OffsetStart}); err == nil {
			a.answer.LogStartOffset = start.Offset
		}
	}
}

// initProducerID needs no allocator: IDs are random, as those of native producers are.
func (c *call) initProducerID(req *kmsg.InitProducerIDRequest, resp *kmsg.InitProducerIDResponse) {
	if req.TransactionalID != nil {
		resp.ErrorCode, resp.ProducerEpoch = codeOf(errTransactions), -1
		return
	}
	resp.ProducerID = rand.Int64()
}
