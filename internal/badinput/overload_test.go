package badinput_test

import (
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/portmux"
	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/internal/wire/wiretest"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

const (
	maxConnections = 4096
	// handshakeTimeout is how long a node waits for each of a dialler's preamble and hello.
	handshakeTimeout = 10 * time.Second
)

func TestFloodOfConnectionsIsRefusedByNameAndSparesThoseBeforeIt(t *testing.T) {
	withNode(t, func(t *testing.T, f *fixture) {
		client, greeting := f.newClient(), opening(t, portmux.Client)
		f.requireServed(client, time.Second)
		requireHoldsAtMost(t, maxConnections*(64<<10), func() {
			for range maxConnections {
				peer := rawPeer{f.dial(), t}
				peer.say(greeting)
				_, err := readHello(peer)
				require.NoError(t, err)
			}
		})
		late, start := rawPeer{f.dial(), t}, time.Now()
		late.say(greeting)
		envelope, err := readHello(late)
		require.NoError(t, err)
		var answer hello
		require.NoError(t, wire.Decode(wire.NewCodec(), envelope[helloPrefixBytes:], &answer))
		require.ErrorContains(t, answer.Refusal.Err(), "MaxConnections of 4096")
		require.Zero(t, time.Since(start))
		f.requireServed(client, time.Second)
	})
}

func TestHalfOpenHandshakesAreDroppedAndCostLittle(t *testing.T) {
	withNode(t, func(t *testing.T, f *fixture) {
		greeting, start := opening(t, portmux.Client), time.Now()
		var peers []rawPeer
		requireHoldsAtMost(t, 32*mib, func() {
			for i := range 1000 {
				peers = append(peers, rawPeer{f.dial(), t})
				peers[i].say(greeting[:i%len(greeting)])
			}
			synctest.Wait()
		})
		f.requireServed(f.newClient(), time.Second)
		for _, peer := range peers {
			_, err := peer.Read(make([]byte, 1))
			require.ErrorIs(t, err, io.EOF)
		}
		require.Equal(t, handshakeTimeout, time.Since(start))
	})
}

func fetchOf(t *testing.T, maxBytes int) []byte {
	return wiretest.Encode(t, replica.FetchRequest{Partitions: []replica.FetchPartition{{Partition: partition, LeaderEpoch: replica.NoEpoch}}, MaxBytes: maxBytes})
}

func TestClientsThatStopReadingFetchesAreBoundedAndGiveWay(t *testing.T) {
	// A connection in memory buffers 4 MiB, which a kernel would hold in place of the node.
	const fetchBytes, windowBytes, peers = 16 * mib, 4 * mib, 10
	withNode(t, func(t *testing.T, f *fixture) {
		for range fetchBytes / (mib / 2) {
			f.write(batchOf(t, log.NoCompression, log.Record{Value: make([]byte, mib/2-200)}))
		}
		requireHoldsAtMost(t, 256*mib+peers*windowBytes+8*mib, func() {
			for range peers {
				peer := f.connect()
				for range 3 {
					peer.ask(methodFetch, fetchOf(t, fetchBytes), nil)
				}
			}
			synctest.Wait()
		})
		f.requireServed(f.newClient(), 2*time.Second)
		time.Sleep(time.Second)
		reader := f.connect()
		reader.ask(methodFetch, fetchOf(t, fetchBytes), nil)
		require.NoError(t, reader.refusal())
	})
}

func TestFetchesFromASlowDiskWaitTheirTurnWithoutBuffers(t *testing.T) {
	withNode(t, func(t *testing.T, f *fixture) {
		f.write(batchOf(t, log.NoCompression, log.Record{Value: make([]byte, mib/2)}))
		var reading atomic.Int64
		resume := make(chan struct{})
		f.disk.Intercept(func(op log.Op, name string) error {
			if op == log.OpRead && strings.Contains(name, partition.String()) {
				reading.Add(1)
				<-resume
			}
			return nil
		})
		const fetches = 60
		peer := f.connect()
		defer func() {
			close(resume)
			for range fetches {
				require.NoError(t, peer.refusal())
			}
		}()
		requireHoldsAtMost(t, 8*mib, func() {
			for range fetches {
				peer.ask(methodFetch, fetchOf(t, 0), nil)
			}
			synctest.Wait()
		})
		require.EqualValues(t, 8, reading.Load())
	})
}

func TestIdleConnectionKeepsNothingOfItsLastLargeAppend(t *testing.T) {
	withNode(t, func(t *testing.T, f *fixture) {
		tooLarge := make([]byte, 2*mib)
		requireHoldsAtMost(t, 4*mib, func() {
			for range 16 {
				peer := f.connect()
				peer.ask(methodAppend, appendTo(t), tooLarge)
				require.ErrorContains(t, peer.refusal(), "MaxBatchBytes")
			}
		})
	})
}
