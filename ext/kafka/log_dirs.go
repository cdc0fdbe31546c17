package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/replica"
)

func (c *call) describeLogDirs(req *kmsg.DescribeLogDirsRequest, resp *kmsg.DescribeLogDirsResponse) {
	if resp.ErrorCode = codeOf(c.mayUseCluster(replog.OpDescribe)); resp.ErrorCode != 0 {
		return
	}
	stats := c.node.Stats()
	if !c.reserve(2 * stats.Replicas * replyEntryBytes) {
		return
	}
	wanted := selectionOf(req.Topics, func(t kmsg.DescribeLogDirsRequestTopic) (string, []int32) { return t.Topic, t.Partitions })
	logs := c.broker.Logs()
	slices.SortFunc(logs, func(a, b replica.LogStats) int {
		return cmp.Or(slices.Compare(a.Partition.Topic[:], b.Partition.Topic[:]), cmp.Compare(a.Partition.Partition, b.Partition.Partition))
	})
	for _, d := range stats.Dirs {
		dir := kmsg.NewDescribeLogDirsResponseDir()
		if dir.Dir = d.Path; d.TotalBytes > 0 {
			dir.TotalBytes, dir.UsableBytes = d.TotalBytes, d.FreeBytes
		}
		if d.State == replog.DirFailed {
			dir.ErrorCode = kafkaStorageError
		} else {
			dir.Topics = c.logsIn(d.Path, logs, wanted)
		}
		resp.Dirs = append(resp.Dirs, dir)
	}
}

func (c *call) logsIn(dir string, sorted []replica.LogStats, wanted selection) (topics []kmsg.DescribeLogDirsResponseDirTopic) {
	for _, l := range sorted {
		t := c.image.TopicByID(l.Partition.Topic)
		if l.Dir != dir || t == nil || !wanted.has(t.Name, l.Partition.Partition) {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != t.Name {
			topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: t.Name})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: l.Partition.Partition, Size: l.Bytes})
	}
	return topics
}
