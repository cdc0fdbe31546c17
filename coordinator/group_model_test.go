package coordinator

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/replog/replog/internal/seeded"
	"github.com/replog/replog/internal/wire"
)

// modelClient knows only what it has been told.
type modelClient struct {
	Membership
	topic string
	peers []Member // if it leads
}

type modelCall struct {
	client *modelClient
	who    Membership
	kind   string
}

// phase is a stretch of one state and generation under one coordinator.
type phase struct {
	state      State
	generation int32
	group      *group
}

// groupMachine's exported methods are the actions that rapid chooses from.
type groupMachine struct {
	s       *story
	codec   *wire.Codec
	stored  []byte
	clients []*modelClient
	open    map[ticket]modelCall

	told       []Membership // all that joins have returned, in order
	latest     int32        // the highest generation among them
	assignedBy map[int32]string
	phase      phase
	since      time.Time
}

// Check does what a shard does after each event: it stores the group, and then sends the answers.
func (m *groupMachine) Check(t *rapid.T) {
	s := m.s
	if s.unsaved {
		var err error
		m.stored, err = wire.Append(m.codec, nil, &s.groupRecord)
		require.NoError(t, err)
		s.unsaved = false
	}
	for _, a := range s.answers {
		call, waiting := m.open[a.ticket]
		require.True(t, waiting, "ticket %d was refused, abandoned or answered before", a.ticket)
		delete(m.open, a.ticket)
		m.receive(t, call, a)
	}
	s.answers = nil
	require.Equal(t, s.State == Empty, len(s.Members) == 0)
	require.Equal(t, len(s.Members), len(s.byID))
	require.GreaterOrEqual(t, s.Generation, m.latest, "a generation that was announced is forgotten")
	if now := (phase{s.State, s.Generation, s.group}); now != m.phase {
		m.phase, m.since = now, s.now
	}
	if (s.State == PreparingRebalance || s.State == CompletingRebalance) && s.now.Sub(m.since) > rebalance {
		t.Fatalf("the group is still in %s after %v", s.State, s.now.Sub(m.since))
	}
}

func (m *groupMachine) receive(t *rapid.T, call modelCall, a answer) {
	switch c := call.client; {
	case a.err != nil:
	case call.kind == "join":
		require.GreaterOrEqual(t, a.joined.Generation, m.latest)
		c.MemberID, c.Generation, c.peers = a.joined.MemberID, a.joined.Generation, a.joined.Members
		m.told, m.latest = append(m.told, c.Membership), c.Generation
	case call.kind == "sync":
		require.Equal(t, m.latest, call.who.Generation, "an assignment went to an old generation")
		if _, ok := m.assignedBy[m.latest]; !ok {
			m.assignedBy[m.latest] = string(a.assignment)
		}
		require.NotEmpty(t, a.assignment)
		require.Equal(t, m.assignedBy[m.latest], string(a.assignment), "one generation has two sets of assignments")
	}
}

// call makes a call that may wait for its answer.
func (m *groupMachine) call(t *rapid.T, c *modelClient, kind string, do func(ticket) error) {
	m.s.last++
	switch err := do(m.s.last); {
	case err == nil:
		m.open[m.s.last] = modelCall{c, c.Membership, kind}
	case errors.Is(err, ErrUnknownMember), errors.Is(err, ErrFencedInstance):
		c.MemberID, c.Generation = "", 0
	}
	m.Check(t)
}

func (m *groupMachine) join(t *rapid.T, c *modelClient, requireID bool) {
	m.call(t, c, "join", func(id ticket) error {
		req := m.s.request("")
		req.Membership, req.Protocols, req.RequireMemberID = c.Membership, offering(c.topic), requireID
		memberID, err := m.s.join(req, fmt.Sprint("m", id), id, m.s.now)
		if errors.Is(err, ErrMemberIDRequired) {
			c.MemberID = memberID
		}
		return err
	})
}

// sync assigns to every member the number of the call, so that no two attempts look alike.
func (m *groupMachine) sync(t *rapid.T, c *modelClient) {
	m.call(t, c, "sync", func(id ticket) error {
		req := SyncRequest{Membership: c.Membership, Assignments: map[string][]byte{}}
		for _, peer := range c.peers {
			req.Assignments[peer.ID] = fmt.Append(nil, id)
		}
		return m.s.sync(req, id, m.s.now)
	})
}

func (m *groupMachine) drawClient(t *rapid.T) *modelClient {
	return m.clients[rapid.IntRange(0, len(m.clients)-1).Draw(t, "client")]
}

func (m *groupMachine) Join(t *rapid.T) {
	c := m.drawClient(t)
	c.topic = rapid.SampledFrom([]string{c.topic, c.topic, "t", "u"}).Draw(t, "topic")
	m.join(t, c, rapid.Bool().Draw(t, "needs an ID"))
}

// Rejoin has every member that knows of a rebalance take part in it.
func (m *groupMachine) Rejoin(t *rapid.T) {
	for _, c := range m.clients {
		if _, err := m.s.heartbeat(c.Membership, 0, m.s.now); errors.Is(err, ErrRebalancing) {
			m.join(t, c, false)
		}
	}
}

