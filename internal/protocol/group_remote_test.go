package protocol

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/internal/errcode"
)

// echoGroups answers joins and syncs with parts of their requests, and never answers the rest.
type echoGroups struct{ Groups }

func (echoGroups) JoinGroup(_ context.Context, req coordinator.JoinRequest) (coordinator.JoinResult, error) {
	if req.MemberID == "" {
		return coordinator.JoinResult{MemberID: "new"}, fmt.Errorf("group %q: %w", req.Group, coordinator.ErrMemberIDRequired)
	}
	return coordinator.JoinResult{Members: []coordinator.Member{{ID: req.MemberID, Metadata: req.Protocols[0].Metadata}}}, nil
}

func (echoGroups) SyncGroup(_ context.Context, req coordinator.SyncRequest) ([]byte, error) {
	return req.Assignments[req.MemberID], nil
}

func (echoGroups) CommitOffsets(ctx context.Context, _ coordinator.CommitRequest) error {
	<-ctx.Done()
	return ctx.Err()
}

func (echoGroups) CommittedOffsets(ctx context.Context, _ string) ([]coordinator.Offset, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestMemberIDArrivesWithItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := connect(t, &scripted{Groups: echoGroups{}})
		req := coordinator.JoinRequest{Protocols: []coordinator.Protocol{{Name: "range", Metadata: []byte("topics")}}}
		result, err := remote.JoinGroup(t.Context(), req)
		require.ErrorIs(t, err, coordinator.ErrMemberIDRequired)

		req.MemberID = result.MemberID
		result, err = remote.JoinGroup(t.Context(), req)
		require.NoError(t, err)
		require.Equal(t, []coordinator.Member{{ID: "new", Metadata: []byte("topics")}}, result.Members)

		share, err := remote.SyncGroup(t.Context(), coordinator.SyncRequest{Membership: req.Membership, Assignments: map[string][]byte{"new": []byte("share")}})
		require.NoError(t, err)
		require.Equal(t, "share", string(share))
	})
}

func TestOnlyGroupChangesHaveAnUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := connect(t, &scripted{Groups: echoGroups{}})
		time.AfterFunc(time.Second, func() { _ = remote.Close() })
		committed := make(chan error)
		go func() { committed <- remote.CommitOffsets(t.Context(), coordinator.CommitRequest{}) }()
		_, err := remote.CommittedOffsets(t.Context(), "billing")
		require.ErrorIs(t, err, errcode.ErrUnavailable)
		require.NotErrorIs(t, err, errcode.ErrOutcomeUnknown)
		require.ErrorIs(t, <-committed, errcode.ErrOutcomeUnknown)
	})
}
