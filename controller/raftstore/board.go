package raftstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/transport"
)

// board collects what a store last heard of each voter, itself included.
type board struct {
	ctx  context.Context
	self replica.NodeID

	mu      sync.Mutex
	current *view
}

// view is the board at one moment. It never changes.
type view struct {
	serial    uint64                    // rises with every change
	cluster   string                    // empty until it is known, then fixed
	listed    []replica.NodeID          // in Config.Voters
	voters    []replica.NodeID          // in roster, or the listed ones while there is none
	roster    *roster                   // the latest that was heard of; never nil
	hearsay   bool                      // roster is from the last run, and may be of another generation
	successor string                    // a recovery of the cluster, if one was heard of
	claims    map[replica.NodeID]string // where each node last said that it is
	reports   map[replica.NodeID]report
	leader    *reign // nil if no reachable voter claims to serve
	stale     chan struct{}
}

// report holds a status, the reason there is none, or neither if the voter has not answered yet.
type report struct {
	status *status
	err    error
	serial uint64 // of the view it was posted to
}

// reign is one leader's term, as far as this store can tell. Calls to the leader run under its
// context, so none goes on waiting for a silent leader once another has been elected.
type reign struct {
	node replica.NodeID
	term uint64
	ctx  context.Context
	end  context.CancelFunc
}

func newBoard(ctx context.Context, cfg Config) *board {
	return &board{ctx: ctx, self: cfg.ID, current: &view{
		listed: cfg.voterIDs(), voters: cfg.voterIDs(), roster: &roster{},
		claims: map[replica.NodeID]string{}, reports: map[replica.NodeID]report{}, stale: make(chan struct{}),
	}}
}

func (b *board) view() *view {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.current
}

// await returns the first view that ok accepts.
func (b *board) await(ctx context.Context, ok func(*view) bool) (*view, error) {
	for {
		v := b.view()
		if ok(v) {
			return v, nil
		}
		select {
		case <-v.stale:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// own returns a voter's own status.
func (b *board) own() *status { return b.view().reports[b.self].status }

// publish changes a voter's own status.
func (b *board) publish(edit func(*status)) {
	b.change(func(v *view) {
		own := *v.reports[b.self].status
		edit(&own)
		own.Revision++
		v.reports[b.self] = report{status: &own}
	})
}

// pin fixes the cluster that this store belongs to.
func (b *board) pin(cluster string) {
	b.change(func(v *view) { v.cluster = cluster })
}

// learn takes in what another store says of a cluster and its members.
func (v *view) learn(cluster string, r *roster) {
	switch {
	case v.cluster == "":
	case succeeds(cluster, v.cluster):
		v.successor = cluster
	case cluster == v.cluster && r != nil && len(r.Voters) > 0 && (r.Index > v.roster.Index || v.hearsay || len(v.roster.Voters) == 0):
		v.roster, v.voters, v.hearsay = r, nodesOf(r.Voters), false
	}
}

func (b *board) change(edit func(*view)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.current
	v := new(*old)
	v.serial, v.reports, v.leader, v.stale = old.serial+1, maps.Clone(old.reports), nil, make(chan struct{})
	edit(v)
	for _, st := range v.statuses() {
		v.learn(st.Cluster, &st.Roster)
	}
	v.rejectStrangers()
	node, term, found := v.findLeader()
	if old.leader != nil && old.leader.node == node && old.leader.term == term {
		v.leader = old.leader
	} else if found {
		v.leader = &reign{node: node, term: term}
		v.leader.ctx, v.leader.end = context.WithCancel(b.ctx)
	}
	if old.leader != nil && old.leader != v.leader {
		old.leader.end()
	}
	b.current = v
	close(old.stale)
}

// rejectStrangers does for connections made before the cluster was known what the handshake does
// for later ones.
func (v *view) rejectStrangers() {
	for node, r := range v.reports {
		switch {
		case v.cluster == "" || r.status == nil || r.status.Cluster == "" || r.status.Cluster == v.cluster:
		case succeeds(v.cluster, r.status.Cluster):
			v.reports[node] = report{err: errors.New("it has the metadata from before the quorum was recovered")}
		default:
			v.reports[node] = report{err: fmt.Errorf("%w: it belongs to quorum %s, not %s", errcode.ErrWrongCluster, r.status.Cluster, v.cluster)}
		}
	}
}

func (v *view) findLeader() (node replica.NodeID, term uint64, found bool) {
	for _, st := range v.members() {
		if st.Role.Serving && st.Role.Term > term {
			node, term, found = st.ID.node(), st.Role.Term, true
		}
	}
	return node, term, found
}

// statuses returns, in order of node ID, the statuses of the nodes that answer.
func (v *view) statuses() []*status {
	var all []*status
	for _, node := range slices.Sorted(maps.Keys(v.reports)) {
		if st := v.reports[node].status; st != nil {
			all = append(all, st)
		}
	}
	return all
}

// members returns the statuses of the nodes that answer as part of this store's cluster.
func (v *view) members() []*status {
	return slices.DeleteFunc(v.statuses(), func(st *status) bool { return st.Cluster == "" || st.Cluster != v.cluster })
}

func (v *view) majority() int { return len(v.voters)/2 + 1 }

// expected returns the nodes that vote or are to, counting those that Config.Voters is to add.
func (v *view) expected() []replica.NodeID {
	return union(v.roster.seated(), without(v.listed, v.roster.Removed...))
}

// hopeless reports whether too many voters are known to be down or blank for anything to commit.
// A refusal from no later than the view since does not count, as the voter may be back.
func (v *view) hopeless(since *view) bool {
	possible := 0
	for _, node := range v.voters {
		r, heard := v.reports[node]
		if !heard || r.status != nil && r.status.Cluster != "" && r.status.Cluster == v.cluster || r.serial <= since.serial && errors.Is(r.err, transport.ErrRefused) {
			possible++
		}
	}
	return possible < v.majority()
}

// obstacle says why there is no leader to call.
func (v *view) obstacle() error {
	aim := fmt.Sprintf("a majority of voters %v to elect a leader", v.voters)
	if v.cluster == "" && !slices.ContainsFunc(v.statuses(), func(st *status) bool { return st.Cluster != "" }) {
		aim = fmt.Sprintf("a leader among voters %v, or for all of them to be reachable and blank and so form a new cluster", v.voters)
	}
	kind := errcode.ErrUnavailable
	var notes []string
	for _, node := range v.voters {
		notes = append(notes, fmt.Sprintf("voter %d %s", node, v.describe(v.reports[node])))
		if errors.Is(v.reports[node].err, errcode.ErrWrongCluster) {
			kind = errcode.ErrWrongCluster
		}
	}
	return fmt.Errorf("%w: waiting for %s (%s)", kind, aim, strings.Join(notes, "; "))
}

func (v *view) describe(r report) string {
	switch st := r.status; {
	case r.err != nil:
		return "cannot be used: " + r.err.Error()
	case st == nil:
		return "has not answered"
	case st.Cluster == "" && len(st.Sees) > 0 && !slices.Equal(nodesOf(st.Sees), v.voters):
		return fmt.Sprintf("is blank and lists other voters, %v", nodesOf(st.Sees))
	case st.Cluster == "":
		return "is blank"
	case len(st.Roster.Voters) == 0:
		return "lost its data and waits to rejoin"
	case !slices.Equal(nodesOf(st.Roster.Voters), v.voters):
		return fmt.Sprintf("has the data of quorum %s, with voters %v", st.Cluster, nodesOf(st.Roster.Voters))
	default:
		return "has the data of quorum " + st.Cluster
	}
}
