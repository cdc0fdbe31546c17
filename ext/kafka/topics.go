package kafka

import (
	"cmp"
	"context"
	"iter"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/replica"
)

// useDefault stands for the node's default number of partitions or replicas.
const useDefault = -1

var errRepeated = refuse(invalidRequest, "the request names it more than once")

// once yields the first item of each key, with errRepeated if there are more.
func once[T any, K comparable](items []T, key func(T) K) iter.Seq2[T, error] {
	counts := make(map[K]int, len(items))
	for _, item := range items {
		counts[key(item)]++
	}
	return func(yield func(T, error) bool) {
		for _, item := range distinct(items, key) {
			var err error
			if counts[key(item)] > 1 {
				err = errRepeated
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

func (c *call) createTopics(req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse) {
	ctx, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	var refused error
	if len(req.Topics) > maxCreations {
		refused = refuse(policyViolation, "a request may create at most %d topics", maxCreations)
	} else if !c.reserve(len(req.Topics) * settingsBytes()) {
		return
	}
	for asked, err := range once(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }) {
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic = asked.Topic
		if err = cmp.Or(refused, err); err == nil {
			err = c.createTopic(ctx, asked, req.ValidateOnly, &answer)
		}
		answer.ErrorCode, answer.ErrorMessage = explain(err)
		resp.Topics = append(resp.Topics, answer)
	}
}

func (c *call) createTopic(ctx context.Context, asked kmsg.CreateTopicsRequestTopic, dryRun bool, answer *kmsg.CreateTopicsResponseTopic) error {
	if err := c.mayUseTopic(replog.OpCreate, asked.Topic); err != nil {
		return err
	}
	change, err := creation(asked)
	if err != nil {
		return err
	}
	defaults, err := c.defaultsFor(change.Config)
	if err != nil {
		return refusal{invalidConfig, err}
	}
	var edits []edit
	for _, setting := range asked.Configs {
		edits = append(edits, edit{name: setting.Name, value: setting.Value})
	}
	config, err := edited(defaults, defaults, edits)
	if err != nil {
		return err
	}
	// What is left to the defaults stays so, since some of them follow the replication factor.
	change.Config, change.DryRun = differences(config, defaults, edits).Or(change.Config), dryRun
	if err := c.changeTopic(ctx, change); err != nil {
		return placementError(err, change)
	}
	if answer.NumPartitions, answer.ReplicationFactor = int32(config.Partitions), int16(config.ReplicationFactor); !dryRun {
		answer.TopicID = change.ID
	}
	for _, s := range describeSettings(config, defaults) {
		answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: s.Name, Value: s.Value, Source: int8(s.Source)})
	}
	return nil
}

// creation translates all of a request but its settings.
func creation(asked kmsg.CreateTopicsRequestTopic) (change controller.TopicChange, err error) {
	change = controller.TopicChange{Kind: controller.CreateTopic, Name: asked.Topic, ID: replica.NewTopicID()}
	partitions, factor := int(asked.NumPartitions), int(asked.ReplicationFactor)
	switch err := replica.ValidateTopicName(asked.Topic); {
	case err != nil:
		return change, refusal{invalidTopic, err}
	case asked.Topic == coordinator.Topic:
		return change, refuse(invalidTopic, "topic %q is internal: the first group creates it", asked.Topic)
	case len(asked.ReplicaAssignment) > 0 && (partitions != useDefault || factor != useDefault):
		return change, refuse(invalidRequest, "give the numbers of partitions and replicas, or an assignment, not both")
	case partitions != useDefault && (partitions < 1 || partitions > replica.MaxPartitions):
		return change, refuse(invalidPartitions, "%d partitions: choose 1 to %d, or -1 for the default", partitions, replica.MaxPartitions)
	case factor != useDefault && factor < 1:
		return change, refuse(invalidReplicationFactor, "replication factor %d: choose 1 or more, or -1 for the default", factor)
	}
	change.Config = replog.TopicConfig{Partitions: max(partitions, 0), ReplicationFactor: max(factor, 0)}
	change.Replicas = make([][]replog.NodeID, len(asked.ReplicaAssignment))
	for _, a := range asked.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= len(change.Replicas) || change.Replicas[a.Partition] != nil || len(a.Replicas) == 0 {
			return change, refuse(invalidReplicaAssignment, "an assignment must give replicas to each partition from 0 to %d, once", len(change.Replicas)-1)
		}
		change.Replicas[a.Partition] = nodeIDs(a.Replicas)
		change.Config = replog.TopicConfig{Partitions: len(change.Replicas), ReplicationFactor: len(a.Replicas)}
	}
	return change, nil
}

