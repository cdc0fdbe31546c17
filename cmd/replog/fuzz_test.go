package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// FuzzValuesAndLines reads any text as each kind of flag, and as the input of produce.
func FuzzValuesAndLines(f *testing.F) {
	for _, seed := range []string{
		"0", "4096", "1, 2,3", "64KiB", "1.5 GB/s", "500ms", "1.5d12h", "1=a:9092, 2=[::1]:9093", "Latest", "2026-01-31T12:00:00Z",
		"a\n\nb", "a\r\nb\r\n", "a\rb\r", "\xef\xbb\xbfé\n", "\xff\xfea\x00\n\x00", "\x00\x00\xfe\xff\x00\x00\x00a", "a\x00b\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkQuantities(t, text)
		checkNodes(t, text)
		checkPlace(t, text)
		checkLines(t, text)
	})
}

func checkQuantities(t *testing.T, text string) {
	if size, err := parseRate(text); err == nil {
		require.Positive(t, size)
		again, err := parseSize(sizeText(size))
		require.NoError(t, err)
		require.Equal(t, size, again)
	}
	if d, err := parseDuration(text); err == nil {
		require.Positive(t, d)
		again, err := parseDuration(durationText(d, "forever"))
		require.NoError(t, err)
		require.Equal(t, d, again)
	}
}

func checkNodes(t *testing.T, text string) {
	if ids, err := listOf(parseNodeID)(text); err == nil {
		parts := strings.Split(text, ",")
		require.Len(t, ids, len(parts))
		for i, id := range ids {
			require.Positive(t, id)
			require.Equal(t, strings.TrimLeft(strings.TrimSpace(parts[i]), "+0"), strconv.Itoa(int(id)))
		}
	}
	voters, err := parseVoters(text)
	if err != nil {
		require.Empty(t, voters)
		return
	}
	require.Len(t, voters, strings.Count(text, ",")+1)
	var pairs []string
	for id, addr := range voters {
		require.Positive(t, id)
		pairs = append(pairs, fmt.Sprintf("%d=%s", id, addr))
	}
	again, err := parseVoters(strings.Join(pairs, ","))
	require.NoError(t, err)
	require.Equal(t, voters, again)
}

func checkPlace(t *testing.T, text string) {
	p, err := parsePlace(text)
	offset, notNumber := strconv.ParseInt(text, 10, 64)
	switch {
	case notNumber == nil && offset >= 0:
		require.NoError(t, err)
		require.Equal(t, place{offset: &offset}, p)
	case strings.EqualFold(text, "latest"):
		require.NoError(t, err)
		require.Equal(t, place{latest: true}, p)
	case err != nil:
		require.Zero(t, p)
	default:
		require.Equal(t, place{time: p.time}, p)
	}
}

// splitLines reports false for input that is refused as UTF-16 without a byte-order mark.
func splitLines(t *testing.T, r io.Reader, raw bool) (lines []string, ok bool) {
	for reader := newLineReader(r, raw); ; {
		line, err := reader.next()
		if errors.Is(err, io.EOF) || errors.Is(err, errBareUTF16) {
			return lines, errors.Is(err, io.EOF)
		}
		require.NoError(t, err)
		require.NotContains(t, string(line), "\n")
		lines = append(lines, string(line))
	}
}

func checkLines(t *testing.T, text string) {
	raw, ok := splitLines(t, strings.NewReader(text), true)
	require.True(t, ok)
	require.Equal(t, strings.TrimSuffix(text, "\n"), strings.Join(raw, "\n"))

	lines, ok := splitLines(t, strings.NewReader(text), false)
	trickled, trickledOK := splitLines(t, iotest.OneByteReader(strings.NewReader(text)), false)
	require.Equal(t, ok, trickledOK)
	require.Equal(t, lines, trickled, "how the input arrives makes no difference")
	if !utf8.ValidString(text) || strings.HasPrefix(text, "\uFEFF") {
		return
	}
	if !strings.ContainsAny(text, "\r\x00") {
		require.Equal(t, raw, lines)
	}
	wide, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	decoded, _ := splitLines(t, strings.NewReader(wide), false)
	require.Equal(t, lines, decoded, "nor does its encoding")
}
