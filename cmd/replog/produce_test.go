package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog/log"
)

func TestProduceReadsFilesAsPeopleSaveThem(t *testing.T) {
	sh, long := loneNode(t), strings.Repeat("x", 1_000_000)
	for name, tc := range map[string]struct{ flags, input, want string }{
		"empty":           {"", "", ""},
		"only-a-mark":     {"", "\ufeff", ""},
		"no-last-newline": {"", "a\nb", "a\nb\n"},
		"crlf":            {"", "a\r\n\r\nb\r\n", "a\n\nb\n"},
		"cr":              {"", "a\rb\r", "a\nb\n"},
		"cr-in-a-line":    {"", "a\rb\n", "a\rb\n"},
		"mark":            {"", "\ufeffa\n\ufeffb\n", "a\n\ufeffb\n"},
		"utf-16le":        {"", "\xff\xfe\xe9\x00\r\x00\n\x00\x0a\x4e", "é\n上\n"},
		"utf-16be":        {"", "\xfe\xff\x00a\x00\n\xd8\x3d\xde\x00", "a\n😀\n"},
		"utf-32le":        {"", "\xff\xfe\x00\x00a\x00\x00\x00", "a\n"},
		"latin-1":         {"", "\xffcaf\xe9\n", "\xffcaf\xe9\n"},
		"long":            {"", "a\n" + long + "\r\nb\n", "a\n" + long + "\nb\n"},
		"raw":             {"--raw", "\xff\xfea\x00\r\n\n\x00\r", "\xff\xfea\x00\r\n\n\x00\r\n"},
		"skip-empty":      {"--skip-empty --compression zstd", "a\n\r\n\nb\n", "a\nb\n"},
	} {
		sh.ok("topic create", name)
		sent := decoded[tally](sh.feeding(tc.input), "produce "+tc.flags, name)
		assert.Equal(t, tally{Acknowledged: int64(strings.Count(tc.want, "\n"))}, sent, name)
		assert.True(t, tc.want == sh.ok("consume --to-end", name), name)
	}
}

func TestProduceSplitsKeysAndAddsHeaders(t *testing.T) {
	sh, file := loneNode(t), filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(file, []byte("k\tv\tw\n\t\xff\ngone\t\n"), 0o600))
	sh.ok("topic create a --partitions 2")
	sh.ok(`produce a --partition 1 --key-separator \t --tombstones --header h=1,2`, file)

	lines := strings.Split(sh.ok("consume a --to-end --json"), "\n")
	assert.Regexp(t, `^{"topic":"a","partition":1,"offset":0,"time":"[^"]+","key":"k","value":"v\\tw","headers":\[{"key":"h","value":"1,2"}]}$`, lines[0])
	assert.Contains(t, lines[1], `"key":"","value_base64":"/w=="`)
	assert.Contains(t, lines[2], `"key":"gone","value":null`)
	assert.Equal(t, "k:v\tw\n:\xff\ngone:\n", sh.ok("consume a --to-end --key-separator :"))
}

func TestProduceStopsAtTheFirstBadLineAndNamesIt(t *testing.T) {
	sh := loneNode(t)
	for name, tc := range map[string]struct{ flags, bad, want string }{
		"past-the-limit": {"", strings.Repeat("x", 2000), "--max-batch-bytes"},
		"past-any-limit": {"", strings.Repeat("x", log.MaxBatchBytes+2*readBufferBytes), "longer than 64MiB"},
		"no-key":         {"--key-separator =", "b", `no "="`},
		"empty":          {"--key-separator =", "", "--skip-empty"},
	} {
		sh.ok("topic create --max-batch-bytes 1KiB", name)
		complaint := sh.feeding("a=1\n"+tc.bad+"\nc=3\n").fails(exitFailed, "produce "+tc.flags, name)
		assert.Contains(t, complaint, "line 2: ")
		assert.Contains(t, complaint, tc.want)
		assert.Contains(t, complaint, "1 acknowledged, 1 failed and 0 of unknown outcome")
		assert.Equal(t, 1, strings.Count(sh.ok("consume --to-end", name), "\n"))
	}
	assert.Contains(t, sh.feeding("a\x00b\x00\n\x00").fails(exitFailed, "produce empty"), "UTF-16")
	assert.Contains(t, sh.feeding("a\n").fails(exitFailed, "produce absent"), "topic create")
}

// typing returns a shell whose input stays open, and a function that adds to it.
func typing(sh shell) (shell, func(string)) {
	r, w := io.Pipe()
	sh.t.Cleanup(func() { _ = w.Close() })
	sh.stdin = r
	return sh, func(text string) {
		_, err := io.WriteString(w, text)
		require.NoError(sh.t, err)
	}
}

func TestProduceSendsSlowInputAtOnceAndEndsAtASignal(t *testing.T) {
	sh := loneNode(t)
	sh.ok("topic create a")
	reader := sh.start("consume a")
	for i, tc := range []struct {
		rest   string
		status int
	}{{"", 0}, {"half a li", exitFailed}} {
		slow, write := typing(sh)
		writer := slow.start("produce a")
		write(fmt.Sprintf("%d\n%s", i, tc.rest))
		reader.stdout.await(t, fmt.Sprintf("%d\n", i))
		writer.signal()
		assert.Equal(t, tc.status, writer.wait(), &writer.stderr)
	}
	assert.Equal(t, "0\n1\n", sh.ok("consume a --to-end"))
}

func TestProduceFailsWhenTheClusterGoes(t *testing.T) {
	t.Parallel()
	sh, nodes := growingCluster(t, 1)
	sh.ok("topic create a")
	slow, write := typing(sh)
	writer, reader := slow.start("produce a --json --delivery-timeout 2s"), sh.start("consume a --timeout 2s")
	write("a\n")
	reader.stdout.await(t, "a\n")
	require.NoError(t, kill(nodes[0]))
	write("b\n")

	assert.Equal(t, exitFailed, writer.wait(), "it must not wait for more input")
	assert.Regexp(t, `"(failed|unknown)": [12]`, writer.stdout.String())
	reader.stderr.await(t, "reads have failed")
}
