package log

// Size returns the bytes in the log's segments.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return totalBytes(l.state.segments)
}

// SpaceReporter is a [Storage] that can tell how much room it has. [Disk] is one on Linux and macOS.
type SpaceReporter interface {
	// Space returns the size of the file system that holds dir, and how much more the process can write there.
	Space(dir string) (total, free int64, err error)
}
