//go:build !linux

package log

import "os"

// syncOSFile relies on package os for the strongest flush: F_FULLFSYNC on macOS, FlushFileBuffers
// on Windows and fsync elsewhere.
func syncOSFile(f *os.File) error { return f.Sync() }
