package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/replogtest"
)

func fileWith(t *testing.T, content string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "input.txt")
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	return name
}

func TestQuickStartReadsBackEveryLineAndLeavesNoFiles(t *testing.T) {
	for want, args := range map[string][]string{
		"all 2000 lines": nil,
		"all 1 line:":    {fileWith(t, "only")},
		"all 5 lines":    {fileWith(t, "\uFEFFsame\r\nsame\r\n\r\n"+strings.Repeat("long ", 1<<20)+"\r\nno end")},
	} {
		temp := t.TempDir()
		t.Setenv("TMPDIR", temp)
		var out bytes.Buffer
		require.NoError(t, run(t.Context(), args, &out))
		require.Contains(t, out.String(), want)
		require.Regexp(t, `member 1 read \d+ from partitions \[\d \d\]\n  member 2 read \d+ from partitions \[\d \d\]`, out.String())
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}

func TestUnusableArgumentsAreNamed(t *testing.T) {
	dir := t.TempDir()
	for says, args := range map[string][]string{
		"usage":             {"a", "b"},
		"quickstart [FILE]": {"--help"},
		"missing.txt":       {filepath.Join(dir, "missing.txt")},
		dir:                 {dir},
		"has no lines":      {fileWith(t, "")},
		"line 2 of":         {fileWith(t, "short\n"+strings.Repeat("x", 64<<20))},
	} {
		require.ErrorContains(t, run(t.Context(), args, io.Discard), says)
	}
}

func TestInterruptedQuickStartFails(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, run(ctx, nil, io.Discard), context.Canceled)
}

func TestLinesAreTheSameHoweverTheFileWasSaved(t *testing.T) {
	for _, content := range []string{
		"a\n\né\n", "a\n\né", "a\r\n\r\né\r\n", "a\r\ré\r", "a\r\n\né", "\uFEFFa\n\né\n",
		"\xff\xfea\x00\n\x00\n\x00\xe9\x00", "\xfe\xff\x00a\x00\r\x00\n\x00\n\x00\xe9",
	} {
		lines, err := readLines(fileWith(t, content))
		require.NoError(t, err)
		require.Equal(t, `["a" "" "é"]`, fmt.Sprintf("%q", lines), "%q", content)
	}
}

func TestBytesThatAreNotTextAreKept(t *testing.T) {
	lines, err := readLines(fileWith(t, " caf\xe9\x00\r\t\n"))
	require.NoError(t, err)
	require.Equal(t, [][]byte{[]byte(" caf\xe9\x00\r\t")}, lines)
}

func TestReadingBackFailsOnEachKindOfFault(t *testing.T) {
	// Each record is its partition, key and value, a character each.
	for stored, says := range map[string]string{
		"00a 01b 12c":     "",
		"12c 00a 01b":     "",
		"00a 01b":         "holds 2 records for 3 lines",
		"00a 01b 12c 12c": "holds 4 records for 3 lines",
		"00a 00a 12c":     "line 1 came back twice",
		"00a 10a 12c":     "line 1 came back twice",
		"01b 00a 12c":     "line 1 came after line 2 in partition 0",
		"00a 01x 12c":     "line 2 came back changed",
		"00a 01b 13c":     "never sent",
		"00a 01b 1?c":     "never sent",
	} {
		synctest.Test(t, func(t *testing.T) {
			client := replogtest.NewCluster(t, replogtest.Config{Nodes: 1}).Client()
			require.NoError(t, client.CreateTopic(t.Context(), topic, replog.TopicConfig{Partitions: partitions}))
			producer, err := client.NewProducer(replog.ProducerConfig{})
			require.NoError(t, err)
			for r := range bytes.FieldsSeq([]byte(stored)) {
				_, err := producer.Send(t.Context(), replog.Message{Topic: topic, Partition: new(int32(r[0] - '0')), Key: r[1:2], Value: r[2:]})
				require.NoError(t, err)
			}
			d := demo{client: client, lines: splitLines([]byte("a\nb\nc")), out: io.Discard}
			if err := d.read(t.Context()); says == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, says, stored)
			}
		})
	}
}
