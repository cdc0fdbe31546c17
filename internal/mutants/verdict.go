package main

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// verdict is what came of one run of the simulation or of a test.
type verdict struct {
	// seed is the one that failed, and checkers are the rules that it violated, if any.
	seed     int
	checkers []string
	// failure is set if the run failed without a violation.
	failure error
	output  string
}

var (
	failedSeed = regexp.MustCompile(`--- FAIL: TestSimulation/seed=(\d+)`)
	violation  = regexp.MustCompile(`(?m)^\s+\w+\.go:\d+: violation ([\w-]+): `)
)

// judgeSimulation reads the output of a run that ended with err.
func judgeSimulation(output string, err error) verdict {
	v := verdict{output: output}
	if err == nil {
		return v
	}
	if m := failedSeed.FindStringSubmatch(output); m != nil {
		v.seed, _ = strconv.Atoi(m[1]) // The simulation was given it as an int.
	}
	for _, m := range violation.FindAllStringSubmatch(output, -1) {
		// A leak says nothing about the disabled rule.
		if m[1] != "goroutine-leak" && !slices.Contains(v.checkers, m[1]) {
			v.checkers = append(v.checkers, m[1])
		}
	}
	if !v.caught() {
		v.failure = err
	}
	return v
}

func judgeTest(t test, output string, err error) verdict {
	if err != nil && strings.Contains(output, "--- FAIL: "+t.name) {
		return verdict{checkers: []string{"not the simulation, but " + t.name}, output: output}
	}
	return verdict{failure: err, output: output}
}

func (v verdict) caught() bool { return len(v.checkers) > 0 }
func (v verdict) passed() bool { return !v.caught() && v.failure == nil }

func (v verdict) String() string {
	switch {
	case v.caught():
		return strings.Join(v.checkers, ", ")
	case v.failure != nil:
		return "FAILED: " + v.failure.Error()
	}
	return "SURVIVED"
}
