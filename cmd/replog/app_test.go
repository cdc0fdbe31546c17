package main

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/internal/testca"
)

func TestMistakesInTheCommandLineAreNamed(t *testing.T) {
	sh := offlineShell(t).with("REPLOG_DIR", t.TempDir())
	for line, want := range map[string]string{
		"topc list":                                   `did you mean "topic"`,
		"topic lst --addr x:1":                        `did you mean "list"`,
		"topic create":                                "NAME is missing",
		"topic create a b":                            `unexpected argument "b"`,
		"topic create a --partitions 0":               "whole number from 1",
		"topic create a --retention 7":                `or "forever"`,
		"topic create a --segment-bytes 1XB":          "such as 4096",
		"topic create a --replicas 1;2":               "such as 1,2:2,3",
		"topic alter a":                               "at least one setting",
		"topic grow a":                                `"partitions" not set`,
		"topic list --addr localhost":                 "not HOST:PORT",
		"topic list --tls-cert c --tls-key k":         "needs --tls-ca",
		"consume a --group g --start 5":               "group reset",
		"serve --voters 1=a:1,1=b:1":                  "listed twice",
		"serve --voters 1=a:1 --zookeeper z:1":        "not both",
		"serve --zookeeper z:1 --zookeeper-user root": "REPLOG_ZOOKEEPER_PASSWORD",
		"dev --addr 0.0.0.0:1":                        "loopback",
	} {
		assert.Contains(t, sh.fails(exitUsage, line), want, line)
	}
	assert.Contains(t, sh.with("REPLOG_TIMEOUT", "soon").fails(exitUsage, "topic list"), "REPLOG_TIMEOUT in the environment")
}

func TestFlagsComeFromTheEnvironmentUnlessGiven(t *testing.T) {
	sh := loneNode(t).with("REPLOG_PARTITIONS", "3")
	sh.ok("topic create a")
	sh.ok("topic create b --partitions 2")
	assert.Len(t, decoded[topicDescription](sh, "topic describe a").Partitions, 3)
	assert.Len(t, decoded[topicDescription](sh, "topic describe b").Partitions, 2)
	assert.JSONEq(t, `{"topic":"b","partitions":3}`, sh.with("REPLOG_JSON", "true").ok("topic grow b"), "a required flag too")
}

func TestSaysWhenNoNodeAnswers(t *testing.T) {
	sh := offlineShell(t)
	for _, line := range []string{"topic list", "produce a", "consume a"} {
		complaint := sh.fails(exitFailed, line+" --timeout 50ms")
		assert.Contains(t, complaint, "no node answered at "+sh.env["REPLOG_ADDR"])
		assert.Contains(t, complaint, "check --addr")
	}
}

func TestUsersTextReachesNoTerminalAsControlCodes(t *testing.T) {
	const nasty = "x\x1b]0;t\a\u009b2J\x7f\u202e\r\x08y"
	dir := t.TempDir()
	sh := newShell(t, startNode(t, replog.Config{Dirs: []string{dir}, Rack: nasty}).Addr())
	sh.ok("topic create a")
	sh.feeding(nasty+"="+nasty+"\xff\n").ok("produce a --key-separator = --header", nasty+"="+nasty)
	assert.Equal(t, nasty+"\xff\n", sh.ok("consume a --to-end --group", nasty), "a pipe gets the exact bytes")

	sh = sh.onTerminal()
	assert.Equal(t, `x\x1b]0;t\a\u009b2J\x7f\u202e\r\by\xff`+"\n", sh.ok("consume a --to-end"))
	shown := []string{sh.fails(exitFailed, "log verify", filepath.Join(dir, nasty)), sh.fails(exitUsage, "topic list", "--"+nasty)}
	for _, format := range []string{"--json=false", "--json"} {
		shown = append(shown, sh.ok("consume a --to-end --key-separator =", format), sh.ok("group list", format),
			sh.ok("group describe", format, nasty), sh.ok("cluster describe", format), sh.ok("log dump", format, dir))
	}
	for _, text := range shown {
		assert.NotRegexp(t, `[\p{Cc}\p{Cf}\x{fffd}]`, strings.ReplaceAll(text, "\n", ""))
		assert.Contains(t, text, "2J")
	}
	assert.Equal(t, []string{nasty}, decoded[[]string](sh, "group list"), "JSON escapes lose nothing")
}

func TestServesAndDialsWithMutualTLS(t *testing.T) {
	dir, ca := t.TempDir(), testca.New(t, "ca")
	save := func(name string, content []byte) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	as := func(sh shell, name string, issue func(string, ...func(*x509.Certificate)) *testca.Cert) shell {
		cert := issue(name)
		return sh.with("REPLOG_TLS_CERT", save(name+".pem", cert.PEM())).with("REPLOG_TLS_KEY", save(name+".key", cert.KeyPEM()))
	}
	plain := offlineShell(t)
	anonymous := plain.with("REPLOG_TLS_CA", save("ca.pem", ca.PEM()))
	as(anonymous, "node", ca.Node).start("serve --tls-require-client-cert --dir", t.TempDir()).stderr.await(t, "node is ready")

	as(anonymous, "client", ca.Issue).ok("topic create a")
	anonymous.fails(exitFailed, "topic list --timeout 100ms")
	assert.Contains(t, plain.fails(exitFailed, "topic list --timeout 100ms"), "TLS")
}

func TestTimesAndSizesAreReadAsTheyArePrinted(t *testing.T) {
	for text, want := range map[string]time.Duration{"7d": 7 * day, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, "90s": 90 * time.Second, "2562024h": 106751 * day} {
		for _, text := range []string{text, durationText(want, "")} {
			got, err := parseDuration(text)
			require.NoError(t, err)
			assert.Equal(t, want, got, text)
		}
	}
	for text, want := range map[string]int64{"4097": 4097, "64kib": 64 << 10, "1.5 GiB": 3 << 29, "10MB": 1e7} {
		for _, text := range []string{text, sizeText(want)} {
			got, err := parseSize(text)
			require.NoError(t, err)
			assert.Equal(t, want, got, text)
		}
	}
	for _, text := range []string{"", "0", "-1s", "d", "1d-1h", "999999d", "106751.999d", "0.000000000000001d", "99999999999TiB"} {
		_, timeErr := parseDuration(text)
		_, sizeErr := parseSize(text)
		assert.Error(t, timeErr, text)
		assert.Error(t, sizeErr, text)
	}
}
