package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
)

// offsetCommit refuses partition by partition, and stores the rest together.
func (c *call) offsetCommit(req *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse) {
	commit := coordinator.CommitRequest{Membership: membership(req.Group, req.MemberID, req.InstanceID, req.Generation)}
	refused := c.mayUseGroup(replog.OpRead, req.Group)
	for _, asked := range req.Topics {
		t := c.topic(replog.OpRead, asked.Topic)
		topic := kmsg.OffsetCommitResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			offset, err := t.offset(p)
			if err = cmp.Or(refused, err); err == nil {
				commit.Offsets = append(commit.Offsets, offset)
			}
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: codeOf(err)})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	if len(commit.Offsets) == 0 {
		return
	}
	ctx, cancel := c.within(0)
	defer cancel()
	code := groupCode(coded(c.broker.CommitOffsets(ctx, commit), replog.ErrMessageTooLarge, invalidCommitOffsetSize))
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			topic.Partitions[i].ErrorCode = cmp.Or(topic.Partitions[i].ErrorCode, code)
		}
	}
}

func (t target) offset(p kmsg.OffsetCommitRequestTopicPartition) (coordinator.Offset, error) {
	_, err := t.partition(p.Partition)
	switch {
	case err != nil:
		return coordinator.Offset{}, err
	case len(text(p.Metadata)) > coordinator.MaxOffsetMetadataBytes:
		return coordinator.Offset{}, refuse(offsetMetadataTooLarge, "the metadata is too large")
	case p.Offset < 0:
		return coordinator.Offset{}, refuse(offsetOutOfRange, "the offset is negative")
	}
	return coordinator.Offset{
		Partition: replog.TopicPartition{Topic: t.Name, Partition: p.Partition},
		At:        p.Offset, TopicID: t.ID, LeaderEpoch: nativeEpoch(p.LeaderEpoch), Metadata: text(p.Metadata),
	}, nil
}

// offsetFetch works in the form of version 8, which asks for many groups at once.
func (c *call) offsetFetch(req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	if req.Version >= 8 {
		for _, group := range distinct(req.Groups, func(g kmsg.OffsetFetchRequestGroup) string { return g.Group }) {
			resp.Groups = append(resp.Groups, c.groupOffsets(group))
		}
		return
	}
	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	if req.Topics != nil || req.Version < 2 {
		asked.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, t := range req.Topics {
		asked.Topics = append(asked.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	group := c.groupOffsets(asked)
	resp.ErrorCode = group.ErrorCode
	for _, t := range group.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// groupOffsets puts a failure on each partition too, where some clients alone look for it.
func (c *call) groupOffsets(req kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	var offsets []coordinator.Offset
	resp := kmsg.OffsetFetchResponseGroup{Group: req.Group}
	everything := req.Topics == nil
	if everything && !c.survey() {
		return resp
	}
	resp.ErrorCode = groupCode(c.atCoordinator(replog.OpDescribe, req.Group, func(ctx context.Context) (err error) {
		offsets, err = c.broker.CommittedOffsets(ctx, req.Group)
		return err
	}))
	if resp.ErrorCode == coordinatorNotAvailable { // Many versions of Java's consumer give up on that here.
		resp.ErrorCode = notCoordinator
	}
	committed, all := c.current(offsets)
	if everything {
		req.Topics = all
	}
	answered := map[replog.TopicPartition]bool{}
	for _, asked := range req.Topics {
		code := cmp.Or(resp.ErrorCode, codeOf(c.mayUseTopic(replog.OpDescribe, asked.Topic)))
		if everything && code != 0 {
			continue
		}
		topic := kmsg.OffsetFetchResponseGroupTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			tp := replog.TopicPartition{Topic: asked.Topic, Partition: p}
			answer := kmsg.OffsetFetchResponseGroupTopicPartition{Partition: p, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code}
			if o, found := committed[tp]; found && code == 0 {
				answer.Offset, answer.LeaderEpoch, answer.Metadata = o.At, kafkaEpoch(o.LeaderEpoch), &o.Metadata
			}
			if !answered[tp] {
				topic.Partitions, answered[tp] = append(topic.Partitions, answer), true
			}
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// current leaves out the offsets of deleted topics, which a client would apply to a later topic of
// the same name. It returns the rest by partition, and as a request for them all.
func (c *call) current(sorted []coordinator.Offset) (offsets map[replog.TopicPartition]coordinator.Offset, all []kmsg.OffsetFetchRequestGroupTopic) {
	c.image, _ = c.broker.Metadata() // no older than the commits
	offsets = make(map[replog.TopicPartition]coordinator.Offset, len(sorted))
	for _, o := range sorted {
		if t := c.image.Topic(o.Partition.Topic); t == nil || t.ID != cmp.Or(o.TopicID, t.ID) {
			continue
		}
		if len(all) == 0 || all[len(all)-1].Topic != o.Partition.Topic {
			all = append(all, kmsg.OffsetFetchRequestGroupTopic{Topic: o.Partition.Topic})
		}
		last := &all[len(all)-1]
		offsets[o.Partition], last.Partitions = o, append(last.Partitions, o.Partition.Partition)
	}
	return offsets, all
}

func (c *call) offsetDelete(req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) {
	var doomed, spared []replog.TopicPartition
	codes := map[replog.TopicPartition]int16{}
	for _, asked := range req.Topics {
		t := c.topic(replog.OpRead, asked.Topic)
		for _, p := range asked.Partitions {
			tp := replog.TopicPartition{Topic: asked.Topic, Partition: p.Partition}
			_, err := t.partition(p.Partition)
			if codes[tp] = codeOf(err); err == nil {
				doomed = append(doomed, tp)
			}
		}
	}
	resp.ErrorCode = groupCode(c.atCoordinator(replog.OpDelete, req.Group, func(ctx context.Context) (err error) {
		spared, err = c.broker.DeleteOffsets(ctx, req.Group, doomed)
		return err
	}))
	if resp.ErrorCode != 0 {
		return
	}
	for _, tp := range spared {
		codes[tp] = groupSubscribedToTopic
	}
	for _, asked := range req.Topics {
		topic := kmsg.OffsetDeleteResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			code := codes[replog.TopicPartition{Topic: asked.Topic, Partition: p.Partition}]
			topic.Partitions = append(topic.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
		}
		resp.Topics = append(resp.Topics, topic)
	}
}
