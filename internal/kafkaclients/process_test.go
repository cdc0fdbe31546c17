package kafkaclients_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// output runs a program to its end.
func output(cmd *exec.Cmd, input string) (string, error) {
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), err
}

// follow runs a consumer that prints a line for each record: its time, key, headers and value, with
// tabs between them. The end of cmd's context interrupts it.
func follow(ctx context.Context, cmd *exec.Cmd, deliver func(record)) error {
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay, cmd.Cancel = &stderr, patience, func() error { return cmd.Process.Signal(os.Interrupt) }
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		fields := append(strings.Split(lines.Text(), "\t"), "", "", "")
		at, malformed := strconv.ParseInt(fields[0], 10, 64)
		err = errors.Join(err, malformed)
		deliver(record{UnixMilli: at, Key: fields[1], Headers: fields[2], Value: fields[3]})
	}
	if err = errors.Join(err, unlessEnded(ctx, cmd.Wait())); err != nil {
		return fmt.Errorf("%w: %s", err, &stderr)
	}
	return nil
}
