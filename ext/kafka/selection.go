package kafka

import "github.com/replog/replog"

// selection is the partitions that a request lists. A null list, and so a nil selection, means all.
type selection map[replog.TopicPartition]bool

func selectionOf[T any](topics []T, fields func(T) (string, []int32)) selection {
	if topics == nil {
		return nil
	}
	s := selection{}
	for _, t := range topics {
		name, partitions := fields(t)
		for _, p := range partitions {
			s[replog.TopicPartition{Topic: name, Partition: p}] = true
		}
	}
	return s
}

func (s selection) has(topic string, partition int32) bool {
	return s == nil || s[replog.TopicPartition{Topic: topic, Partition: partition}]
}