// placementError gives a code to the controller's refusal of new partitions whose settings are good.
func placementError(err error, change controller.TopicChange) error {
	code := invalidReplicationFactor
	if len(change.Replicas) > 0 {
		code = invalidReplicaAssignment
	}
	return coded(coded(err, replog.ErrInvalidConfig, code), replog.ErrNotEnoughReplicas, code)
}

func (c *call) createPartitions(req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse) {
	ctx, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	for asked, err := range once(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
		if err == nil {
			err = c.growTopic(ctx, asked, req.ValidateOnly)
		}
		answer := kmsg.CreatePartitionsResponseTopic{Topic: asked.Topic}
		answer.ErrorCode, answer.ErrorMessage = explain(err)
		resp.Topics = append(resp.Topics, answer)
	}
}

func (c *call) growTopic(ctx context.Context, asked kmsg.CreatePartitionsRequestTopic, dryRun bool) error {
	t := c.freshTopic(ctx, replog.OpAlter, asked.Topic)
	if t.err != nil {
		return t.err
	}
	if int(asked.Count) <= len(t.Partitions) || asked.Count > replica.MaxPartitions {
		return refuse(invalidPartitions, "topic %q has %d partitions: choose more, up to %d", t.Name, len(t.Partitions), replica.MaxPartitions)
	}
	change := controller.TopicChange{Kind: controller.GrowTopic, Name: t.Name, ID: t.ID, Config: replog.TopicConfig{Partitions: int(asked.Count)}, DryRun: dryRun}
	for _, a := range asked.Assignment {
		change.Replicas = append(change.Replicas, nodeIDs(a.Replicas))
	}
	return placementError(c.changeTopic(ctx, change), change)
}

func (c *call) deleteTopics(req *kmsg.DeleteTopicsRequest, resp *kmsg.DeleteTopicsResponse) {
	ctx, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	key := func(t kmsg.DeleteTopicsRequestTopic) string { return string(t.TopicID[:]) + text(t.Topic) }
	for asked, err := range once(req.Topics, key) {
		answer := kmsg.DeleteTopicsResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID}
		t := target{err: err}
		if err == nil {
			t = c.doomedTopic(ctx, asked)
		}
		if t.err == nil {
			answer.Topic, answer.TopicID = &t.Name, t.ID
			t.err = c.changeTopic(ctx, controller.TopicChange{Kind: controller.DeleteTopic, Name: t.Name, ID: t.ID})
		}
		answer.ErrorCode, answer.ErrorMessage = explain(t.err)
		resp.Topics = append(resp.Topics, answer)
	}
}

func (c *call) doomedTopic(ctx context.Context, asked kmsg.DeleteTopicsRequestTopic) target {
	if byID := asked.TopicID != (replica.TopicID{}); byID == (asked.Topic != nil) {
		return target{err: refuse(invalidRequest, "give a topic's name or its ID, one of the two")}
	} else if !byID {
		return c.freshTopic(ctx, replog.OpDelete, *asked.Topic)
	}
	if err := c.refresh(ctx); err != nil {
		return target{err: err}
	}
	t := c.topicByID(replog.OpDelete, asked.TopicID)
	if t.err != nil {
		return t
	}
	return c.changeableTopic(replog.OpDelete, t.Name)
}

func (c *call) deleteRecords(req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse) {
	ctx, cancel := c.within(req.TimeoutMillis)
	defer cancel()
	for _, asked := range req.Topics {
		t := c.changeableTopic(replog.OpDelete, asked.Topic)
		topic := kmsg.DeleteRecordsResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			start, err := c.deleteBefore(ctx, t, p)
			if err != nil {
				start = noOffset
			}
			code := codeOf(coded(err, replica.ErrOffsetNotAvailable, leaderNotAvailable))
			topic.Partitions = append(topic.Partitions, kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, LowWatermark: start.Offset, ErrorCode: code})
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// deleteBefore returns the partition's new start.
func (c *call) deleteBefore(ctx context.Context, t target, p kmsg.DeleteRecordsRequestTopicPartition) (replica.OffsetResult, error) {
	id, err := t.partition(p.Partition)
	if err == nil && policyOf(t.Config) == "compact" {
		err = refuse(policyViolation, "topic %q is only compacted", t.Name)
	}
	before := replica.OffsetResult{Offset: p.Offset}
	if err == nil && p.Offset == latestOffset {
		before, err = c.broker.Offset(ctx, replica.OffsetRequest{Partition: id, Kind: replica.OffsetEnd})
	}
	if err == nil {
		err = c.broker.DeleteRecords(ctx, replica.DeleteRequest{Partition: id, Before: before.Offset})
	}
	if err != nil {
		return noOffset, coded(err, replog.ErrInvalidConfig, offsetOutOfRange)
	}
	return c.broker.Offset(ctx, replica.OffsetRequest{Partition: id, Kind: replica.OffsetStart})
}
