package keyspace_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/internal/keyspace"
)

func apply(t *testing.T, s *keyspace.Space, kind controller.OpKind, key string) int64 {
	version, err := s.Apply(7, []controller.Op{{Kind: kind, Key: key}})
	require.NoError(t, err)
	return version
}

func TestOnlyCreationAndDeletionChangeADirectory(t *testing.T) {
	s := keyspace.New(0)
	since := apply(t, s, controller.OpPut, "d/k")
	apply(t, s, controller.OpPut, "d/k")
	apply(t, s, controller.OpDelete, "d/absent")
	apply(t, s, controller.OpPut, "e/k")
	require.False(t, s.ChangedSince("d", since))
	apply(t, s, controller.OpDelete, "d/k")
	require.True(t, s.ChangedSince("d", since))
}

func TestAChangeIsNotMissedAmongManyDirectories(t *testing.T) {
	s := keyspace.New(0)
	for i := range 3000 {
		apply(t, s, controller.OpPut, fmt.Sprintf("d%d/k", i))
	}
	for i := range 3000 {
		require.True(t, s.ChangedSince(fmt.Sprintf("d%d", i), int64(i)))
	}
	require.False(t, s.ChangedSince("d0", s.Version()))
}

func TestACopyLoadedFromFreezeKeepsOwnersAndMissesNoChange(t *testing.T) {
	s := keyspace.New(0)
	apply(t, s, controller.OpPut, "gone/k")
	apply(t, s, controller.OpDelete, "gone/k")
	apply(t, s, controller.OpPut, "d/kept")
	version := apply(t, s, controller.OpPutEphemeral, "d/tied")
	frozen := s.Freeze()
	apply(t, s, controller.OpPut, "d/later")

	loaded := keyspace.New(version)
	for it := range frozen {
		loaded.Put(it)
	}
	require.True(t, loaded.ChangedSince("gone", 1))
	require.Len(t, slices.Collect(loaded.List("d", "")), 2)
	loaded.Release(7)
	require.Equal(t, []controller.Entry{{Key: "d/kept", Version: 3}}, slices.Collect(loaded.List("d", "")))
}
