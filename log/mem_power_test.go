package log

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/internal/fsio"
)

// memDump describes everything under dir.
func memDump(t *testing.T, m *MemStorage, dir string) string {
	names, err := m.List(dir)
	require.NoError(t, err)
	var dump strings.Builder
	for _, name := range names {
		name = path.Join(dir, name)
		if data, err := fsio.ReadFile(m, name); err == nil {
			fmt.Fprintf(&dump, "%s=%s ", name, data)
		} else {
			fmt.Fprintf(&dump, "%s/ %s", name, memDump(t, m, name))
		}
	}
	return dump.String()
}

// memOutcomes returns every state that a power loss after the history is seen to leave.
func memOutcomes(t *testing.T, history func(m *MemStorage) *MemStorage) []string {
	seen := map[string]bool{}
	for seed := range uint64(200) {
		seen[strings.TrimSpace(memDump(t, history(NewMemStorage()).PowerOff(seed), "/"))] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func TestMemPowerOffOutcomesForNames(t *testing.T) {
	// Every history starts from the durable files /a=A and /d/b=B.
	for name, c := range map[string]struct {
		history func(m *MemStorage) error
		want    []string
	}{
		"a rename is atomic": {
			func(m *MemStorage) error { return m.Rename("a", "d/b") },
			[]string{"/a=A /d/ /d/b=B", "/d/ /d/b=A"},
		},
		"syncing one end commits a rename": {
			func(m *MemStorage) error { return errors.Join(m.Rename("a", "d/b"), m.SyncDir("d")) },
			[]string{"/d/ /d/b=A"},
		},
		"any subset of unrelated changes": {
			func(m *MemStorage) error { return errors.Join(m.Mkdir("e"), m.Remove("a")) },
			[]string{"/a=A /d/ /d/b=B", "/a=A /d/ /d/b=B /e/", "/d/ /d/b=B", "/d/ /d/b=B /e/"},
		},
		"changes to one name keep their order": {
			func(m *MemStorage) error { return errors.Join(m.Rename("a", "c"), m.Rename("d/b", "a")) },
			[]string{"/a=A /d/ /d/b=B", "/c=A /d/ /d/b=B", "/a=B /c=A /d/"},
		},
		"a directory that was never synced takes its files": {
			func(m *MemStorage) error { return errors.Join(m.Mkdir("e"), fsio.WriteFile(m, "e/c", []byte("C"))) },
			[]string{"/a=A /d/ /d/b=B", "/a=A /d/ /d/b=B /e/ /e/c=C"},
		},
		"syncing a file does not sync its name": {
			func(m *MemStorage) error { f, _ := m.Create("c"); return f.Sync() },
			[]string{"/a=A /d/ /d/b=B", "/a=A /c= /d/ /d/b=B"},
		},
		"a removal may be partial": {
			func(m *MemStorage) error { return m.Remove("d") },
			[]string{"/a=A /d/ /d/b=B", "/a=A /d/", "/a=A"},
		},
		"a file moved out survives its directory": {
			func(m *MemStorage) error { return errors.Join(m.Rename("d/b", "b"), m.Remove("d")) },
			[]string{"/a=A /d/ /d/b=B", "/a=A /b=B /d/", "/a=A /b=B"},
		},
		"directories never end up inside each other": {
			func(m *MemStorage) error {
				return errors.Join(fsio.MkdirAll(m, "d/e"), m.Rename("d/e", "e"), m.Rename("d", "e/d"))
			},
			[]string{"/a=A /d/ /d/b=B /d/e/", "/a=A /d/ /d/b=B /e/", "/a=A /e/ /e/d/ /e/d/b=B"},
		},
		"a sync covers nothing done after its call": {
			func(m *MemStorage) error {
				m.Intercept(func(Op, string) error { m.Intercept(nil); return m.Remove("a") })
				return m.SyncDir(".")
			},
			[]string{"/a=A /d/ /d/b=B", "/d/ /d/b=B"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			require.ElementsMatch(t, c.want, memOutcomes(t, func(m *MemStorage) *MemStorage {
				require.NoError(t, errors.Join(fsio.MkdirAll(m, "d"),
					fsio.WriteFile(m, "a", []byte("A")), fsio.WriteFile(m, "d/b", []byte("B"))))
				require.NoError(t, c.history(m))
				return m.Kill()
			}))
		})
	}
}

func TestMemPowerOffOutcomesForBytes(t *testing.T) {
	// Every history starts from the durable content "ab".
	for name, c := range map[string]struct {
		history func(m *MemStorage, f File)
		want    []string
	}{
		"an append is lost, zeroed, torn or kept": {
			func(_ *MemStorage, f File) { memWrite(t, f, "cd", 2) },
			[]string{"ab", "ab\x00\x00", "abc", "abc\x00", "abcd"},
		},
		"writes are reordered": {
			func(_ *MemStorage, f File) { memWrite(t, f, "X", 0); memWrite(t, f, "Y", 1) },
			[]string{"ab", "Xb", "aY", "XY"},
		},
		"truncated bytes can return": {
			func(_ *MemStorage, f File) { require.NoError(t, f.Truncate(0)); memWrite(t, f, "X", 0) },
			[]string{"ab", "", "\x00", "X", "Xb"},
		},
		"a sync covers truncations and writes": {
			func(_ *MemStorage, f File) {
				require.NoError(t, f.Truncate(0))
				memWrite(t, f, "X", 0)
				require.NoError(t, f.Sync())
			},
			[]string{"X"},
		},
		"a sync covers nothing done after its call": {
			func(m *MemStorage, f File) {
				memWrite(t, f, "X", 0)
				m.Intercept(func(Op, string) error { m.Intercept(nil); memWrite(t, f, "Y", 1); return nil })
				require.NoError(t, f.Sync())
			},
			[]string{"Xb", "XY"},
		},
		"a second sync does not make up for a failed one": {
			func(m *MemStorage, f File) {
				memWrite(t, f, "c", 2)
				m.Intercept(func(Op, string) error { m.Intercept(nil); return errors.New("injected") })
				require.Error(t, f.Sync())
				memWrite(t, f, "d", 3)
				require.NoError(t, f.Sync())
				require.Equal(t, "abcd", memRead(t, m, "a"))
			},
			[]string{"ab\x00d", "abcd"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := memOutcomes(t, func(m *MemStorage) *MemStorage {
				c.history(m, memSyncedFile(t, m, "a", "ab"))
				return m.Kill()
			})
			for i := range got {
				got[i] = strings.TrimPrefix(got[i], "/a=")
			}
			require.ElementsMatch(t, c.want, got)
		})
	}
}

func TestMemPowerOffCanLoseAPageInTheMiddleOfAWrite(t *testing.T) {
	page := strings.Repeat("x", memPageBytes)
	require.True(t, slices.Contains(memOutcomes(t, func(m *MemStorage) *MemStorage {
		memWrite(t, memSyncedFile(t, m, "a", ""), page+page+page, 0)
		return m
	}), "/a="+page+strings.Repeat("\x00", memPageBytes)+page))
}

// memRandomHistory edits the file "a". It returns the content at the last sync, with 0xff in place
// of each byte that a later edit touched.
func memRandomHistory(t *testing.T, m *MemStorage, seed uint64) (safe []byte) {
	random := rand.New(rand.NewPCG(seed, 1))
	f := memSyncedFile(t, m, "a", "")
	for step := range 30 {
		off, length := random.IntN(3*memChunkBytes), 1+random.IntN(5*memPageBytes)
		switch random.IntN(8) {
		case 0:
			require.NoError(t, f.Sync())
			safe = []byte(memRead(t, m, "a"))
		case 1:
			require.NoError(t, f.Truncate(int64(off)))
			safe = safe[:min(off, len(safe))]
		default:
			memWrite(t, f, strings.Repeat(string(rune('A'+step)), length), int64(off))
			for i := off; i < min(off+length, len(safe)); i++ {
				safe[i] = 0xff
			}
		}
	}
	return safe
}

func TestMemPowerOffIsRepeatableFinalAndSparesSyncedBytes(t *testing.T) {
	for seed := range uint64(30) {
		m, twin := NewMemStorage(), NewMemStorage()
		safe := memRandomHistory(t, m, seed)
		memRandomHistory(t, twin, seed)
		m = m.PowerOff(seed)
		got := memRead(t, m, "a")
		require.GreaterOrEqual(t, len(got), len(safe), "seed %d", seed)
		for i, want := range safe {
			if want != 0xff && got[i] != want {
				t.Fatalf("seed %d: synced byte %d changed from %q to %q", seed, i, want, got[i])
			}
		}
		require.True(t, got == memRead(t, twin.PowerOff(seed), "a"), "seed %d gave two results", seed)
		require.True(t, got == memRead(t, m.PowerOff(seed+1), "a"), "seed %d: what survived was not durable", seed)
	}
}
