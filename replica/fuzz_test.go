package replica

import (
	"context"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/fileformat"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/internal/rpc"
	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/internal/wire/wiretest"
	"github.com/replog/replog/log"
)

const (
	fuzzFollowerMessage byte = iota
	fuzzLeaderMessage
	fuzzManifest
	fuzzIdentity
	fuzzKinds
)

// followerOpening is all that a follower says, so that the fuzzer can vary who says it.
type followerOpening struct {
	Hello    hello
	Messages []followerMessage
}

func addReplicaSeeds(f *testing.F) {
	var builder log.Builder
	builder.Add(log.Record{Value: []byte("fuzzed")})
	batch, err := builder.Finish(nil, log.NoCompression, nil)
	require.NoError(f, err)
	// The offset and leader epoch that would follow the rig's two records. No checksum covers them.
	batch[7], batch[15] = 2, 1
	clean := cleanliness{Start: 1, Compacted: 1}

	f.Add(fuzzFollowerMessage, wiretest.Encode(f, followerOpening{
		Hello: hello{From: Member{Node: nodeB, NodeEpoch: 2}, To: nodeA, Dial: 1},
		Messages: []followerMessage{
			{Fetches: []standingFetch{{Ticket: 9, LeaderEpoch: 1, Offset: 1, LastEpoch: 1, Durable: 1, Clean: clean}}},
			{Acks: []durableAck{{Ticket: 9, Durable: 2, Clean: clean}}, Ended: []ticket{8}},
		},
	}), []byte{})
	f.Add(fuzzLeaderMessage, wiretest.Encode(f, leaderMessage{Chunks: []chunk{{Bytes: len(batch), Start: 1, HighWatermark: 3, Horizon: 1}}}), []byte(batch))
	f.Add(fuzzLeaderMessage, wiretest.Encode(f, leaderMessage{Chunks: []chunk{{Fork: &EpochEnd{Epoch: 1, Offset: 1}}}}), []byte{})
	f.Add(fuzzManifest, wiretest.Encode(f, manifest{Logs: []manifestEntry{{HighWatermark: 2, Epoch: 1}, {Partition: PartitionID{Partition: 1}, HighWatermark: 1}}}), []byte{})
	f.Add(fuzzIdentity, wiretest.Encode(f, identity{Cluster: "cluster", Node: nodeB, Directory: "d"}), []byte{})
}

// Whatever a peer says or a directory's files hold, no node panics or hangs, and the node that was
// not told keeps its records. The zero topic ID and ticket stand for the real ones.
func FuzzMessagesAndFiles(f *testing.F) {
	addReplicaSeeds(f)
	codec := wire.NewCodec()
	f.Fuzz(func(t *testing.T, kind byte, data, batches []byte) {
		var (
			opening  followerOpening
			message  leaderMessage
			contents manifest
			run      func(*rig)
			err      error
		)
		switch kind % fuzzKinds {
		case fuzzFollowerMessage:
			err, run = wire.Decode(codec, data, &opening), func(r *rig) { r.playFollower(opening) }
		case fuzzLeaderMessage:
			err, run = wire.Decode(codec, data, &message), func(r *rig) { r.playLeader(message, batches) }
		case fuzzManifest:
			err, run = wire.Decode(codec, data, &contents), func(r *rig) {
				for i := range contents.Logs {
					r.resolve(&contents.Logs[i].Partition)
				}
				r.restartWith(manifestFile, manifestMagic, wiretest.Encode(r.t, contents))
			}
		case fuzzIdentity:
			err, run = wire.Decode(codec, data, &identity{}), func(r *rig) { r.restartWith(identityFile, identityMagic, data) }
		}
		if err != nil {
			require.ErrorIs(t, err, wire.ErrMalformed)
			return
		}
		withRig(t, func(t *testing.T, r *rig) {
			values := r.commit(nodeA, "a", "b")
			run(r)
			pass(testLag / 2)
			require.Equal(t, values, r.stored(nodeC))
		})
	})
}

func (r *rig) resolve(id *PartitionID) {
	if id.Topic == (TopicID{}) {
		id.Topic = r.id.Topic
	}
}

// playFollower speaks to the leader, A.
func (r *rig) playFollower(opening followerOpening) {
	stream, err := rpc.Dial(r.t.Context(), r.network.Host("peer"), r.nodes[nodeA].Addr, rpc.Options{})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = stream.Close() })
	_ = rpc.Send(stream, &opening.Hello) // The leader may hang up at any point.
	for _, message := range opening.Messages {
		for i := range message.Fetches {
			r.resolve(&message.Fetches[i].Partition)
		}
		_ = rpc.Send(stream, &message)
		synctest.Wait()
	}
}

// playLeader takes the address of A, and answers the first fetch of B.
func (r *rig) playLeader(message leaderMessage, batches []byte) {
	r.kill(nodeA)
	l, err := r.network.Host(host(nodeA)).Listen(r.nodes[nodeA].Addr)
	require.NoError(r.t, err)
	answered := make(chan struct{}, 1)
	acceptor := rpc.Serve(l, rpc.Options{}, func(ctx context.Context, stream *rpc.Stream) {
		var greeting hello
		var asked followerMessage
		if _, err := rpc.Receive(stream, &greeting); err != nil || greeting.From.Node != nodeB {
			return
		}
		if _, err := rpc.Receive(stream, &asked); err != nil || len(asked.Fetches) == 0 || len(answered) > 0 {
			return
		}
		for i := range message.Chunks {
			message.Chunks[i].Ticket += asked.Fetches[0].Ticket
		}
		_ = rpc.Send(stream, &message, batches)
		answered <- struct{}{}
		<-ctx.Done()
	})
	r.t.Cleanup(func() { _ = acceptor.Close() })
	pass(testLag / 2)
	require.Len(r.t, answered, 1)
}

// restartWith replaces a file of B, under a valid checksum. B may then refuse to start.
func (r *rig) restartWith(name, magic string, payload []byte) {
	r.stop(nodeB)
	require.NoError(r.t, fsio.WriteFile(r.disks[nodeB], filepath.Join("data", name), fileformat.Seal(magic, formatVersion, payload)))
	m, err := Open(r.t.Context(), Config{ID: nodeB, Dirs: []string{"data"}, Storage: r.disks[nodeB], Transport: r.network.Host(host(nodeB))})
	if err != nil {
		return
	}
	r.managers[nodeB] = m
	if m.Bind("cluster") == nil {
		r.report(nodeB)
		r.tell(nodeB)
	}
}
