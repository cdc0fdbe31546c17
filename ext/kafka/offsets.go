package kafka

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/replica"
)

// What ListOffsets takes in place of a time.
const (
	latestOffset    = -1
	earliestOffset  = -2
	latestTimestamp = -3 // from version 7
)

// noOffset answers a search that has found no record.
var noOffset = replica.OffsetResult{Offset: -1, UnixMilli: -1}

func (c *call) listOffsets(req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) {
	asks := map[replog.TopicPartition]int{}
	for _, asked := range req.Topics {
		for _, p := range asked.Partitions {
			asks[replog.TopicPartition{Topic: asked.Topic, Partition: p.Partition}]++
		}
	}
	for _, asked := range req.Topics {
		t := c.topic(replog.OpDescribe, asked.Topic)
		topic := kmsg.ListOffsetsResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			answer := kmsg.NewListOffsetsResponseTopicPartition()
			answer.Partition, answer.ErrorCode = p.Partition, invalidRequest
			if asks[replog.TopicPartition{Topic: asked.Topic, Partition: p.Partition}] == 1 {
				found, err := c.listOffset(t, p)
				if answer.ErrorCode = c.offsetCode(err); err == nil {
					// The epoch is the previous record's, since clients check their position by it.
					answer.Offset, answer.Timestamp, answer.LeaderEpoch = found.Offset, found.UnixMilli, kafkaEpoch(found.LastEpoch)
				}
			}
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

func (c *call) offsetCode(err error) int16 {
	code := codeOf(err)
	if code == requestTimedOut || code == offsetNotAvailable && c.version < 5 {
		return leaderNotAvailable
	}
	return code
}

func (c *call) listOffset(t target, p kmsg.ListOffsetsRequestTopicPartition) (replica.OffsetResult, error) {
	id, epoch, err := t.partitionIn(p.Partition, p.CurrentLeaderEpoch)
	req := replica.OffsetRequest{Partition: id, LeaderEpoch: epoch}
	switch {
	case err != nil:
		return noOffset, err
	case p.Timestamp >= 0:
		return c.firstSince(req, p.Timestamp)
	case p.Timestamp == latestTimestamp && c.version >= 7:
		return c.latestRecord(req)
	case p.Timestamp == latestOffset:
		req.Kind = replica.OffsetEnd
	case p.Timestamp == earliestOffset:
		req.Kind = replica.OffsetStart
	default:
		return noOffset, refuse(unsupportedVersion, "timestamp %d has no meaning in this version", p.Timestamp)
	}
	return c.broker.Offset(c.ctx, req)
}

func (c *call) firstSince(req replica.OffsetRequest, unixMilli int64) (replica.OffsetResult, error) {
	req.Kind, req.UnixMilli = replica.OffsetAtTime, unixMilli
	found, err := c.broker.Offset(c.ctx, req)
	if found.UnixMilli < 0 {
		return noOffset, err
	}
	return found, err
}

// latestRecord finds the first record with the highest timestamp, by bisecting the time.
func (c *call) latestRecord(req replica.OffsetRequest) (replica.OffsetResult, error) {
	latest := noOffset
	for ceiling := int64(math.MaxInt64); latest.UnixMilli < ceiling; {
		middle := ceiling - (ceiling-(latest.UnixMilli+1))/2
		found, err := c.firstSince(req, middle)
		switch {
		case err != nil:
			return noOffset, err
		case found == noOffset:
			ceiling = middle - 1
		default:
			latest = found
		}
	}
	return latest, nil
}

// offsetForLeaderEpoch is how a consumer learns whether a new leader has what it has read.
func (c *call) offsetForLeaderEpoch(req *kmsg.OffsetForLeaderEpochRequest, resp *kmsg.OffsetForLeaderEpochResponse) {
	for _, asked := range req.Topics {
		t := c.topic(replog.OpDescribe, asked.Topic)
		topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			answer := kmsg.NewOffsetForLeaderEpochResponseTopicPartition()
			end, err := c.epochEnd(t, p)
			if answer.Partition, answer.ErrorCode = p.Partition, c.offsetCode(err); err == nil {
				answer.LeaderEpoch, answer.EndOffset = end.Epoch, end.Offset
			}
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

func (c *call) epochEnd(t target, p kmsg.OffsetForLeaderEpochRequestTopicPartition) (replica.EpochEnd, error) {
	id, current, err := t.partitionIn(p.Partition, p.CurrentLeaderEpoch)
	if err != nil {
		return replica.EpochEnd{}, err
	}
	end, err := c.broker.Offset(c.ctx, replica.OffsetRequest{Partition: id, LeaderEpoch: current, Kind: replica.OffsetAfterEpoch, Epoch: p.LeaderEpoch})
	switch {
	case p.LeaderEpoch < 0 || p.LeaderEpoch > current:
		return replica.EpochEnd{Epoch: -1, Offset: -1}, err
	case p.LeaderEpoch == current || end.LastEpoch == replica.NoEpoch: // The log has no record of that epoch to go by.
		return replica.EpochEnd{Epoch: p.LeaderEpoch, Offset: end.Offset}, err
	}
	return replica.EpochEnd{Epoch: end.LastEpoch, Offset: end.Offset}, err
}
