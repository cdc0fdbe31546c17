// Package seeded runs rapid's property tests the same way each time. The flags -rapid.seed,
// -rapid.checks and -rapid.steps still explore further.
package seeded

import (
	"flag"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Check tries a property on the given number of cases, whose state machines take about so many
// steps. It changes rapid's flags until the test ends, so the test must not be parallel.
func Check(t *testing.T, cases, steps int, property func(*rapid.T)) {
	t.Helper()
	defaults := map[string]int{"rapid.seed": 1, "rapid.checks": cases, "rapid.steps": steps}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, n := range defaults {
		value := flag.Lookup(name).Value
		set := func(text string) {
			if err := value.Set(text); err != nil {
				t.Fatalf("-%s: %v", name, err)
			}
		}
		before := value.String()
		set(strconv.Itoa(n))
		t.Cleanup(func() { set(before) })
	}
	rapid.Check(t, property)
}
