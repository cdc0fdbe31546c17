package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// lab runs the module's tests with mutants built in.
type lab struct {
	root, overlay string
	simulation    string // its test binary
}

// moduleRoot returns the directory of the module that the command is run in.
func moduleRoot(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(out))), nil
}

// build compiles the simulation in scratch. The module's own files are only read.
func build(ctx context.Context, root, scratch string, list []mutant) (*lab, error) {
	files, err := mutate(os.DirFS(root), list)
	if err != nil {
		return nil, err
	}
	l := &lab{root: root, simulation: filepath.Join(scratch, "simulation.exe")}
	if l.overlay, err = writeOverlay(root, scratch, files); err != nil {
		return nil, err
	}
	if out, err := l.goTest(ctx, "", "-c", "-o", l.simulation, "./internal/simulation"); err != nil {
		return nil, fmt.Errorf("the mutants do not compile: %w\n%s", err, out)
	}
	return l, nil
}

func writeOverlay(root, scratch string, files map[string]string) (string, error) {
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for name, source := range files {
		replacement := filepath.Join(scratch, strconv.Itoa(len(overlay.Replace))+".go")
		if err := os.WriteFile(replacement, []byte(source), 0o600); err != nil {
			return "", err
		}
		overlay.Replace[filepath.Join(root, name)] = replacement
	}
	data, err := json.Marshal(overlay)
	if err != nil {
		return "", err
	}
	name := filepath.Join(scratch, "overlay.json")
	return name, os.WriteFile(name, data, 0o600)
}

// simulate tries seeds from first on, until one fails.
func (l *lab) simulate(ctx context.Context, mutant string, first, seeds int) verdict {
	return judgeSimulation(l.run(ctx, mutant, l.simulation, "-test.run=^TestSimulation$", "-test.failfast", "-test.timeout=1h",
		"-first-seed="+strconv.Itoa(first), "-seeds="+strconv.Itoa(seeds)))
}

func (l *lab) test(ctx context.Context, mutant string, t test) verdict {
	out, err := l.goTest(ctx, mutant, "-count=1", "-run=^"+t.name+"$", "./"+t.pkg)
	return judgeTest(t, out, err)
}

func (l *lab) goTest(ctx context.Context, mutant string, args ...string) (string, error) {
	return l.run(ctx, mutant, "go", append([]string{"test", "-vet=off", "-overlay", l.overlay}, args...)...)
}

// run runs a program with the named mutant active, or none for "".
func (l *lab) run(ctx context.Context, mutant, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = l.root
	cmd.Env = append(cmd.Environ(), selector+"="+mutant)
	out, err := cmd.CombinedOutput()
	return string(out), err
}
