package raftstore

// A cluster's name is random, and each recovery makes it "<that>.<generation>.<random>". The
// generations of one family can connect, so that the old can hear of the new.

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/fsio"
)

const supersededName = "superseded"

func family(cluster string) string {
	name, _, _ := strings.Cut(cluster, ".")
	return name
}

func generation(cluster string) int {
	_, rest, _ := strings.Cut(cluster, ".")
	number, _, _ := strings.Cut(rest, ".")
	n, _ := strconv.Atoi(number)
	return n
}

// nextGeneration has a random part, so that recoveries of two directories are strangers.
func nextGeneration(cluster string) string {
	return fmt.Sprintf("%s.%d.%s", family(cluster), generation(cluster)+1, rand.Text()[:8])
}

// succeeds reports whether later is a recovery of earlier.
func succeeds(later, earlier string) bool {
	return family(later) == family(earlier) && generation(later) > generation(earlier)
}

// giveWay returns why a store stops for a later generation. A directory with the old metadata is
// marked, so that it cannot revive the old quorum while the new one is out of reach.
func (s *Store) giveWay(successor string) error {
	if s.node == nil || len(s.board.own().Roster.Voters) == 0 {
		return fmt.Errorf("%w: the quorum has been recovered, as %s: restart this node", errcode.ErrWrongCluster, successor)
	}
	d := s.node.disk
	return errors.Join(d.errSuperseded(), fsio.WriteFile(d.storage, d.path(supersededName), nil))
}

func (d *disk) checkNotSuperseded() error {
	switch _, err := fsio.ReadFile(d.storage, d.path(supersededName)); {
	case err == nil:
		return d.errSuperseded()
	case errors.Is(err, fs.ErrNotExist):
		return nil
	default:
		return err
	}
}

func (d *disk) errSuperseded() error {
	return fmt.Errorf("%w: the quorum has been recovered from another directory, and %s is from before that: "+
		"copy whatever records only this node has, then empty its directories and it rejoins", errcode.ErrWrongCluster, d.dir)
}
