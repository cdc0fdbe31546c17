package raftstore

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/fsio"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

const contactsName, contactsMagic = "contacts", "RQCT"

// contacts lets a node without a vote find the quorum when none of its Config.Voters is left in it.
type contacts struct {
	Cluster string
	Roster  roster
}

func (s *Store) peer(node replica.NodeID) *peer { return (*s.peers.Load())[node] }

// keepPeers keeps a peer for each node that the store has reason to talk to.
func (s *Store) keepPeers() {
	for {
		v := s.board.view()
		s.updatePeers(v)
		select {
		case <-v.stale:
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Store) updatePeers(v *view) {
	wanted, peers := s.addresses(v), maps.Clone(*s.peers.Load())
	var added []*peer
	for node, addr := range wanted {
		if peers[node] == nil {
			peers[node] = s.newPeer(node, addr)
			added = append(added, peers[node])
		}
	}
	for node, p := range peers {
		if wanted[node] == "" && v.cluster != "" {
			p.drop()
			delete(peers, node)
			s.board.change(func(v *view) { delete(v.reports, node) })
		}
	}
	s.peers.Store(&peers)
	for _, p := range added {
		if !s.spawn(func() { s.follow(p) }) {
			_ = p.client().Close()
		} else if s.node != nil {
			s.spawn(func() { s.deliver(p) })
		}
	}
}

// addresses returns the other nodes to talk to. Those in the node's own roster count even if it is
// old, since Raft may need their votes. Until the cluster is known, so does anybody's.
func (s *Store) addresses(v *view) map[replica.NodeID]string {
	addrs := map[replica.NodeID]string{}
	for _, st := range v.statuses() {
		if v.cluster == "" || st.ID == s.id {
			maps.Copy(addrs, st.Roster.Addrs)
		}
	}
	maps.Copy(addrs, v.roster.Addrs)
	maps.Copy(addrs, s.cfg.Voters)
	maps.DeleteFunc(addrs, func(node replica.NodeID, addr string) bool { return node == s.cfg.ID || addr == "" })
	return addrs
}

func (d *disk) readContacts() (saved contacts, err error) {
	data, err := fsio.ReadFile(d.storage, d.path(contactsName))
	if err == nil {
		err = unseal(d.codec, contactsMagic, data, &saved)
	}
	return saved, err
}

// recallContacts puts on the board what the last run had heard of the members.
func (s *Store) recallContacts() error {
	d := s.node.disk
	saved, err := d.readContacts()
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, log.ErrCorrupt):
		s.cfg.Logger.Warn("the saved addresses of the voters are damaged, and will be learnt again", "err", err)
	case err != nil:
		return fmt.Errorf("%s: %w", d.path(contactsName), err)
	case d.Cluster != "":
		s.board.change(func(v *view) { v.learn(saved.Cluster, &saved.Roster) })
	case len(saved.Roster.Voters) > 0:
		s.board.change(func(v *view) { v.roster, v.voters, v.hearsay = &saved.Roster, nodesOf(saved.Roster.Voters), true })
		return d.saveIdentity()
	}
	return nil
}

// checkReachable fails on a node that shares the quorum with others, who cannot reach it.
func (s *Store) checkReachable(v *view) error {
	if s.node == nil || s.cfg.Addr != "" || len(without(v.voters, s.cfg.ID)) == 0 {
		return nil
	}
	return fmt.Errorf("%w: the quorum has voters %v, so node %d needs an Addr", errcode.ErrInvalidConfig, v.voters, s.cfg.ID)
}

// keepContacts saves each roster that leaves the node out. A member has its log for that.
func (s *Store) keepContacts() {
	d := s.node.disk
	for saved := (*roster)(nil); ; {
		v, err := s.board.await(s.ctx, func(v *view) bool {
			return v.roster != saved && !v.hearsay && len(v.roster.Voters) > 0 && !slices.Contains(v.roster.members(), s.id)
		})
		if err != nil {
			return
		}
		saved = v.roster
		data, err := seal(d.codec, contactsMagic, &contacts{Cluster: v.cluster, Roster: *saved})
		if err == nil {
			err = fsio.WriteFile(d.storage, d.path(contactsName), data)
		}
		if err != nil && s.ctx.Err() == nil {
			s.cfg.Logger.Warn("cannot save the addresses of the voters: the next start depends on Voters", "err", err)
		}
	}
}
