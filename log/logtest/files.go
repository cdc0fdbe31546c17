package logtest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
)

func fileChecks() []check {
	return []check{
		{"BytesOutliveTheHandle", bytesOutliveTheHandle},
		{"CreateEmptiesAnExistingFile", createEmptiesAnExistingFile},
		{"HandlesShareUnsyncedBytes", handlesShareUnsyncedBytes},
		{"ReadsPastTheEndGiveEOF", readsPastTheEndGiveEOF},
		{"GapsReadAsZeros", gapsReadAsZeros},
		{"WritesCopyTheirInput", writesCopyTheirInput},
		{"NegativePositionsFail", negativePositionsFail},
		{"ClosedFilesFail", closedFilesFail},
		{"RandomEditsMatchAByteSlice", randomEditsMatchAByteSlice},
		{"ConcurrentUseOfOneFile", concurrentUseOfOneFile},
	}
}

func bytesOutliveTheHandle(s subject) {
	f := s.create("a", "hello world")
	s.write(f, "W", 6)
	s.must(f.Sync())
	s.must(f.Close())
	s.wantFile("a", "hello World")
}

func createEmptiesAnExistingFile(s subject) {
	s.put("a", "old content")
	s.wantContent(s.create("a", ""), "")
}

func handlesShareUnsyncedBytes(s subject) {
	first := s.create("a", "one")
	second, err := s.Open(s.path("a"))
	s.must(err)
	s.write(second, " two", 3)
	s.must(second.Close())
	s.wantContent(first, "one two")
}

func readsPastTheEndGiveEOF(s subject) {
	f := s.create("a", "abcdef")
	for off, want := range map[int64]string{4: "ef", 6: "", 1000: ""} {
		p := make([]byte, 4)
		//nolint:errorlint // Callers of an io.ReaderAt may compare with io.EOF, so it must not be wrapped.
		if n, err := f.ReadAt(p, off); err != io.EOF || string(p[:n]) != want {
			s.Fatalf("ReadAt at %d gave %q and %v, want %q and io.EOF", off, p[:n], err, want)
		}
	}
}

func gapsReadAsZeros(s subject) {
	f := s.create("a", "abcdef")
	s.must(f.Truncate(2))
	s.wantContent(f, "ab")
	s.must(f.Truncate(4))
	s.write(f, "z", 6)
	s.wantContent(f, "ab\x00\x00\x00\x00z")
}

func writesCopyTheirInput(s subject) {
	f := s.create("a", "")
	p := []byte("kept")
	_, err := f.WriteAt(p, 0)
	s.must(err)
	clear(p)
	s.wantContent(f, "kept")
}

func negativePositionsFail(s subject) {
	f := s.create("a", "abc")
	_, err := f.ReadAt(make([]byte, 1), -1)
	s.wantFailure("ReadAt(-1)", err)
	_, err = f.WriteAt([]byte("x"), -1)
	s.wantFailure("WriteAt(-1)", err)
	s.wantFailure("Truncate(-1)", f.Truncate(-1))
	s.wantContent(f, "abc")
}

func closedFilesFail(s subject) {
	f := s.create("a", "abc")
	s.must(f.Close())
	_, err := f.ReadAt(make([]byte, 1), 0)
	s.wantFailure("ReadAt after Close", err)
	_, err = f.WriteAt([]byte("x"), 0)
	s.wantFailure("WriteAt after Close", err)
	_, err = f.Size()
	s.wantFailure("Size after Close", err)
	s.wantFailure("Truncate after Close", f.Truncate(0))
	s.wantFailure("Sync after Close", f.Sync())
	s.wantFile("a", "abc")
}

func randomEditsMatchAByteSlice(s subject) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	f := s.create("a", "")
	var want []byte
	growTo := func(size int) { want = append(want, make([]byte, max(0, size-len(want)))...) }
	for range 60 {
		off := random.IntN(300_000)
		if random.IntN(4) == 0 {
			s.must(f.Truncate(int64(off)))
			growTo(off)
			want = want[:off]
		} else {
			p := make([]byte, 1+random.IntN(1<<random.IntN(18)))
			_, _ = source.Read(p)
			s.write(f, string(p), int64(off))
			growTo(off + len(p))
			copy(want[off:], p)
		}
		s.wantContent(f, string(want))
	}
}

func concurrentUseOfOneFile(s subject) {
	const writers, rounds, blockBytes = 4, 4, 1000
	f := s.create("a", "")
	failures := make([]error, writers)
	var round strings.Builder
	var wg sync.WaitGroup
	for w := range writers {
		block := bytes.Repeat([]byte{'a' + byte(w)}, blockBytes)
		round.Write(block)
		wg.Go(func() {
			for r := range rounds {
				off, got := int64(r*writers+w)*blockBytes, make([]byte, blockBytes)
				_, err := f.WriteAt(block, off)
				failures[w] = errors.Join(failures[w], err, f.Sync())
				if _, _ = f.ReadAt(got, off); !bytes.Equal(got, block) {
					failures[w] = errors.Join(failures[w], fmt.Errorf("block at %d does not read back", off))
				}
			}
		})
	}
	wg.Wait()
	s.must(errors.Join(failures...))
	s.wantContent(f, strings.Repeat(round.String(), rounds))
}
