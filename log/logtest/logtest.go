// Package logtest checks that an implementation of log.Storage behaves as logs need it to. It sees
// a storage only through that interface, so it cannot tell whether synced data outlives a crash.
package logtest

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/replog/replog/log"
)

// TestStorage runs the conformance checks as subtests of t. Each calls open for a storage, and for
// an existing, empty directory in it.
func TestStorage(t *testing.T, open func(t *testing.T) (s log.Storage, emptyDir string)) {
	for _, c := range slices.Concat(fileChecks(), nameChecks()) {
		t.Run(c.name, func(t *testing.T) {
			s, dir := open(t)
			c.run(subject{T: t, Storage: s, dir: dir})
		})
	}
}

type check struct {
	name string
	run  func(s subject)
}

// subject is a storage under test. Its own methods take names relative to dir, and end the test
// at the first surprise.
type subject struct {
	*testing.T
	log.Storage
	dir string
}

func (s subject) path(name string) string { return filepath.Join(s.dir, filepath.FromSlash(name)) }

func (s subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatalf("unexpected error: %v", err)
	}
}

func (s subject) wantError(call string, err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("%s: got error %v, want one matching %q", call, err, want)
	}
}

func (s subject) wantFailure(call string, err error) {
	s.Helper()
	if err == nil {
		s.Fatalf("%s succeeded, want an error", call)
	}
}

// create returns a new file holding content, open until the test ends.
func (s subject) create(name, content string) log.File {
	s.Helper()
	f, err := s.Create(s.path(name))
	s.must(err)
	s.Cleanup(func() { _ = f.Close() })
	s.write(f, content, 0)
	return f
}

// put leaves a closed file holding content.
func (s subject) put(name, content string) {
	s.Helper()
	s.must(s.create(name, content).Close())
}

func (s subject) write(f log.File, content string, off int64) {
	s.Helper()
	n, err := f.WriteAt([]byte(content), off)
	s.must(err)
	if n != len(content) {
		s.Fatalf("WriteAt wrote %d of %d bytes without an error", n, len(content))
	}
}

func (s subject) wantContent(f log.File, want string) {
	s.Helper()
	size, err := f.Size()
	s.must(err)
	if size != int64(len(want)) {
		s.Fatalf("file has %d bytes, want %d", size, len(want))
	}
	got := slices.Repeat([]byte{0xff}, len(want)) // Not zeros, which would pass for a hole.
	if n, err := f.ReadAt(got, 0); n != len(want) {
		s.Fatalf("ReadAt gave %d of %d bytes: %v", n, len(want), err)
	}
	if string(got) != want {
		s.Fatalf("file holds %.64q, want %.64q", got, want)
	}
}

func (s subject) wantFile(name, want string) {
	s.Helper()
	f, err := s.Open(s.path(name))
	s.must(err)
	defer func() { s.must(f.Close()) }()
	s.wantContent(f, want)
}

func (s subject) wantNames(dir string, want ...string) {
	s.Helper()
	got, err := s.List(s.path(dir))
	s.must(err)
	if !slices.Equal(got, want) {
		s.Fatalf("List(%q) = %q, want %q", dir, got, want)
	}
}
