package replica

// Survey is what a node's directories hold and remember, for tools that work on a stopped node.
type Survey struct {
	Logs []SurveyedLog
	// Deleted are the last topics whose logs the node was told to delete.
	Deleted []TopicID
}

// SurveyedLog is a replica, with what it was last told. That is empty if its manifest was lost.
type SurveyedLog struct {
	Status
	Replicas []NodeID
	Memo     TopicMemo
}

// TopicMemo is the controller's own description of a topic. It is on disk before the first of the
// topic's records, so that the topic can be brought back if the metadata is lost.
type TopicMemo struct {
	// Version is one of the metadata in which Data was true.
	Version int64
	Data    []byte
}

// Survey describes every log that the Manager holds.
func (m *Manager) Survey() (s Survey) {
	for _, p := range m.all() {
		p.mu.Lock()
		status := Status{Partition: p.id, Condition: p.condition, LastEpoch: p.log.LastEpoch(), End: p.log.End()}
		s.Logs = append(s.Logs, SurveyedLog{Status: status, Replicas: p.replicas, Memo: p.memo})
		p.mu.Unlock()
	}
	for _, d := range m.dirs {
		s.Deleted = append(s.Deleted, d.currentLineage().Deleted...)
	}
	return s
}
