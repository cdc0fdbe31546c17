package group

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/backoff"
	"github.com/replog/replog/internal/consume"
	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/internal/memberdata"
	"github.com/replog/replog/internal/protocol"
	"github.com/replog/replog/replica"
)

const clientID = "replog"

// grant is what a member gets in one generation.
type grant struct {
	topics     []string // that it subscribed to
	partitions map[replica.TopicPartition]bool
	// incomplete is true if the generation leaves partitions unread, and nobody else may know it.
	incomplete bool
}

// rebalance joins and syncs until both succeed or the term ends.
func (m *Member) rebalance(t *term) (grant, bool) {
	pace := backoff.Backoff{Min: 10 * time.Millisecond, Max: time.Second}
	for t.ctx.Err() == nil {
		g, err := m.joinAndSync(t)
		switch {
		case err == nil:
			return g, true
		case t.ctx.Err() != nil || movedOn(err) || errors.Is(err, coordinator.ErrMemberIDRequired):
		case final(err) || m.expelled(err):
			m.lose(t, err)
		default:
			m.setTrouble(err)
			pace.Wait(t.ctx)
		}
	}
	return grant{}, false
}

func (m *Member) joinAndSync(t *term) (grant, error) {
	req, topics, returning := m.joinRequest(t)
	joined, err := m.join(t, req)
	if err != nil {
		return grant{}, err
	}
	g := grant{topics: topics}
	sync := coordinator.SyncRequest{Membership: req.Membership}
	sync.MemberID, sync.Generation = joined.MemberID, joined.Generation
	leads := joined.MemberID == joined.LeaderID
	switch {
	case !leads:
		m.shared.set(nil)
	case joined.SkipAssignment:
		g.incomplete = !covers(joined.Members, m.measure(t.ctx, &m.shared, joined.Members))
	default:
		if sync.Assignments, err = m.lead(t.ctx, joined); err != nil {
			return g, err
		}
	}
	if g.partitions, err = m.sync(t, sync); err == nil && returning && !leads {
		g.incomplete, err = m.leftUnread(t.ctx)
	}
	return g, err
}

// joinRequest ends the member's stable standing. Returning is true for a static member that may be
// taking over from its last process.
func (m *Member) joinRequest(t *term) (req coordinator.JoinRequest, topics []string, returning bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.setStable(false)
	subscription := memberdata.Subscription{Topics: m.topics, Owned: byTopic(slices.Collect(maps.Keys(m.held))), Generation: t.ownedFrom}
	if m.cfg.Start != (consume.Start{}) {
		subscription.UserData = m.first.encode(m.topics)
	}
	req = coordinator.JoinRequest{
		Membership: m.standing.who, RequireMemberID: true, ClientID: clientID, ProtocolType: memberdata.ProtocolType,
		SessionTimeout: m.cfg.SessionTimeout, RebalanceTimeout: m.rebalanceTimeout(),
	}
	for _, a := range m.cfg.Assignors {
		metadata := subscription.Encode()
		if !a.Cooperative && len(subscription.Owned) == 0 {
			metadata = subscription.EncodeEager()
		}
		req.Protocols = append(req.Protocols, coordinator.Protocol{Name: a.Name, Metadata: metadata})
	}
	return req, m.topics, m.cfg.InstanceID != "" && t.ownedFrom < 0
}

// rebalanceTimeout gives a callback as long as a poll's records get, and at least covers revoke's
// own waits.
func (m *Member) rebalanceTimeout() time.Duration {
	const most = 24 * time.Hour
	return min(max(m.cfg.MaxPollInterval, min(m.cfg.RevokeTimeout, most)+2*m.cfg.SessionTimeout), most)
}

func (m *Member) join(t *term, req coordinator.JoinRequest) (joined coordinator.JoinResult, err error) {
	err = m.atCoordinator(t.ctx, req.RebalanceTimeout, func(ctx context.Context, groups protocol.Groups) (err error) {
		joined, err = groups.JoinGroup(ctx, req)
		return err
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	if joined.MemberID != "" {
		m.standing.who.MemberID = joined.MemberID
	}
	if err != nil {
		return joined, err
	}
	m.standing.who.Generation = joined.Generation
	m.setStable(false)
	if t.lease.IsZero() {
		// The group promises no such lease, but nothing is read before a sync has earned one.
		m.renew(t, time.Now())
		t.workers.Go(func() { m.heartbeats(t) })
	}
	return joined, nil
}

func (m *Member) sync(t *term, req coordinator.SyncRequest) (map[replica.TopicPartition]bool, error) {
	var data []byte
	var sent time.Time
	err := m.atCoordinator(t.ctx, m.rebalanceTimeout(), func(ctx context.Context, groups protocol.Groups) (err error) {
		sent = time.Now()
		data, err = groups.SyncGroup(ctx, req)
		return err
	})
	if err != nil {
		return nil, err
	}
	assignment, err := memberdata.DecodeAssignment(data)
	if err != nil {
		return nil, fmt.Errorf("%w: the assignment from the leader of group %q: %w", errcode.ErrInvalidConfig, m.cfg.Group, err)
	}
	m.first.lowerTo(decodeOrigins(assignment.UserData))
	partitions := map[replica.TopicPartition]bool{}
	for tp := range each(assignment.Partitions) {
		partitions[tp] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	t.ownedFrom = req.Generation
	m.setStable(true)
	m.renew(t, sent)
	return partitions, nil
}

// leftUnread looks for partitions that nobody has. The leader withholds a partition until its owner
// joins again, which a static owner that restarted in between does not know that it should.
func (m *Member) leftUnread(ctx context.Context) (bool, error) {
	var d coordinator.Description
	err := m.atCoordinator(ctx, 0, func(ctx context.Context, groups protocol.Groups) (err error) {
		d, err = groups.DescribeGroup(ctx, m.cfg.Group)
		return err
	})
	if err != nil || d.State != coordinator.Stable {
		return false, err
	}
	all := watchList{router: m.cfg.Router}
	defer all.set(nil)
	return !covers(d.Members, m.measure(ctx, &all, d.Members)), nil
}

// byTopic sorts the partitions, so that a repeated request has the same bytes.
func byTopic(tps []replica.TopicPartition) memberdata.Partitions {
	partitions := memberdata.Partitions{}
	for _, tp := range tps {
		partitions[tp.Topic] = append(partitions[tp.Topic], tp.Partition)
	}
	for _, numbers := range partitions {
		slices.Sort(numbers)
	}
	return partitions
}

func each(partitions memberdata.Partitions) func(yield func(replica.TopicPartition) bool) {
	return func(yield func(replica.TopicPartition) bool) {
		for topic, numbers := range partitions {
			for _, p := range numbers {
				if !yield(replica.TopicPartition{Topic: topic, Partition: p}) {
					return
				}
			}
		}
	}
}
