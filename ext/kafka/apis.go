package kafka

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// api says which versions of a request are served, and how. It has serve or begin.
type api struct {
	min, max int16
	serve    func(*call) kmsg.Response
	// begin runs as soon as the request is read, and keeps none of its bytes. What it returns runs
	// when the earlier requests have been answered: a nil response is not sent, and an error ends
	// the connection.
	begin func(*call) func() (kmsg.Response, error)
	// early is true if the answer needs no metadata, and hidden if the API is not advertised.
	early, hidden bool
}

func (a api) covers(version int16) bool { return a.min <= version && version <= a.max }

func apis() map[kmsg.Key]api {
	return map[kmsg.Key]api{
		kmsg.ApiVersions:      {max: 4, serve: (*call).apiVersions, early: true},
		kmsg.SASLHandshake:    served(0, 1, (*call).lateHandshake),
		kmsg.SASLAuthenticate: served(0, 2, (*call).lateAuthenticate),
		kmsg.Metadata:         served(0, 12, (*call).metadata),
		kmsg.DescribeCluster:  served(0, 1, (*call).describeCluster),

		// Older librdkafka stops compressing unless Produce starts at 0.
		kmsg.Produce:              {max: 9, begin: (*call).produce},
		kmsg.InitProducerID:       served(0, 4, (*call).initProducerID),
		kmsg.Fetch:                served(4, 12, (*call).fetch),
		kmsg.ListOffsets:          served(1, 7, (*call).listOffsets),
		kmsg.OffsetForLeaderEpoch: served(0, 4, (*call).offsetForLeaderEpoch),

		kmsg.FindCoordinator: served(0, 4, (*call).findCoordinator),
		kmsg.JoinGroup:       served(0, 9, (*call).joinGroup),
		kmsg.SyncGroup:       served(0, 5, (*call).syncGroup),
		kmsg.Heartbeat:       served(0, 4, (*call).heartbeat),
		kmsg.LeaveGroup:      served(0, 5, (*call).leaveGroup),
		kmsg.OffsetCommit:    served(1, 8, (*call).offsetCommit),
		kmsg.OffsetFetch:     served(1, 8, (*call).offsetFetch),
		kmsg.OffsetDelete:    served(0, 0, (*call).offsetDelete),
		kmsg.ListGroups:      served(0, 5, (*call).listGroups),
		kmsg.DescribeGroups:  served(0, 5, (*call).describeGroups),
		kmsg.DeleteGroups:    served(0, 2, (*call).deleteGroups),

		kmsg.CreateTopics:               served(0, 7, (*call).createTopics),
		kmsg.DeleteTopics:               served(0, 6, (*call).deleteTopics),
		kmsg.CreatePartitions:           served(0, 3, (*call).createPartitions),
		kmsg.DeleteRecords:              served(0, 2, (*call).deleteRecords),
		kmsg.DescribeConfigs:            served(0, 4, (*call).describeConfigs),
		kmsg.AlterConfigs:               served(0, 2, (*call).alterConfigs),
		kmsg.IncrementalAlterConfigs:    served(0, 1, (*call).incrementalAlterConfigs),
		kmsg.DescribeLogDirs:            served(0, 4, (*call).describeLogDirs),
		kmsg.ElectLeaders:               served(0, 2, (*call).electLeaders),
		kmsg.AlterPartitionAssignments:  served(0, 0, (*call).alterPartitionReassignments),
		kmsg.ListPartitionReassignments: served(0, 0, (*call).listPartitionReassignments),

		// A client that tries these although they are not advertised is told why they fail.
		kmsg.ConsumerGroupHeartbeat: declined(served(0, 1, func(_ *call, _ *kmsg.ConsumerGroupHeartbeatRequest, resp *kmsg.ConsumerGroupHeartbeatResponse) {
			resp.ErrorCode, resp.ErrorMessage = explain(errNewGroupProtocol)
		})),
		kmsg.ShareGroupHeartbeat: declined(served(0, 1, func(_ *call, _ *kmsg.ShareGroupHeartbeatRequest, resp *kmsg.ShareGroupHeartbeatResponse) {
			resp.ErrorCode, resp.ErrorMessage = explain(errNewGroupProtocol)
		})),
	}
}

// served makes an api of a function that fills in a response.
func served[Req kmsg.Request, Resp kmsg.Response](minVersion, maxVersion int16, fill func(*call, Req, Resp)) api {
	return api{min: minVersion, max: maxVersion, serve: func(c *call) kmsg.Response {
		req, _ := c.request.(Req)
		resp, _ := req.ResponseKind().(Resp)
		fill(c, req, resp)
		return resp
	}}
}

func declined(a api) api {
	a.hidden, a.early = true, true
	return a
}

// apiVersions answers a version that it does not know in version 0, so that the client can read
// which one to try next.
func (c *call) apiVersions() kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	if c.request != nil {
		resp.Version = c.version
	} else {
		resp.ErrorCode = unsupportedVersion
	}
	for _, key := range slices.Sorted(maps.Keys(c.apis)) {
		if a := c.apis[key]; !a.hidden {
			resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: int16(key), MinVersion: a.min, MaxVersion: a.max})
		}
	}
	return resp
}
