// Package raftstore is the embedded metadata quorum: a controller.Store replicated with Raft over
// a node's own transport and storage. It knows nothing of what its keys mean.
//
// The voters hold the data. Any other node uses them remotely. Config.Voters founds the quorum;
// after that its log says who votes.
//
// # Identity
//
// A voter's Raft identity is its node ID joined to a random ID of its directory. A new cluster
// forms only when every voter is reachable and blank, and from then on a majority is enough. A
// voter that comes back with an empty directory is a stranger to the quorum: it catches up as a
// learner and then takes the place of its former self, unless that one still answers.
//
// # Membership
//
// The log invites a node on AddVoter, or when both it and the leader list it in Config.Voters and it
// was never removed. An invited node asks the leader for each step, to learner and then to voter, so
// no crash leaves a change half done. The log also holds the members' addresses.
//
// Recover starts a new generation of the quorum from one directory. Generations exchange statuses
// and nothing else, and a store that hears of a later one stops.
//
// # Status
//
// Every store holds a long poll on every voter's status. That one exchange forms the cluster, finds
// the leader, notices a crash without waiting for a timeout, and picks the voter that should
// campaign. After formation, safety never rests on it: Raft alone decides who leads.
//
// # Sessions
//
// Opening and ending a session go through the log. Keep-alives do not, so an idle quorum does no
// disk I/O. The leader answers one only after a majority has confirmed that it still leads, and
// each new leader gives every session a full timeout. So no session expires sooner than its timeout
// after an answered keep-alive was sent.
package raftstore
