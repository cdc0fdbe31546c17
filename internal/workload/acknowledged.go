package workload

import "github.com/replog/replog/internal/history"

// Acknowledged returns the topic that must keep everything, and for each of its partitions the
// offset after the last record that has been acknowledged with acks=all so far.
func (w *Workload) Acknowledged() (topic string, ends map[int32]int64) {
	topic, ends = w.topics[0].name, map[int32]int64{}
	w.record.update(func(h *history.History, _ history.Tick) {
		for i := range h.Sends {
			if s := &h.Sends[i]; s.Topic == topic && s.Durable && s.Outcome == history.Written {
				ends[s.Partition] = max(ends[s.Partition], s.Offset+1)
			}
		}
	})
	return topic, ends
}
