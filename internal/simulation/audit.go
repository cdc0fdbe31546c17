package simulation

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"testing/synctest"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// auditor checks, during the run, that every replica that could be elected has synced every
// acknowledged record. Clients notice a breach only if the right faults happen to follow it.
type auditor struct {
	// acknowledged is nil in a run that is not audited. An audit lets all goroutines come to rest,
	// so it would keep faults from striking in the middle of their work.
	acknowledged chan struct{}
	// processes holds all that have run: one that has ended may have acted on news that no other has.
	processes []*replog.Node
	checked   map[int32]auditPoint // by partition
	failed    bool
}

// auditPoint is what an audit of a partition depends on.
type auditPoint struct {
	epoch int32
	end   int64
}

func newAuditor(seed uint64) auditor {
	if seed%2 == 0 {
		return auditor{}
	}
	return auditor{acknowledged: make(chan struct{}, 1), checked: map[int32]auditPoint{}}
}

func (a *auditor) latestImage() (latest *controller.Image) {
	for _, p := range a.processes {
		if image, _ := p.Broker().Metadata(); latest == nil || image.Version > latest.Version {
			latest = image
		}
	}
	return latest
}

// audit returns a channel that is ready once the metadata calls for the next.
func (r *run) audit() <-chan struct{} {
	a := &r.auditor
	if a.acknowledged == nil || a.failed {
		return nil
	}
	synctest.Wait()
	r.look()
	_, changed := r.metadata()
	name, ends := r.work.Acknowledged()
	topic := a.latestImage().Topic(name)
	for partition, end := range ends {
		if topic == nil || int(partition) >= len(topic.Partitions) {
			a.failed = true
			r.violate("metadata-lost", "%s-%d has acknowledged records, and is not in the latest metadata", name, partition)
			break
		}
		state := topic.Partitions[partition]
		if point := (auditPoint{state.Epoch, end}); a.checked[partition] != point {
			a.checked[partition] = point
			r.auditPartition(replica.PartitionID{Topic: topic.ID, Partition: partition}, state, end)
		}
	}
	return changed
}

func (r *run) auditPartition(id replica.PartitionID, state replica.PartitionState, acknowledged int64) {
	for _, node := range slices.Concat(state.ISR, state.Eligible) {
		if r.budget.damaged[node] != 0 {
			continue
		}
		if synced := r.syncedEnd(node, id); synced < acknowledged {
			r.auditor.failed = true
			r.violate("acknowledged-unsynced", "node %d has synced %v up to offset %d, records up to %d are acknowledged, and the partition is %+v",
				node, id, synced, acknowledged, state)
		}
	}
}

// syncedEnd returns where a node's longest copy of a log would end after the worst power loss.
func (r *run) syncedEnd(node replog.NodeID, id replica.PartitionID) (end int64) {
	for _, dir := range r.plan.dirs {
		dir = path.Join(dir, id.String())
		options := log.Options{Storage: r.cluster.Storage(node).Durable(dir)}
		found, err := log.Inspect(r.t.Context(), dir, options, func(log.Batch) error { return nil })
		if !errors.Is(err, fs.ErrNotExist) {
			r.must(err)
		}
		end = max(end, found.End)
	}
	return end
}
