package raftstore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/replica"
)

// origin is the cluster that a blank store is to be part of.
type origin struct {
	cluster  string
	founders []memberID // nil unless the store is one of them
}

// findOrigin waits until a blank voter or a remote user knows its cluster.
//
// Only the voter with the lowest ID founds a cluster, and only when every voter has said that it
// sees the same blank directories. The founder saves the cluster before it tells anyone, and a
// directory takes part in one cluster for life. So a crash at any step leaves either nothing, or a
// cluster that the other founders adopt when they hear of it.
func (s *Store) findOrigin() (origin, error) {
	for {
		v := s.board.view()
		if o := v.existingCluster(s.id); o.cluster != "" {
			return o, nil
		}
		if s.cfg.lists(s.cfg.ID) && !v.hearsay { // A node that has known a quorum founds no other.
			sees := v.blankDirectories()
			if !slices.Equal(sees, v.reports[s.cfg.ID].status.Sees) {
				s.board.publish(func(st *status) { st.Sees = sees })
			} else if s.cfg.ID == v.voters[0] && v.unanimous(sees) {
				return origin{cluster: rand.Text(), founders: sees}, nil
			}
		}
		select {
		case <-v.stale:
		case <-s.ctx.Done():
			return origin{}, s.ctx.Err()
		}
	}
}

func (v *view) blankDirectories() []memberID {
	var sees []memberID
	for _, node := range v.voters {
		if st := v.reports[node].status; st != nil && st.Cluster == "" {
			sees = append(sees, st.ID)
		} else {
			sees = append(sees, unknownMember(node))
		}
	}
	return sees
}

func (v *view) unanimous(sees []memberID) bool {
	agreed := 0
	for _, st := range v.statuses() {
		if st.Cluster == "" && slices.Contains(sees, st.ID) && slices.Equal(st.Sees, sees) {
			agreed++
		}
	}
	return agreed == len(v.voters)
}

// existingCluster returns the cluster that names self as a founder, or else the one that has a
// leader. A misplaced directory of a lone voter has a leader too, so that cluster must also have
// more directories in sight than any other.
func (v *view) existingCluster(self memberID) origin {
	all := v.statuses()
	current := slices.DeleteFunc(slices.Clone(all), func(st *status) bool {
		return len(st.Roster.Voters) == 0 || slices.ContainsFunc(all, func(other *status) bool { return succeeds(other.Cluster, st.Cluster) })
	})
	holders := map[string]int{}
	for _, st := range current {
		if slices.Contains(st.Roster.Founders, self) {
			return origin{cluster: st.Cluster, founders: st.Roster.Founders}
		}
		holders[st.Cluster]++
	}
	for _, st := range current {
		rivalled := slices.ContainsFunc(current, func(other *status) bool {
			return other.Cluster != st.Cluster && holders[other.Cluster] >= holders[st.Cluster]
		})
		if st.Role.Leader != 0 && !rivalled {
			return origin{cluster: st.Cluster}
		}
	}
	return origin{}
}

// verdict returns an error once a store can never be of use again.
func (v *view) verdict(self memberID) error {
	for _, st := range v.members() {
		if slices.Contains(st.Roster.Retired, self) {
			return fmt.Errorf("%w: another directory has taken this one's place as voter %d: stop one of the two nodes, and empty this directory before using it again",
				errcode.ErrDuplicateNode, self.node())
		}
	}
	// A few strangers are their own problem, as long as the others can make a majority. The nodes
	// that are only listed count too, or a lone voter's directory would run wherever it was put.
	strangers := v.strangers(v.voters)
	if len(v.voters)-len(strangers) >= v.majority() {
		expected := v.expected()
		if strangers = v.strangers(expected); len(strangers) <= len(expected)/2 {
			return nil
		}
	}
	return fmt.Errorf("this node belongs to quorum %s, but most of its voters do not: check its directory and the addresses in Voters: %w",
		v.cluster, errors.Join(strangers...))
}

func (v *view) strangers(among []replica.NodeID) (found []error) {
	for _, node := range among {
		if err := v.reports[node].err; errors.Is(err, errcode.ErrWrongCluster) {
			found = append(found, fmt.Errorf("voter %d: %w", node, err))
		}
	}
	return found
}
