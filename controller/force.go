package controller

import (
	"fmt"
	"slices"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/replica"
)

func (d *draft) forceElection(tp replica.TopicPartition) (Outcome, error) {
	t, id, err := d.findPartition(tp)
	if err != nil {
		return Outcome{}, err
	}
	r, s := d.rules(t.record(), id), d.state(t, id)
	if s.Leader != replica.NoNode {
		return Outcome{}, errcode.Invalid("partition %s is led by node %d: an election is forced only where there is no leader", tp, s.Leader)
	}
	live := filter(s.Replicas, r.available)
	best, told := r.longest(s, live)
	if len(live) == 0 { // A move may name a node to start afresh on.
		blank := filter(filter(s.Target(), r.available), notAmong(s.Dropped))
		if len(blank) == 0 {
			return Outcome{}, errcode.Invalid("partition %s has no live replica: start one of nodes %v, "+
				"or reassign it to a live node and force the election again to start it empty", tp, s.Replicas)
		}
		best, s.Replicas = blank[0], append(slices.Clip(s.Replicas), blank[0])
	} else if !told {
		return Outcome{}, fmt.Errorf("partition %s: %w: nodes %v have not all said how long their logs are", tp, replica.ErrNoLeader, live)
	}
	outcome := Outcome{Leader: best, End: r.standing(best).log.End}
	outcome.Warning = fmt.Sprintf("node %d leads partition %s with a log that ends at offset %d. "+
		"Any record acknowledged at or after that offset is lost, and its offset will be used again.", best, tp, outcome.End)
	if absent := filter(slices.Concat(s.Eligible, s.Doubtful), notAmong(live)); len(absent) > 0 {
		outcome.Warning += fmt.Sprintf(" Nodes %v may hold such records, and will delete them on their return: copy their directories first to keep them.", absent)
	}
	d.setState(t, id, withUncleanLeader(s, best))
	return outcome, nil
}
