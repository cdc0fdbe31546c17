package coordinator

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// group is the protocol of one group. It has no I/O, clock or goroutine: each event comes with the
// time, and leaves its decisions in answers and unsaved.
type group struct {
	groupRecord
	name string
	byID map[string]*member
	// invited holds the IDs handed out with ErrMemberIDRequired, until they are used or lapse.
	invited map[string]time.Time
	// deadline ends the present wait for members to join, or to sync. It is zero if there is none.
	deadline time.Time

	answers []answer
	// unsaved is true while groupRecord has changes that no member may be told of before they are stored.
	unsaved bool
}

// groupRecord is the part of a group that the next coordinator gets.
type groupRecord struct {
	State        State
	Generation   int32
	ProtocolType string
	Protocol     string
	// Members are in the order in which they came. The first leads.
	Members []*member
	// EmptySince is when the last member went, in Unix milliseconds.
	EmptySince int64
}

type member struct {
	ID, InstanceID                   string
	ClientID, ClientHost             string
	SessionTimeout, RebalanceTimeout time.Duration
	Protocols                        []Protocol
	Assignment                       []byte

	// expires does not count while the member is waiting for the group, in a join or a sync.
	expires                     time.Time
	joining, syncing, listening ticket
	synced                      bool
}

// ticket names a call that waits for its answer. Zero is none.
type ticket uint64

type answer struct {
	ticket     ticket
	joined     JoinResult
	assignment []byte
	err        error
}

func newGroup(name string) *group {
	return &group{name: name, groupRecord: groupRecord{State: Empty}, byID: map[string]*member{}, invited: map[string]time.Time{}}
}

// restore takes over from another coordinator. Every member gets a whole session to find this one.
func (g *group) restore(r groupRecord, now time.Time) {
	g.groupRecord = r
	for _, m := range g.Members {
		g.byID[m.ID] = m
		m.renew(now)
		m.synced = g.State == Stable
	}
	if g.State == PreparingRebalance || g.State == CompletingRebalance {
		g.setDeadline(now)
	}
}

func (m *member) renew(now time.Time) { m.expires = now.Add(m.SessionTimeout) }

func (m *member) waiting() bool { return m.joining != 0 || m.syncing != 0 }

func (g *group) setDeadline(now time.Time) {
	var longest time.Duration
	for _, m := range g.Members {
		longest = max(longest, m.RebalanceTimeout)
	}
	g.deadline = now.Add(longest)
}

// reply answers the call that holds *t, if there is one.
func (g *group) reply(t *ticket, a answer) {
	if a.ticket, *t = *t, 0; a.ticket != 0 {
		g.answers = append(g.answers, a)
	}
}

func (g *group) refusal(cause error) error { return fmt.Errorf("group %q: %w", g.name, cause) }

// dismiss ends all of a member's calls.
func (g *group) dismiss(m *member, cause error) {
	for _, t := range []*ticket{&m.joining, &m.syncing, &m.listening} {
		g.reply(t, answer{err: g.refusal(cause)})
	}
}

func (g *group) instance(id string) *member {
	if i := slices.IndexFunc(g.Members, func(m *member) bool { return id != "" && m.InstanceID == id }); i >= 0 {
		return g.Members[i]
	}
	return nil
}

func (g *group) identify(who Membership) (*member, error) {
	m := g.byID[who.MemberID]
	switch {
	case m != nil && (who.InstanceID == "" || who.InstanceID == m.InstanceID):
		return m, nil
	case g.instance(who.InstanceID) != nil:
		return nil, g.refusal(ErrFencedInstance)
	}
	return nil, g.refusal(ErrUnknownMember)
}

// current returns the caller if it is a member of this generation, and renews its session.
func (g *group) current(who Membership, now time.Time) (*member, error) {
	m, err := g.identify(who)
	if err != nil {
		return nil, err
	}
	if who.Generation != g.Generation {
		return nil, g.refusal(ErrIllegalGeneration)
	}
	m.renew(now)
	return m, nil
}

func (g *group) sync(req SyncRequest, t ticket, now time.Time) error {
	m, err := g.current(req.Membership, now)
	if err != nil {
		return err
	}
	if g.State == PreparingRebalance {
		return g.refusal(ErrRebalancing)
	}
	g.reply(&m.syncing, answer{err: g.refusal(ErrRebalancing)})
	m.syncing, m.synced = t, true
	if g.State == CompletingRebalance && m == g.Members[0] {
		g.State, g.unsaved = Stable, true
		for _, m := range g.Members {
			m.Assignment = slices.Clone(req.Assignments[m.ID])
		}
	}
	if g.State != Stable {
		return nil
	}
	for _, m := range g.Members {
		if m.syncing != 0 {
			m.renew(now)
			g.reply(&m.syncing, answer{assignment: m.Assignment})
		}
	}
	return nil
}

