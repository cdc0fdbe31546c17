package controller

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"

	"github.com/replog/replog/internal/wire"
	"github.com/replog/replog/replica"
)

// salvageGap is more changes of one partition, or of the controller, than salvaged metadata can have
// missed. Epochs skip that far, since other nodes and readers may have seen what no log here shows.
const salvageGap = 1 << 20

// Salvaged is what Salvage decided.
type Salvaged struct {
	// Ops are the writes to make before any node uses the store. They may exceed MaxTxnOps.
	Ops []Op
	// Partitions is how many the survivor is a candidate to lead.
	Partitions int
	// Doubtful are those of them for which the metadata does not vouch that it is complete.
	Doubtful []replica.TopicPartition
	// Elsewhere are the partitions of which the survivor has no sound copy.
	Elsewhere []replica.TopicPartition
	// Unknown are the survivor's logs of partitions that the metadata lacks, and that no later memo describes.
	Unknown []replica.PartitionID
}

// Salvage fits a copy of the metadata, which may be out of date, to the loss of the directories of
// some nodes. list reads the survivor's copy, which must have no ephemeral keys.
//
// No ISR in such a copy can be trusted. So every partition is left without a leader, to the longest
// log among the survivor and the replicas that were in sync on nodes that are not lost.
func Salvage(list func(dir string) []Entry, survivor replica.Survey, lost []replica.NodeID) (Salvaged, error) {
	if list == nil {
		return Salvaged{}, fmt.Errorf("%w: there is no metadata to salvage", replica.ErrInvalidConfig)
	}
	s := newSalvage(survivor)
	s.lost = lost
	fence, version, err := s.cluster(list(path.Dir(clusterKey)))
	if err == nil {
		err = s.load(list, fence, version)
	}
	if err == nil {
		err = s.revise(s.sharedPast(fence), s.amongSurvivors)
	}
	if err != nil {
		return Salvaged{}, err
	}
	for id := range s.logs {
		if _, deleted := s.image.deleted[id.Topic]; !deleted && s.image.holder(id) == nil {
			s.Unknown = append(s.Unknown, id)
		}
	}
	s.Ops = s.ops
	return s.Salvaged, nil
}

// salvage works out the writes that fit stale metadata to one node's directories, for Salvage and
// for Recover.
type salvage struct {
	replica.Survey
	Salvaged
	txn
	image    *Image
	history  historyRecord
	asOf     map[replica.TopicID]int64 // a version in which each topic's record was true
	logs     map[replica.PartitionID]replica.SurveyedLog
	restored map[replica.PartitionID]bool // the partitions that the metadata lacked
	lostDir  bool                         // the node lacks a directory that it had
	lost     []replica.NodeID
}

func newSalvage(node replica.Survey) *salvage {
	s := &salvage{
		Survey: node, txn: txn{codec: wire.NewCodec()}, asOf: map[replica.TopicID]int64{},
		logs: map[replica.PartitionID]replica.SurveyedLog{}, restored: map[replica.PartitionID]bool{},
	}
	for _, l := range node.Logs {
		s.logs[l.Partition] = l
	}
	return s
}

// cluster checks the cluster's ID, and raises the controller epoch. It returns the fence as it was.
func (s *salvage) cluster(entries []Entry) (fence fenceRecord, version int64, err error) {
	cluster := clusterRecord{ID: s.Identity.Cluster}
	for _, e := range entries {
		switch e.Key {
		case clusterKey:
			cluster, err = decode[clusterRecord](s.codec, e)
		case fenceKey:
			fence, err = decode[fenceRecord](s.codec, e)
			version = e.Version
		case historyKey:
			s.history, err = decode[historyRecord](s.codec, e)
		}
		if err != nil {
			return fence, 0, err
		}
	}
	if s.Identity.Cluster != "" && cluster.ID != s.Identity.Cluster {
		return fence, 0, errOtherCluster(cluster.ID, s.Identity.Cluster)
	}
	if cluster.ID != "" {
		put(&s.txn, OpPut, clusterKey, cluster)
	}
	epoch, err := skipEpochs(fence.ControllerEpoch)
	put(&s.txn, OpPut, fenceKey, fenceRecord{ControllerEpoch: epoch, Skew: fence.Skew})
	return fence, version, err
}

func (s *salvage) load(list func(dir string) []Entry, fence fenceRecord, version int64) error {
	var all change
	topics := list(topicsDir)
	if err := errors.Join(
		decodeAll(s.codec, list(nodesDir), &all.Nodes), decodeAll(s.codec, topics, &all.Topics),
		decodeAll(s.codec, list(partitionsDir), &all.Partitions), decodeAll(s.codec, list(deletedDir), &all.Deleted),
	); err != nil {
		return err
	}
	for i, r := range all.Topics {
		s.asOf[r.ID] = cmp.Or(r.AsOf, topics[i].Version+fence.Skew)
	}
	s.image = newImage(s.Identity.Cluster).with(all)
	s.image.Version = version + fence.Skew
	return nil
}

