package coordinator_test

import (
	"context"
	"fmt"
	"time"

	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
)

// lead makes node 1 the only replica, and the leader, of a one-partition groups topic.
func lead(replicas *replica.Manager, leaderEpoch int32) *replica.Topic {
	settings := coordinator.TopicConfig()
	settings.Partitions, settings.ReplicationFactor = 1, 1
	settings, _ = settings.Resolve()
	state := replica.PartitionState{Epoch: leaderEpoch, Leader: 1, LeaderEpoch: leaderEpoch, Replicas: []replica.NodeID{1}, ISR: []replica.NodeID{1}}
	topic := &replica.Topic{ID: replica.TopicID{1}, Name: coordinator.Topic, Config: settings, Partitions: []replica.PartitionState{state}}
	replicas.Apply(replica.Update{Partitions: []replica.Assignment{
		{Partition: replica.PartitionID{Topic: topic.ID}, Topic: topic.Name, Config: settings, State: state},
	}})
	return topic
}

// A coordinator needs no Node, and its members need not be consumers.
func Example() {
	ctx := context.Background()
	replicas, _ := replica.Open(ctx, replica.Config{ID: 1, Dirs: []string{"data"}, Storage: log.NewMemStorage()})
	defer func() { _ = replicas.Close() }()
	topics := map[string]*replica.Topic{coordinator.Topic: lead(replicas, 1)}
	c, _ := coordinator.New(coordinator.Config{Node: 1, Log: replicas, Topic: func(name string) *replica.Topic { return topics[name] }})
	defer c.Close()

	me := coordinator.Membership{Group: "cooks"}
	joined, _ := c.Join(ctx, coordinator.JoinRequest{
		Membership: me, ProtocolType: "kitchen", Protocols: []coordinator.Protocol{{Name: "by-course"}}, SessionTimeout: time.Minute,
	})
	me.MemberID, me.Generation = joined.MemberID, joined.Generation
	job, _ := c.Sync(ctx, coordinator.SyncRequest{Membership: me, Assignments: map[string][]byte{joined.Members[0].ID: []byte("soup")}})
	fmt.Println(joined.Generation, string(job))
	// Output: 1 soup
}