// heartbeat renews a member's session. If t is set, it is answered when there is bad news.
func (g *group) heartbeat(who Membership, t ticket, now time.Time) (*member, error) {
	m, err := g.current(who, now)
	if err != nil {
		return nil, err
	}
	if g.State == PreparingRebalance {
		return nil, g.refusal(ErrRebalancing)
	}
	g.reply(&m.listening, answer{})
	m.listening = t
	return m, nil
}

// abandon notes that the caller of a join, sync or heartbeat has stopped waiting.
func (g *group) abandon(memberID string, t ticket, now time.Time) {
	switch m := g.byID[memberID]; {
	case m == nil:
	case m.listening == t:
		m.listening = 0
	case m.joining == t:
		m.joining = 0
		m.renew(now)
	case m.syncing == t:
		m.syncing = 0
		m.renew(now)
	}
}

// leave removes a member. An operator may name a static one by its instance ID alone.
func (g *group) leave(who Membership, now time.Time) error {
	if _, ok := g.invited[who.MemberID]; ok {
		delete(g.invited, who.MemberID)
		return nil
	}
	if m := g.instance(who.InstanceID); m != nil && who.MemberID == "" {
		who.MemberID = m.ID
	}
	leaver, err := g.identify(who)
	if err == nil {
		g.expel(func(m *member) bool { return m == leaver }, now)
	}
	return err
}

// expel removes the members that gone selects, and rebalances if there were any.
func (g *group) expel(gone func(*member) bool, now time.Time) {
	before := len(g.Members)
	g.Members = slices.DeleteFunc(g.Members, func(m *member) bool {
		if !gone(m) {
			return false
		}
		delete(g.byID, m.ID)
		g.dismiss(m, ErrUnknownMember)
		return true
	})
	if len(g.Members) < before {
		g.rebalance(now)
	}
}

// admitCommit decides whether the caller may store offsets. A member may while a rebalance is
// prepared, since it owns its partitions until it has joined again.
func (g *group) admitCommit(who Membership, now time.Time) error {
	if who.MemberID == "" && who.InstanceID == "" && who.Generation <= 0 {
		if g.State == Empty {
			return nil
		}
		return fmt.Errorf("%w: %w", g.refusal(ErrGroupNotEmpty), ErrUnknownMember)
	}
	if _, err := g.current(who, now); err != nil {
		return err
	}
	if g.State == CompletingRebalance {
		return g.refusal(ErrRebalancing)
	}
	return nil
}

// tick removes the members whose time is up.
func (g *group) tick(now time.Time) {
	maps.DeleteFunc(g.invited, func(_ string, lapses time.Time) bool { return !now.Before(lapses) })
	overdue := !g.deadline.IsZero() && !now.Before(g.deadline)
	if overdue {
		g.deadline = time.Time{}
	}
	g.expel(func(m *member) bool {
		late := !m.synced
		if g.State == PreparingRebalance {
			late = m.joining == 0
		}
		return overdue && late || !m.waiting() && !now.Before(m.expires)
	}, now)
}

// nextTick returns when tick may next have something to do, or zero for never.
func (g *group) nextTick() time.Time {
	next := g.deadline
	for _, lapses := range g.invited {
		next = earlier(next, lapses)
	}
	for _, m := range g.Members {
		if !m.waiting() {
			next = earlier(next, m.expires)
		}
	}
	return next
}

// earlier takes zero for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (g *group) describe() Description {
	d := Description{Group: g.name, State: g.State, Generation: g.Generation, ProtocolType: g.ProtocolType, Protocol: g.Protocol}
	if len(g.Members) > 0 {
		d.LeaderID = g.Members[0].ID
	}
	return d
}

func (g *group) describeMembers() []Member {
	members := make([]Member, len(g.Members))
	for i, m := range g.Members {
		metadata, _ := metadataFor(m.Protocols, g.Protocol)
		members[i] = Member{
			ID: m.ID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			Metadata: metadata, Assignment: m.Assignment,
		}
	}
	return members
}
