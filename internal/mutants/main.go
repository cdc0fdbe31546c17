// Command mutants shows that the simulation's checkers can fail. It disables one safety rule at a
// time, runs the simulation until its first violation, and prints which checkers caught it.
//
//	go run ./internal/mutants [-seeds N] [-first-seed N] [-v] [NAME...]
//
// The rules are disabled in copies of their files, which the go command builds as an overlay. It
// fails if a mutant survives, does not compile, or fails without a violation, and also if the seed
// that caught one fails with every rule in force. A few rules are backed by others, so that the
// simulation can miss their absence: for those a named test must fail instead, and the table says so.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
)

type options struct {
	first, seeds int
	verbose      bool
}

func main() {
	var o options
	flag.IntVar(&o.seeds, "seeds", 1000, "how many seeds a mutant must pass to survive")
	flag.IntVar(&o.first, "first-seed", 1, "the seed to begin with")
	flag.BoolVar(&o.verbose, "v", false, "print the violations and the timeline of each catch")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, names []string) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	// With all built in, the go command's cache serves any choice.
	l, err := build(ctx, root, scratch, mutants())
	if err != nil {
		return err
	}
	return tryAll(ctx, l, o, chosen)
}

// choose returns the named mutants, or all if none is named.
func choose(names []string) (chosen []mutant, _ error) {
	all := mutants()
	if len(names) == 0 {
		return all, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(all, func(m mutant) bool { return m.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no mutant is named %q: internal/mutants/mutants.go lists them", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// tryAll prints each row as soon as it is known.
func tryAll(ctx context.Context, l *lab, o options, list []mutant) error {
	const row = "%-17s %-62s %5s  %s\n"
	fmt.Printf(row, "MUTANT", "RULE", "SEED", "CAUGHT BY")
	var missed []string
	for _, m := range list {
		v := try(ctx, l, o, m)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		seed := "-"
		if v.seed > 0 {
			seed = strconv.Itoa(v.seed)
		}
		fmt.Printf(row, m.name, m.rule, seed, v)
		if v.failure != nil || o.verbose && v.caught() {
			fmt.Fprint(os.Stderr, v.output)
		}
		if !v.caught() {
			missed = append(missed, m.name)
		}
	}
	if len(missed) > 0 {
		return fmt.Errorf("%d of %d were not caught: %v", len(missed), len(list), missed)
	}
	return nil
}

func try(ctx context.Context, l *lab, o options, m mutant) verdict {
	v := l.simulate(ctx, m.name, o.first, o.seeds)
	control := func() verdict { return l.simulate(ctx, "", v.seed, 1) }
	if v.passed() && m.backstop != (test{}) {
		v = l.test(ctx, m.name, m.backstop)
		control = func() verdict { return l.test(ctx, "", m.backstop) }
	}
	if !v.caught() {
		return v
	}
	if unmutated := control(); !unmutated.passed() {
		return verdict{seed: v.seed, failure: errors.New("it fails with every rule in force, too"), output: unmutated.output}
	}
	return v
}
