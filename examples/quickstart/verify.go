package main

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/replog/replog"
)

// verifier checks that each line comes back once, unchanged, and in order within its partition.
type verifier struct {
	lines   [][]byte
	seen    []bool
	last    map[int32]int // by partition, the last line read
	missing int
}

func newVerifier(lines [][]byte) *verifier {
	return &verifier{lines: lines, seen: make([]bool, len(lines)), last: map[int32]int{}, missing: len(lines)}
}

func (v *verifier) check(r replog.Record) error {
	n, err := strconv.Atoi(string(r.Key))
	switch {
	case err != nil || n < 0 || n >= len(v.lines):
		return fmt.Errorf("partition %d has a record that was never sent, with key %q", r.Partition, r.Key)
	case v.seen[n]:
		return fmt.Errorf("line %d came back twice", n+1)
	case !bytes.Equal(r.Value, v.lines[n]):
		return fmt.Errorf("line %d came back changed", n+1)
	case n < v.last[r.Partition]:
		return fmt.Errorf("line %d came after line %d in partition %d", n+1, v.last[r.Partition]+1, r.Partition)
	}
	v.seen[n], v.last[r.Partition] = true, n
	v.missing--
	return nil
}
