//go:build !(darwin || dragonfly || freebsd || illumos || linux || netbsd || openbsd || windows)

package log

import (
	"errors"
	"fmt"
	"io"
	"runtime"
)

// lockOSFile refuses, since running unlocked would let two nodes write one log.
func lockOSFile(string) (io.Closer, error) {
	return nil, fmt.Errorf("%w: %s has no flock; supply another log.Storage", errors.ErrUnsupported, runtime.GOOS)
}
