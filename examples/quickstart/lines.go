package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"unicode/utf16"

	"github.com/replog/replog/log"
)

const (
	// maxFileBytes bounds the file, which is kept in memory to check what comes back.
	maxFileBytes = 1 << 30
	// lineOverhead is room for a line's key and its batch's header.
	lineOverhead = 1 << 10
)

func sampleLines() (lines [][]byte) {
	items := []string{"apples", "pears", "plums", "quinces", "figs"}
	for i := range 2000 {
		lines = append(lines, fmt.Appendf(nil, "order %d: %d kg of %s", i+1, i%9+1, items[i%len(items)]))
	}
	return lines
}

func readLines(name string) ([][]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%q is larger than %d MiB, the most that this example takes", name, maxFileBytes>>20)
	}
	lines := splitLines(withoutByteOrderMark(data))
	if len(lines) == 0 {
		return nil, fmt.Errorf("%q has no lines to write", name)
	}
	for i, line := range lines {
		if limit := log.MaxBatchBytes - lineOverhead; len(line) > limit {
			return nil, fmt.Errorf("line %d of %q has %d bytes, the limit is %d", i+1, name, len(line), limit)
		}
	}
	return lines, nil
}

// withoutByteOrderMark drops the mark, and turns text that it shows to be UTF-16 into UTF-8.
func withoutByteOrderMark(data []byte) []byte {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data) >= 2 && len(data)%2 == 0 && order.Uint16(data) == 0xFEFF {
			units := make([]uint16, len(data)/2)
			for i := range units {
				units[i] = order.Uint16(data[2*i:])
			}
			return []byte(string(utf16.Decode(units[1:])))
		}
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF"))
}

// splitLines takes LF and CRLF as the end of a line, and CR in a file that has no LF. The last
// line needs no end.
func splitLines(data []byte) (lines [][]byte) {
	if !bytes.Contains(data, []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	for line := range bytes.Lines(data) {
		lines = append(lines, bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r")))
	}
	return lines
}

// batchBytesFor returns a batch size limit that fits the longest line.
func batchBytesFor(lines [][]byte) int {
	size := 1 << 20
	for _, line := range lines {
		size = max(size, len(line)+lineOverhead)
	}
	return size
}
