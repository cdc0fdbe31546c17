package storetest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/replica"
)

func keyChecks() []check {
	return []check{
		{"AWriteIsReadAtOnceByEveryUser", writesAreRead},
		{"AKeyNeverHasTheSameVersionTwice", versionsRise},
		{"AFailedCheckChangesNothing", conflictChangesNothing},
		{"OpsApplyInOrderAndChecksSeeTheStateBefore", opsApplyInOrder},
		{"TheCallerMayReuseItsBuffers", buffersAreCopied},
		{"ListIsSortedAndKeepsToItsDirectory", listKeepsToDir},
		{"ListReturnsALargeDirectoryWhole", listIsWhole},
		{"TransactionsAreTakenUpToTheLimitsAndNoFurther", limitsHold},
		{"MalformedKeysAreRefused", malformedIsRefused},
		{"ConcurrentIncrementsAreNeitherLostNorDoubled", incrementsAddUp},
	}
}

func writesAreRead(t *trial) {
	a, b := t.session(t.Store), t.session(t.Other)
	t.wantEntry(a, "d/k", "", 0)
	for i := range 10 {
		value := strconv.Itoa(i)
		version := t.txn(a, put("d/k", value), put("e/empty", ""))
		t.wantEntry(b, "d/k", value, version)
		t.wantEntry(a, "e/empty", "", version)
		a, b = b, a
	}
}

func versionsRise(t *trial) {
	se := t.session(t.Store)
	last := int64(0)
	for _, op := range []controller.Op{put("d/k", "v"), put("d/k", "v"), remove("d/k"), put("d/k", "v"), put("e/k", "v"), putEphemeral("d/k", "v")} {
		version := t.txn(se, op)
		if version <= last {
			t.Fatalf("version %d follows version %d", version, last)
		}
		last = version
	}
}

func conflictChangesNothing(t *trial) {
	se := t.session(t.Store)
	old := t.txn(se, put("d/k", "old"))
	t.txn(se, remove("d/k"))
	version := t.txn(se, expect("d/k", 0), put("d/k", "new"))
	for _, wrong := range []controller.Op{expect("d/k", 0), expect("d/k", old), expect("d/k", version+1), expect("d/absent", version)} {
		_, err := se.Txn(t.ctx, put("d/extra", "x"), remove("d/k"), wrong)
		t.wantErr(err, controller.ErrConflict, fmt.Sprintf("check of %s at version %d", wrong.Key, wrong.Version))
		t.wantEntry(se, "d/k", "new", version)
		t.wantEntry(se, "d/extra", "", 0)
	}
	t.txn(se, expect("d/k", version), expect("d/absent", 0))
	t.wantEntry(se, "d/k", "new", version)
}

func opsApplyInOrder(t *trial) {
	se := t.session(t.Store)
	version := t.txn(se, put("d/a", "1"), expect("d/a", 0), put("d/a", "2"), put("d/b", "1"), remove("d/b"), remove("d/c"), put("d/c", "1"))
	t.wantEntry(se, "d/a", "2", version)
	t.wantEntry(se, "d/b", "", 0)
	t.wantEntry(se, "d/c", "1", version)
}

func buffersAreCopied(t *trial) {
	se := t.session(t.Store)
	op := put("d/k", "first")
	version := t.txn(se, op)
	copy(op.Value, "XXXXX")
	t.wantEntry(se, "d/k", "first", version)
	kept := t.get(se, "d/k")
	t.txn(se, put("d/k", "other"))
	if string(kept.Value) != "first" {
		t.Fatalf("a value that was read changed to %q", kept.Value)
	}
}

func listKeepsToDir(t *trial) {
	se := t.session(t.Store)
	if got := t.list(se, "d"); len(got) != 0 {
		t.Fatalf("an unused directory holds %v", got)
	}
	version := t.txn(se, put("d/b", "d/b"), put("d-/a", ""), put("d0/a", ""), put("c/z", ""), put("d/_", "d/_"), putEphemeral("d/B", "d/B"), put("d/-", "d/-"))
	var keys []string
	for _, e := range t.list(se, "d") {
		keys = append(keys, e.Key)
		if string(e.Value) != e.Key || e.Version != version {
			t.Fatalf("key %q is listed as %q at version %d", e.Key, e.Value, e.Version)
		}
	}
	if want := []string{"d/-", "d/B", "d/_", "d/b"}; !slices.Equal(keys, want) {
		t.Fatalf("listed %v, want %v", keys, want)
	}
}

