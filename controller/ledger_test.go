package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/replica"
)

// scriptedSession is a store for one goroutine, with hooks between its steps.
type scriptedSession struct {
	Session
	codec   *wire.Codec
	keys    map[string]Entry
	version int64
	// around runs each transaction, or pretends to.
	around     func(apply func() error) error
	beforeList func(dir string)
}

func newScriptedSession() *scriptedSession {
	return &scriptedSession{codec: wire.NewCodec(), keys: map[string]Entry{}}
}

func (s *scriptedSession) Get(_ context.Context, key string) (Entry, error) { return s.keys[key], nil }

func (s *scriptedSession) List(_ context.Context, dir string) ([]Entry, error) {
	if s.beforeList != nil {
		s.beforeList(dir)
	}
	return s.under(dir), nil
}

func (s *scriptedSession) under(dir string) (entries []Entry) {
	for _, key := range slices.Sorted(maps.Keys(s.keys)) {
		if strings.HasPrefix(key, dir+"/") {
			entries = append(entries, s.keys[key])
		}
	}
	return entries
}

func (s *scriptedSession) Txn(_ context.Context, ops ...Op) (int64, error) {
	var err error
	if s.around != nil {
		err = s.around(func() error { return s.apply(ops) })
	} else {
		err = s.apply(ops)
	}
	return s.version, err
}

func (s *scriptedSession) apply(ops []Op) error {
	bytes := 0
	for _, op := range ops {
		if bytes += len(op.Key) + len(op.Value); bytes > MaxTxnBytes || len(ops) > MaxTxnOps {
			return replica.ErrInvalidConfig
		}
		if op.Kind == OpCheck && s.keys[op.Key].Version != op.Version {
			return ErrConflict
		}
	}
	s.version++
	for _, op := range ops {
		if op.Kind == OpDelete {
			delete(s.keys, op.Key)
		} else if op.Kind != OpCheck {
			s.keys[op.Key] = Entry{Key: op.Key, Value: op.Value, Version: s.version}
		}
	}
	return nil
}

// setKey returns the key's new version.
func setKey[T record](s *scriptedSession, key string, value T) int64 {
	t := txn{codec: s.codec}
	put(&t, OpPut, key, value)
	_ = s.apply(t.ops) // One small put cannot fail.
	return s.version
}

// elect raises the fence, and returns the new controller's ledger with what it loads.
func (s *scriptedSession) elect(t *testing.T, epoch int32) (*ledger, *Image) {
	t.Helper()
	s.around = nil
	setKey(s, fenceKey, fenceRecord{ControllerEpoch: epoch})
	l := &ledger{session: s, codec: s.codec, fence: fenceRecord{ControllerEpoch: epoch}}
	image, err := l.load(t.Context(), "cluster")
	require.NoError(t, err)
	return l, image
}

// endAfter lets the session last for n more transactions.
func (s *scriptedSession) endAfter(n int) {
	s.around = func(apply func() error) error {
		if n--; n < 0 {
			return ErrSessionEnded
		}
		return apply()
	}
}

func TestNextControllerLoadsWhatTheLastStored(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	require.NoError(t, s.change(DeleteTopic, replica.TopicConfig{}))
	s.create("orders", backgroundSync())
	require.NoError(t, s.request(TopicChange{Kind: AlterTopic, Name: "orders", ID: s.partition.Topic, Request: 9}))
	s.die(nodeA, nodeB)
	s.start(nodeA, uncleanStop())

	session := newScriptedSession()
	first, _ := session.elect(t, 1)
	require.NoError(t, first.store(t.Context(), s.image.whole()))
	_, loaded := session.elect(t, 2)
	require.Equal(t, s.image.nodes, loaded.nodes)
	require.Equal(t, s.image.deleted, loaded.deleted)
	require.Equal(t, s.image.named("orders"), loaded.named("orders"))
}

func TestPausedControllerWritesNothingOnceAnotherIsElected(t *testing.T) {
	session := newScriptedSession()
	paused, _ := session.elect(t, 1)
	session.elect(t, 2)
	err := paused.store(t.Context(), newPartitionStory(t, replica.TopicConfig{}).image.whole())
	require.ErrorIs(t, err, errDeposed)
	require.Len(t, session.keys, 1)
}

func TestControllerThatIsDeposedWhileLoadingUsesNothingItRead(t *testing.T) {
	session := newScriptedSession()
	paused, _ := session.elect(t, 1)
	session.beforeList = func(dir string) {
		if dir == partitionsDir {
			setKey(session, fenceKey, fenceRecord{ControllerEpoch: 2})
		}
	}
	_, err := paused.load(t.Context(), "cluster")
	require.ErrorIs(t, err, errDeposed)
}

func TestWriteWhoseAnswerIsLostTakesEffectOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, landed := range []bool{true, false} {
			session := newScriptedSession()
			l, _ := session.elect(t, 1)
			session.around = func(apply func() error) error {
				if session.around = nil; landed {
					require.NoError(t, apply())
				}
				return errors.New("no answer")
			}
			require.NoError(t, l.store(t.Context(), newStory(t, 1).image.whole()))
			require.EqualValues(t, 2, session.version)
			require.EqualValues(t, 2, l.version)
			require.Len(t, session.under(nodesDir), 1)
		}
	})
}

func TestLargeCreationOrDeletionThatIsCutOffLeavesTheWholeTopicOrNoTrace(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{Partitions: MaxTxnOps + 10})
	creation := s.image.whole()
	deletion := s.step(func(d *draft) { d.deleteTopic(s.partition.Topic) })
	for txns, present := range []bool{false, false, true, false, false} {
		session := newScriptedSession()
		l, _ := session.elect(t, 1)
		session.endAfter(txns)
		err := errors.Join(l.store(t.Context(), creation), l.store(t.Context(), deletion))
		require.Equal(t, txns < 4, err != nil)

		_, image := session.elect(t, 2)
		require.Equal(t, present, image.Topic("orders") != nil, "after %d transactions", txns)
		require.Equal(t, image.partitions, len(session.under(partitionsDir)), "after %d transactions", txns)
	}
}

func TestDamagedMetadataIsNamedAndLeftAlone(t *testing.T) {
	s := newPartitionStory(t, replica.TopicConfig{})
	for _, key := range []string{topicKey(s.partition.Topic), partitionKey(s.partition), nodeKey(nodeA), ""} {
		session := newScriptedSession()
		l, _ := session.elect(t, 1)
		require.NoError(t, l.store(t.Context(), s.image.whole()))
		if key == "" {
			key = partitionKey(s.partition)
			delete(session.keys, key)
		} else {
			session.keys[key].Value[12] ^= 1
		}
		before := session.version
		_, err := l.load(t.Context(), "cluster")
		require.ErrorContains(t, err, key)
		require.Equal(t, before, session.version)
	}
}
