//go:build unix

package processes_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
)

var useStrace = flag.Bool("strace", false, "trace the nodes' system calls")

// tracedRecords is small enough for msgpack to write each offset as one byte.
const tracedRecords = 50

func TestSyncsPrecedeAcknowledgements(t *testing.T) {
	if !*useStrace {
		t.Skip("needs the flag -strace")
	}
	binary := build(t)
	t.Run("default", func(t *testing.T) {
		require.Empty(t, traceSends(t, binary, replog.TopicConfig{}).unsynced(t))
	})
	t.Run("background sync is found out", func(t *testing.T) {
		found := traceSends(t, binary, replog.TopicConfig{SyncInterval: time.Hour}).unsynced(t)
		require.Len(t, found, tracedRecords*len(nodeIDs))
		t.Logf("%d findings, such as: %s", len(found), found[0])
	})
}

// systemCall is one that succeeded.
type systemCall struct {
	name, file, data string
	began, ended     time.Duration // since 1970
}

// trace holds each node's calls, in the order in which they began.
type trace struct {
	leader replog.NodeID
	calls  map[replog.NodeID][]systemCall
}

func valueAt(offset int) string { return fmt.Sprintf("traced record %03d", offset) }

// traceSends writes records to one partition on all three nodes, one after the other.
func traceSends(t *testing.T, binary string, cfg replog.TopicConfig) trace {
	c := newCluster(t, binary)
	c.wrapper = func(id replog.NodeID) []string { // -D leaves the node as this process's child.
		return []string{
			"strace", "-D", "-ff", "-ttt", "-T", "-y", "-xx", "-s", "4096", "-o", c.dir(id) + ".trace",
			"-e", "trace=write,writev,pwrite64,fsync,fdatasync",
			"-e", "inject=fdatasync:delay_enter=20000", // A sync that nobody waits for must not come first by luck.
		}
	}
	c.start(nodeIDs...)
	client, ctx := c.newClient(), c.within(patience)
	cfg.MinInSyncReplicas = len(nodeIDs)
	require.NoError(t, client.CreateTopic(ctx, "traced", cfg))
	producer, err := client.NewProducer(replog.ProducerConfig{})
	require.NoError(t, err)
	for offset := range tracedRecords + 1 { // The kill may cut the last one's trace short.
		_, err := producer.Send(ctx, replog.Message{Topic: "traced", Value: []byte(valueAt(offset))})
		require.NoError(t, err)
	}
	info, err := client.DescribeTopic(ctx, "traced")
	require.NoError(t, err)
	c.kill(nodeIDs...)
	tr := trace{leader: info.Partitions[0].Leader, calls: map[replog.NodeID][]systemCall{}}
	for _, id := range nodeIDs {
		tr.calls[id] = readCalls(t, c.dir(id)+".trace")
	}
	return tr
}

var (
	callLine = regexp.MustCompile(`(?m)^([\d.]+) (\w+)\(\d+<([^>]*)>(.*)\) += \d+(?: \(DELAYED\))? <([\d.]+)>$`)
	hexBytes = regexp.MustCompile(`(\\x[0-9a-f]{2})+`)
)

// readCalls merges the files of a process's threads.
func readCalls(t *testing.T, prefix string) (calls []systemCall) {
	seconds := func(s string) time.Duration {
		d, err := time.ParseDuration(s + "s")
		require.NoError(t, err)
		return d
	}
	text := func(s string) string {
		plain, err := strconv.Unquote(`"` + strings.Join(hexBytes.FindAllString(s, -1), "") + `"`)
		require.NoError(t, err)
		return plain
	}
	files, err := filepath.Glob(prefix + ".*")
	require.NoError(t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, m := range callLine.FindAllStringSubmatch(string(content), -1) {
			calls = append(calls, systemCall{name: m[2], file: text(m[3]), data: text(m[4]), began: seconds(m[1]), ended: seconds(m[1]) + seconds(m[5])})
		}
	}
	slices.SortFunc(calls, func(a, b systemCall) int { return int(a.began - b.began) })
	return calls
}

func (tr trace) first(id replog.NodeID, matches func(systemCall) bool) (systemCall, bool) {
	if i := slices.IndexFunc(tr.calls[id], matches); i >= 0 {
		return tr.calls[id][i], true
	}
	return systemCall{}, false
}

// acknowledgement returns the leader's reply to the producer, or a follower's report to the leader.
func (tr trace) acknowledgement(t *testing.T, id replog.NodeID, offset int) systemCall {
	message := "\xa7Durable" + string(rune(offset+1))
	if id == tr.leader {
		message = "\x81\xa6Offset" + string(rune(offset))
	}
	ack, found := tr.first(id, func(c systemCall) bool {
		return strings.HasPrefix(c.file, "socket:") && strings.Contains(c.data, message)
	})
	require.True(t, found, "node %d never acknowledged offset %d", id, offset)
	return ack
}

// unsynced lists each copy of a record that was not written and then synced before its own node,
// and the leader, began to acknowledge it.
func (tr trace) unsynced(t *testing.T) (findings []string) {
	for offset := range tracedRecords {
		reply := tr.acknowledgement(t, tr.leader, offset)
		for _, id := range nodeIDs {
			write, found := tr.first(id, func(c systemCall) bool {
				return strings.HasSuffix(c.file, ".log") && strings.Contains(c.data, valueAt(offset))
			})
			require.True(t, found, "node %d never wrote offset %d", id, offset)
			ack := tr.acknowledgement(t, id, offset)
			sync, found := tr.first(id, func(c systemCall) bool {
				return strings.HasSuffix(c.name, "sync") && c.file == write.file && c.began >= write.ended
			})
			if !found || sync.ended > min(ack.began, reply.began) {
				findings = append(findings, fmt.Sprintf("node %d acknowledged offset %d with no finished sync of %s", id, offset, filepath.Base(write.file)))
			} else if offset == tracedRecords-1 {
				t.Logf("node %d (leader %d), from the end of its %s: %s from %v to %v, its acknowledgement at %v, the producer's at %v",
					id, tr.leader, write.name, sync.name, sync.began-write.ended, sync.ended-write.ended, ack.began-write.ended, reply.began-write.ended)
			}
		}
	}
	return findings
}
