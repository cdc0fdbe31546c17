package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/replog/replog"
)

type options struct {
	id        replog.NodeID
	dir, http string
	voters    map[replog.NodeID]string
}

// parseOptions also explains any error on stderr.
func parseOptions(args []string, stderr io.Writer) (opts options, err error) {
	flags := flag.NewFlagSet("orders", flag.ContinueOnError)
	flags.SetOutput(stderr)
	id := flags.Int("id", 1, "this node's ID, one of those in -voters")
	dir := flags.String("dir", "", "this node's directory (default orders-data/ID)")
	http := flags.String("http", "", "where to serve HTTP (default 127.0.0.1, port 8080+ID)")
	voters := flags.String("voters", "1=127.0.0.1:7401,2=127.0.0.1:7402,3=127.0.0.1:7403", "every node's ID and address")
	if err := flags.Parse(args); err != nil {
		return opts, err
	}
	opts = options{
		id:   replog.NodeID(*id),
		dir:  cmp.Or(*dir, filepath.Join("orders-data", strconv.Itoa(*id))),
		http: cmp.Or(*http, fmt.Sprint("127.0.0.1:", 8080+*id)),
	}
	switch opts.voters, err = parseVoters(*voters); {
	case err != nil:
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case int(opts.id) != *id || opts.voters[opts.id] == "":
		err = fmt.Errorf("-id %d is not among -voters %s", *id, *voters)
	}
	if err != nil {
		_, _ = fmt.Fprintln(stderr, err)
	}
	return opts, err
}

func parseVoters(list string) (map[replog.NodeID]string, error) {
	voters := map[replog.NodeID]string{}
	for entry := range strings.SplitSeq(list, ",") {
		number, addr, _ := strings.Cut(entry, "=")
		id, err := strconv.ParseInt(number, 10, 32)
		if err != nil || id < 1 || addr == "" || voters[replog.NodeID(id)] != "" {
			return nil, fmt.Errorf("-voters: %q should be ID=HOST:PORT, with an ID of its own from 1 up", entry)
		}
		voters[replog.NodeID(id)] = addr
	}
	return voters, nil
}
