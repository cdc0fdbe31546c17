package kafkaclients_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog"
	"github.com/replog/replog/ext/kafka"
	"github.com/replog/replog/replogtest"
)

const patience = time.Minute

// fixture is a cluster with Kafka listeners, and the client under test.
type fixture struct {
	*replogtest.Cluster
	t        *testing.T
	ctx      context.Context
	client   client
	settings settings
	native   *replog.Client
	began    time.Time
	made     int
}

func newFixture(t *testing.T, c client, cfg replogtest.Config) *fixture {
	f := newCluster(t, c, cfg)
	f.listen(nil)
	return f
}

// newCluster has no listeners yet.
func newCluster(t *testing.T, c client, cfg replogtest.Config) *fixture {
	configure := cfg.Configure
	cfg.Configure = func(node *replog.Config) {
		// On a busy machine, only what the test does should move a leadership.
		node.SessionTimeout, node.ReplicaLagTime, node.ManualPreferredLeaders = patience, patience, true
		if configure != nil {
			configure(node)
		}
	}
	f := &fixture{Cluster: replogtest.NewCluster(t, cfg), t: t, began: time.Now(), client: c, settings: settings{assignor: c.assignors[0]}}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	f.ctx, f.native = ctx, f.Client()
	return f
}

func (f *fixture) listen(configure func(*kafka.Config)) {
	f.settings.Kafka = f.ServeKafka(replogtest.KafkaConfig{Loopback: !f.client.inMemory, Configure: configure})
}

func (f *fixture) createTopic() {
	require.NoError(f.t, f.native.CreateTopic(f.ctx, topic, replog.TopicConfig{Partitions: partitions}))
	f.awaitMetadata()
}

// awaitMetadata waits until every node has heard of all changes so far. As in Kafka, a client may
// ask one that has not.
func (f *fixture) awaitMetadata() {
	for i := range f.settings.Addrs() {
		_, err := f.Node(replog.NodeID(i + 1)).Broker().FreshMetadata(f.ctx)
		require.NoError(f.t, err)
	}
}

func (f *fixture) await(what string, done func() bool) {
	f.t.Helper()
	for !done() {
		select {
		case <-f.ctx.Done():
			require.FailNow(f.t, "waited in vain for "+what)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// newRecords returns enough keys to reach every partition. They rise, and their times do not.
func (f *fixture) newRecords() (records []record) {
	for range 30 {
		f.made++
		records = append(records, record{
			Key: fmt.Sprintf("key-%04d", f.made), Value: strings.Repeat(fmt.Sprintf("é%d ", f.made), 50),
			Headers: headerKey + "=" + headerValue, UnixMilli: f.began.UnixMilli() - 1000 + int64(f.made*7%10),
		})
	}
	return records
}

func (f *fixture) produce() []record {
	f.t.Helper()
	records := f.newRecords()
	require.NoError(f.t, f.client.produce(f.ctx, f.settings, records))
	return records
}

// stored returns each partition's records, as the native client reads them.
func (f *fixture) stored() (logs [partitions][]record) {
	for p := range logs {
		for at, end := (replog.Offset{}), int64(1); at.At < end; {
			got, err := f.native.Fetch(f.ctx, replog.TopicPartition{Topic: topic, Partition: int32(p)}, at, replog.FetchOptions{})
			require.NoError(f.t, err)
			for _, r := range got.Records {
				logs[p] = append(logs[p], fromNative(r))
			}
			at, end = got.Next, got.End
		}
	}
	return logs
}

func (f *fixture) allStored() []record {
	logs := f.stored()
	return slices.Concat(logs[:]...)
}

// awaitCommits waits until the group has committed the end of every partition.
func (f *fixture) awaitCommits() {
	f.t.Helper()
	logs := f.stored()
	f.await("the group's commits", func() bool {
		committed, err := f.native.CommittedOffsets(f.ctx, group)
		require.NoError(f.t, err)
		for p, records := range logs {
			if committed[replog.TopicPartition{Topic: topic, Partition: int32(p)}].At != int64(len(records)) {
				return false
			}
		}
		return true
	})
}

// awaitMembers waits until the group has n members, who all have partitions and together have all.
func (f *fixture) awaitMembers(n int) (info replog.GroupInfo) {
	f.t.Helper()
	f.await(fmt.Sprintf("a group of %d", n), func() bool {
		info, _ = f.native.DescribeGroup(f.ctx, group) // It may not exist yet.
		assigned := 0
		for _, m := range info.Members {
			if assigned += len(m.Assignment); len(m.Assignment) == 0 {
				return false
			}
		}
		return len(info.Members) == n && (n == 0 && info.State == replog.GroupEmpty || info.State == replog.GroupStable && assigned == partitions)
	})
	return info
}

// member is a consumer at work in the background.
type member struct {
	stop func()

	mu  sync.Mutex
	got []record
}

func (f *fixture) join(c client) *member {
	ctx, cancel := context.WithCancel(f.ctx)
	m, s := &member{}, f.settings
	var running sync.WaitGroup
	running.Go(func() {
		err := c.consume(ctx, s, func(r record) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.got = append(m.got, r)
		})
		if err != nil {
			f.t.Errorf("%s's consumer: %v", c.name, err)
		}
	})
	m.stop = func() {
		cancel()
		running.Wait()
	}
	f.t.Cleanup(m.stop)
	return m
}

// take waits until the members have delivered the wanted records and, unless that is slow, committed
// them. It returns what each has delivered since the last call.
func (f *fixture) take(want []record, members ...*member) (got [][]record) {
	f.t.Helper()
	if !f.client.slowCommits {
		f.awaitCommits()
	}
	got = make([][]record, len(members))
	f.await("the records to be delivered", func() bool {
		for i, m := range members {
			m.mu.Lock()
			got[i], m.got = append(got[i], m.got...), nil
			m.mu.Unlock()
		}
		have := keys(slices.Concat(got...))
		return !slices.ContainsFunc(want, func(r record) bool { return !slices.Contains(have, r.Key) })
	})
	return got
}

// expect is take for members that must deliver just those records, once each.
func (f *fixture) expect(want []record, members ...*member) [][]record {
	f.t.Helper()
	got := f.take(want, members...)
	require.Equal(f.t, keys(want), keys(slices.Concat(got...)))
	return got
}

// keys returns the records' keys, sorted.
func keys(records []record) (all []string) {
	for _, r := range records {
		all = append(all, r.Key)
	}
	slices.Sort(all)
	return all
}

func fromNative(r replog.Record) record {
	return newRecord(r.Key, r.Value, r.Time, r.Headers, func(h replog.Header) (string, []byte) { return h.Key, h.Value })
}
