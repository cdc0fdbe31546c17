package replica

// Survey describes every log that the Manager holds, for tools that work on a stopped node.
func (m *Manager) Survey() []Status {
	var all []Status
	for _, p := range m.all() {
		p.mu.Lock()
		all = append(all, Status{Partition: p.id, Condition: p.condition, LastEpoch: p.log.LastEpoch(), End: p.log.End()})
		p.mu.Unlock()
	}
	return all
}