// sharedPast returns a version up to which the node's memos tell nothing new. There is none if the
// metadata may have taken another course, as when the quorum has run on old copies.
func (s *salvage) sharedPast(fence fenceRecord) int64 {
	if seen := positionOf(s.Identity.Memo); fence.Token == "" || fence.Token == seen.Token || s.history.admits(s.Identity.Node, seen) {
		return s.image.Version
	}
	return 0
}

// A nomination returns a partition's state with the replicas that may lead it as Doubtful.
type nomination func(replica.TopicPartition, replica.PartitionID, replica.PartitionState) replica.PartitionState

// revise takes in the memos from after a version, and leaves every partition without a leader.
func (s *salvage) revise(after int64, nominate nomination) error {
	if err := s.catchUp(after); err != nil {
		return err
	}
	c := change{Nodes: s.nodes()}
	for t := range s.image.entries {
		record := t.record()
		record.AsOf = s.asOf[record.ID]
		c.Topics = append(c.Topics, record)
		for i, state := range t.Partitions {
			id := t.partitionID(i)
			state, err := s.depose(t, id, nominate(replica.TopicPartition{Topic: t.Name, Partition: id.Partition}, id, state))
			if err != nil {
				return err
			}
			c.Partitions = append(c.Partitions, partitionRecord{ID: id, State: state})
		}
	}
	s.record(c)
	return s.err
}

// nodes buries every node, and records this one's directories as those that count.
func (s *salvage) nodes() []nodeRecord {
	records := slices.Collect(maps.Values(s.image.nodes))
	for i := range records {
		r := &records[i]
		r.Node.Live, r.Node.Stopping, r.Forgotten = false, false, false
		if r.Node.ID == s.Identity.Node {
			s.lostDir = len(missingDirs(*r, registration{Dirs: s.Identity.Dirs})) > 0
			r.Dirs, r.Suspect, r.Stamps = s.Identity.Dirs, nil, nil
		}
	}
	return records
}

// amongSurvivors nominates this node and the trusted replicas on nodes that are not lost.
func (s *salvage) amongSurvivors(tp replica.TopicPartition, id replica.PartitionID, state replica.PartitionState) replica.PartitionState {
	self := s.Identity.Node
	log, held := s.logs[id]
	complete := slices.Concat(state.ISR, state.Eligible)
	trusted := filter(slices.Concat(complete, state.Doubtful), notAmong([]replica.NodeID{self}))
	state.Doubtful = filter(trusted, notAmong(s.lost))
	// A replica that was never written to has no log.
	if held && log.Condition != replica.LostData || !held && !s.lostDir && !s.restored[id] && slices.Contains(state.Replicas, self) {
		state.Doubtful = append(state.Doubtful, self)
		if s.Partitions++; !slices.Contains(complete, self) || log.Condition != replica.Sound {
			s.Doubtful = append(s.Doubtful, tp)
		}
	} else {
		s.Elsewhere = append(s.Elsewhere, tp)
	}
	if len(state.Doubtful) == 0 { // A lost node that turns out to have kept this log may yet lead.
		state.Doubtful = trusted
	}
	return state
}

// depose leaves a partition to its doubtful replicas, in an epoch that nobody has seen.
func (s *salvage) depose(t *topicEntry, id replica.PartitionID, state replica.PartitionState) (replica.PartitionState, error) {
	log, held := s.logs[id]
	if held { // It may have been moving here, or away.
		state.Replicas = union(state.Replicas, []replica.NodeID{s.Identity.Node})
	}
	// An order to delete may have been overtaken since. Without it, such a log is set aside.
	state.Dropped, state.DroppedAfter = nil, 0
	var errs [2]error
	state.Epoch, errs[0] = skipEpochs(max(state.Epoch, log.Epoch))
	state.LeaderEpoch, errs[1] = skipEpochs(max(state.LeaderEpoch, log.LastEpoch, t.failback.of(id.Partition).LeaderEpoch))
	state.Leader, state.UncleanEpoch = replica.NoNode, state.LeaderEpoch
	state.ISR, state.Eligible = nil, nil
	return state, errors.Join(errs[:]...)
}

func skipEpochs(epoch int32) (int32, error) {
	if epoch > math.MaxInt32-2*salvageGap {
		return 0, fmt.Errorf("%w: epoch %d leaves no room for another recovery", replica.ErrInvalidConfig, epoch)
	}
	return epoch + salvageGap, nil
}