func (m *groupMachine) Sync(t *rapid.T) { m.sync(t, m.drawClient(t)) }

func (m *groupMachine) Heartbeat(t *rapid.T) {
	c := m.drawClient(t)
	m.call(t, c, "heartbeat", func(id ticket) error {
		_, err := m.s.heartbeat(c.Membership, id, m.s.now)
		return err
	})
}

// Commit may come from any member of any generation.
func (m *groupMachine) Commit(t *rapid.T) {
	if len(m.told) == 0 {
		t.Skip("nobody has joined")
	}
	who := m.told[len(m.told)-1-rapid.IntRange(0, len(m.told)-1).Draw(t, "age")]
	owner := who.Generation == m.latest && slices.Contains(m.s.ids(), who.MemberID) && m.s.State != CompletingRebalance
	require.Equal(t, owner, m.s.admitCommit(who, m.s.now) == nil, "whether %+v may commit", who)
	require.Equal(t, len(m.s.Members) == 0, m.s.admitCommit(Membership{}, m.s.now) == nil, "whether an outsider may commit")
}

// Stop ends a client's process, with or without a word.
func (m *groupMachine) Stop(t *rapid.T) {
	c := m.drawClient(t)
	for _, id := range slices.Sorted(maps.Keys(m.open)) {
		if m.open[id].client == c {
			for _, memberID := range m.s.ids() {
				m.s.abandon(memberID, id, m.s.now)
			}
			delete(m.open, id)
		}
	}
	if rapid.Bool().Draw(t, "leaves") {
		_ = m.s.leave(c.Membership, m.s.now)
	}
	c.MemberID, c.Generation = "", 0
}

// wait lets time pass, while some clients heartbeat and do nothing else.
func (m *groupMachine) wait(t *rapid.T, d time.Duration, beating []*modelClient) {
	for end := m.s.now.Add(d); m.s.now.Before(end); {
		for _, c := range beating {
			_, _ = m.s.heartbeat(c.Membership, 0, m.s.now)
		}
		m.s.now = earlier(m.s.now.Add(session/2), m.s.nextTick())
		if m.s.now.Equal(m.s.nextTick()) {
			m.s.tick(m.s.now)
		}
		m.Check(t)
	}
}

func (m *groupMachine) Wait(t *rapid.T) {
	d := rapid.SampledFrom([]time.Duration{session / 2, session, rebalance + session}).Draw(t, "time")
	m.wait(t, d, m.clients[rapid.IntRange(0, len(m.clients)).Draw(t, "silent"):])
}

// Reload moves the group to another coordinator, and ends the calls that wait.
func (m *groupMachine) Reload(t *rapid.T) {
	old := m.s.group
	m.s.group = newGroup(old.name)
	clear(m.open)
	if m.stored != nil {
		var record groupRecord
		require.NoError(t, wire.Decode(m.codec, m.stored, &record))
		m.s.restore(record, m.s.now)
	}
	require.Equal(t, old.Generation, m.s.Generation)
	if old.State != PreparingRebalance { // The start of a rebalance is not stored.
		require.Equal(t, old.describe(), m.s.describe())
		require.Equal(t, old.ids(), m.s.ids())
		for i, member := range old.Members {
			require.Equal(t, string(member.Assignment), string(m.s.Members[i].Assignment))
		}
	}
}

// requireHealing has the clients behave, and then fall silent.
func (m *groupMachine) requireHealing(t *rapid.T) {
	for range 4 {
		for _, c := range m.clients {
			if _, err := m.s.heartbeat(c.Membership, 0, m.s.now); err != nil && !m.joining(c) {
				m.join(t, c, false)
			}
		}
		for _, c := range m.clients {
			m.sync(t, c)
		}
		m.wait(t, session, m.clients)
	}
	m.wait(t, 2*rebalance, m.clients)
	require.Equal(t, Stable, m.s.State)
	require.Len(t, m.s.Members, len(m.clients))

	m.wait(t, session, nil)
	require.Equal(t, Empty, m.s.State)
	require.Empty(t, m.open, "calls without an answer")
}

func (m *groupMachine) joining(c *modelClient) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.open)), func(call modelCall) bool { return call.client == c && call.kind == "join" })
}

func TestGroupFencesOldGenerationsEndsEveryRebalanceAndSurvivesReloads(t *testing.T) {
	seeded.Check(t, 200, 60, func(t *rapid.T) {
		m := &groupMachine{s: newStory(t), codec: wire.NewCodec(), open: map[ticket]modelCall{}, assignedBy: map[int32]string{}}
		for _, instance := range []string{"", "pod-0", "", "pod-1"}[:rapid.IntRange(2, 4).Draw(t, "clients")] {
			m.clients = append(m.clients, &modelClient{Membership: Membership{InstanceID: instance}, topic: "t"})
		}
		t.Repeat(rapid.StateMachineActions(m))
		m.requireHealing(t)
	})
}
