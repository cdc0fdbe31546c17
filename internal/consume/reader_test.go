package consume

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/protocol/protocoltest"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

func orders(partition int32) replica.TopicPartition {
	return replica.TopicPartition{Topic: "orders", Partition: partition}
}

func newReader(t *testing.T, c *protocoltest.Cluster, prefetchBytes int) *Reader {
	r := NewReader(Config{Router: c.Router(1), Codec: log.NewCodec(), Logger: slog.New(slog.DiscardHandler), PrefetchBytes: prefetchBytes})
	t.Cleanup(func() {
		require.NoError(t, r.Close())
		require.Zero(t, r.heldBytes)
		require.Zero(t, r.heldRecords)
	})
	return r
}

// take returns a run with no records if none come in time.
func take(t *testing.T, r *Reader, limit int, wait time.Duration) (run Run) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	if err := r.Take(ctx, &run, limit); err != nil {
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	return run
}

func TestAssignmentChangesWhileReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := protocoltest.New(t, 1)
		id := c.Create("orders", 1, 1)
		c.Write(orders(0), "a", "b", "c")
		c.Write(orders(1), "x", "y")
		r := newReader(t, c, 1<<20)
		r.Add(orders(0), Start{})
		require.Len(t, take(t, r, 1, time.Second).Records, 1)
		require.Equal(t, Offset{1, id, 1}, r.Progress(orders(0)).Taken)

		r.Drop(orders(0))
		require.Empty(t, take(t, r, 9, time.Second).Records)
		require.Empty(t, r.Assignment())
		require.False(t, r.Progress(orders(0)).Placed)

		r.Add(orders(1), At(Offset{At: 1}))
		require.Equal(t, "y", string(take(t, r, 9, time.Second).Records[0].Value))
		r.Add(orders(0), At(Offset{At: 2}))
		require.Equal(t, "c", string(take(t, r, 9, time.Second).Records[0].Value))
	})
}

func TestBatchOfMoreRecordsThanAreDecodedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := protocoltest.New(t, 1)
		c.Create("orders", 1)
		c.Write(orders(0), make([]string, maxDecoded+2)...)
		r := newReader(t, c, 1<<20)
		r.Add(orders(0), Start{})
		require.Len(t, take(t, r, 1<<30, time.Second).Records, maxDecoded)
		require.Len(t, take(t, r, 1<<30, time.Second).Records, 2)

		once := Once{Router: r.cfg.Router, Codec: r.cfg.Codec, Partition: orders(0), MaxBytes: 1 << 20}
		next, _, err := once.Read(t.Context(), func(run *Run) { require.Len(t, run.Records, maxDecoded) })
		require.NoError(t, err)
		require.EqualValues(t, maxDecoded, next.At)
	})
}

func TestForkIsWhereEitherHistoryLeavesTheSharedEpoch(t *testing.T) {
	from := Offset{At: 100, LeaderEpoch: 3}
	seen := history{}.with(1, 0).with(1, 30).with(3, 60)
	for name, test := range map[string]struct {
		history history
		fork    replica.EpochEnd
		want    Offset
	}{
		"the leader has less of the last epoch":     {seen, replica.EpochEnd{Epoch: 3, Offset: 80}, Offset{At: 80, LeaderEpoch: 3}},
		"the leader has more of an earlier epoch":   {seen, replica.EpochEnd{Epoch: 1, Offset: 80}, Offset{At: 60, LeaderEpoch: 1}},
		"the leader has an epoch never seen":        {seen, replica.EpochEnd{Epoch: 2, Offset: 120}, Offset{At: 60, LeaderEpoch: 1}},
		"the leader has nothing":                    {seen, replica.EpochEnd{}, Offset{}},
		"only the last epoch is known":              {historyAt(from), replica.EpochEnd{Epoch: 1, Offset: 120}, Offset{At: 5}},
		"the last epoch alone is known, and shared": {historyAt(from), replica.EpochEnd{Epoch: 3, Offset: 80}, Offset{At: 80, LeaderEpoch: 3}},
		"the answer makes no sense":                 {seen, replica.EpochEnd{Epoch: 7, Offset: 120}, Offset{At: 100}},
	} {
		require.Equal(t, test.want, test.history.common(from, test.fork, 5), name)
	}
}

func TestBatchesThatGoBackAreRefused(t *testing.T) {
	b := protocoltest.Batch(log.NoCompression, 0, "a", "b")
	s, err := verify(slices.Concat(b, b), Offset{At: 1})
	require.ErrorIs(t, err, log.ErrInvalidBatch)
	require.Equal(t, []byte(b), s.data)
	_, err = verify(b[:len(b)-1], Offset{})
	require.ErrorIs(t, err, log.ErrInvalidBatch)
}

// Each partition must give exactly the record that a plain counter expects, whatever is done to
// the reader and the cluster in between, and catch up in the end.
func TestEveryRecordComesInItsTurn(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := protocoltest.New(t, 3)
				c.Create("orders", 1, 1, 2, 3)
				random := rand.New(rand.NewPCG(seed, 0))
				m := model{t: t, cluster: c, random: random, reader: newReader(t, c, 1<<random.IntN(14))}
				for p := range int32(len(m.next)) {
					m.reader.Add(orders(p), Start{})
				}
				for range 400 {
					m.step()
				}
				for p := range m.paused {
					m.setPaused(int32(p), false)
				}
				for m.next != m.end {
					require.True(t, m.take(3*time.Second), "stuck at %v of %v", m.next, m.end)
				}
			})
		})
	}
}

type model struct {
	t         *testing.T
	cluster   *protocoltest.Cluster
	reader    *Reader
	random    *rand.Rand
	next, end [4]int64
	paused    [4]bool
}

func (m *model) step() {
	p := m.random.Int32N(4)
	switch m.random.IntN(14) {
	case 0:
		m.next[p] = m.random.Int64N(m.end[p] + 1)
		require.NoError(m.t, m.reader.Seek(orders(p), At(Offset{At: m.next[p]})))
	case 1:
		m.setPaused(p, !m.paused[p])
	case 2:
		m.reader.Drop(orders(p))
		m.reader.Add(orders(p), AtTime(m.next[p]))
		m.paused[p] = false
	case 3:
		m.cluster.Elect(orders(p), replica.NodeID(1+m.random.IntN(3)))
	case 4:
		m.cluster.Net.Reset("", m.cluster.Node(replica.NodeID(1+m.random.IntN(3))).Host())
	case 5:
		m.cluster.Net.Delay("", "", time.Duration(m.random.IntN(3))*time.Millisecond)
	case 6:
		if before := m.next; m.take(time.Millisecond) {
			m.setPaused(p, !m.paused[p])
			m.reader.Untake()
			m.next = before
		}
	case 7, 8, 9:
		values := make([]string, 1+m.random.IntN(5))
		m.cluster.Write(orders(p), values...)
		m.end[p] += int64(len(values))
	default:
		m.take(10 * time.Millisecond)
	}
}

func (m *model) setPaused(p int32, paused bool) {
	m.paused[p] = paused
	require.NoError(m.t, m.reader.SetPaused([]replica.TopicPartition{orders(p)}, paused))
}

func (m *model) take(wait time.Duration) bool {
	run := take(m.t, m.reader, 1+m.random.IntN(4), wait)
	p := run.Partition.Partition
	for _, record := range run.Records {
		require.False(m.t, m.paused[p])
		require.Equal(m.t, m.next[p], record.Offset)
		m.next[p]++
		require.GreaterOrEqual(m.t, m.reader.Progress(run.Partition).Taken.At, m.next[p])
	}
	return len(run.Records) > 0
}
