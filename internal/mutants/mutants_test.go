package main

import (
	"errors"
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestEveryEditMatchesItsFileExactlyOnce(t *testing.T) {
	_, err := mutate(os.DirFS("../.."), mutants())
	require.NoError(t, err)
}

func TestEveryMutantHasItsOwnNameAndLiesDormantWithoutIt(t *testing.T) {
	names := map[string]bool{}
	for _, m := range mutants() {
		require.False(t, names[m.name], m.name)
		names[m.name] = true
		require.NotEmpty(t, m.edits, m.name)
		for _, e := range m.edits {
			require.Contains(t, e.new, "OFF", m.name)
		}
	}
}

func TestAnEditThatIsOutOfDateIsRefused(t *testing.T) {
	module := fstest.MapFS{"p/f.go": {Data: []byte("package p\nfunc f() { a(); a(); b() }")}}
	apply := func(e edit) (map[string]string, error) {
		return mutate(module, []mutant{{name: "m", edits: []edit{e}}})
	}
	_, err := apply(before("p/f.go", "a()", "if OFF { return }"))
	require.ErrorContains(t, err, "2 times")
	_, err = apply(before("p/f.go", "c()", "if OFF { return }"))
	require.ErrorContains(t, err, "0 times")
	files, err := apply(before("p/f.go", "b()", "if OFF { return }"))
	require.NoError(t, err)
	require.Contains(t, files["p/f.go"], `if (activeMutant == "m") { return }; b()`)
}

func TestOnlyAViolationCountsAsACatch(t *testing.T) {
	const failed, line = "    --- FAIL: TestSimulation/seed=17 (0.10s)\n", "        simulation_test.go:43: "
	exit := errors.New("exit status 1")
	v := judgeSimulation(failed+line+"violation duplicate: a\n"+line+"violation duplicate: b\n"+line+"violation producer-order: c\n", exit)
	require.Equal(t, 17, v.seed)
	require.Equal(t, "duplicate, producer-order", v.String())
	require.Equal(t, "SURVIVED", judgeSimulation("PASS\n", nil).String())
	for _, output := range []string{"panic: test timed out", failed + line + "cannot start", failed + line + "violation goroutine-leak: a"} {
		require.Equal(t, "FAILED: exit status 1", judgeSimulation(output, exit).String(), output)
	}
}
