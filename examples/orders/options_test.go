package main

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIDAloneGivesAProcessItsOwnPlaces(t *testing.T) {
	opts, err := parseOptions([]string{"-id", "2"}, io.Discard)
	require.NoError(t, err)
	require.Equal(t, filepath.Join("orders-data", "2"), opts.dir)
	require.Equal(t, "127.0.0.1:8082", opts.http)
	require.Equal(t, "127.0.0.1:7402", opts.voters[opts.id])
}

func TestBadOptionsAreExplained(t *testing.T) {
	for args, reason := range map[string]string{
		"-id 4":               "not among -voters",
		"2":                   "unexpected argument",
		"-voters a:1":         "ID=HOST:PORT",
		"-voters 1=a:1,1=b:1": "an ID of its own",
	} {
		var stderr strings.Builder
		_, err := parseOptions(strings.Fields(args), &stderr)
		require.Error(t, err)
		require.Contains(t, stderr.String(), reason)
	}
}