func listIsWhole(t *trial) {
	const txns, each = 5, 1000
	se := t.session(t.Store)
	key := func(i int) string { return fmt.Sprintf("d/%06d", i) }
	for i := range txns {
		var ops []controller.Op
		for j := range each {
			ops = append(ops, put(key(j*txns+i), strings.Repeat("v", 300)))
		}
		t.txn(se, ops...)
	}
	entries := t.list(se, "d")
	if len(entries) != txns*each {
		t.Fatalf("listed %d keys, want %d", len(entries), txns*each)
	}
	for i, e := range entries {
		if e.Key != key(i) || len(e.Value) != 300 {
			t.Fatalf("entry %d is %q with %d bytes", i, e.Key, len(e.Value))
		}
	}
}

func limitsHold(t *trial) {
	t.timeout *= 10 // A store may answer nothing, not even a keep-alive, while it takes these in.
	se := t.session(t.Store)
	value := strings.Repeat("v", controller.MaxTxnBytes-len("d/k"))
	version := t.txn(se, put("d/k", value))
	_, err := se.Txn(t.ctx, put("d/k", value+"v"))
	t.wantErr(err, replica.ErrInvalidConfig, "one byte too many")
	if got := t.get(se, "d/k"); string(got.Value) != value || got.Version != version {
		t.Fatalf("the largest value came back with %d bytes at version %d", len(got.Value), got.Version)
	}
	var ops []controller.Op
	for i := range controller.MaxTxnOps {
		ops = append(ops, put(fmt.Sprintf("e/%04d", i), value[:controller.MaxTxnBytes/controller.MaxTxnOps-len("e/0000")]))
	}
	t.txn(se, ops...)
	_, err = se.Txn(t.ctx, slices.Repeat([]controller.Op{remove("d/k")}, controller.MaxTxnOps+1)...)
	t.wantErr(err, replica.ErrInvalidConfig, "one operation too many")
}

func malformedIsRefused(t *trial) {
	se := t.session(t.Store)
	for _, key := range []string{"", "d", "d/", "/k", "d/k/x", "d/..", "d/a b", "d/é"} {
		_, err := se.Txn(t.ctx, put("d/fine", "v"), put(key, "v"))
		t.wantErr(err, replica.ErrInvalidConfig, fmt.Sprintf("Txn on %q", key))
		_, err = se.Get(t.ctx, key)
		t.wantErr(err, replica.ErrInvalidConfig, fmt.Sprintf("Get of %q", key))
	}
	_, err := se.Txn(t.ctx, controller.Op{Key: "d/k"})
	t.wantErr(err, replica.ErrInvalidConfig, "an operation of no kind")
	_, err = se.List(t.ctx, "d/")
	t.wantErr(err, replica.ErrInvalidConfig, "List")
	_, err = se.Watch(t.ctx, "")
	t.wantErr(err, replica.ErrInvalidConfig, "Watch")
	t.wantEntry(se, "d/fine", "", 0)
}

func incrementsAddUp(t *trial) {
	const writers, each = 12, 4
	sessions := []controller.Session{t.session(t.Store), t.session(t.Other)}
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for done := 0; done < each; {
				switch err := t.increment(sessions[w%2]); {
				case err == nil:
					done++
				case !errors.Is(err, controller.ErrConflict):
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	if got := len(t.get(sessions[0], "d/tally").Value); got != writers*each {
		t.Fatalf("%d increments added up to %d", writers*each, got)
	}
}

func (t *trial) increment(se controller.Session) error {
	e, err := se.Get(t.ctx, "d/tally")
	if err == nil {
		_, err = se.Txn(t.ctx, expect("d/tally", e.Version), put("d/tally", string(e.Value)+"|"))
	}
	return err
}
