package controller_test

import (
	"context"
	"fmt"
	"log"

	"github.com/replog/replog/controller"
	"github.com/replog/replog/controller/memstore"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/transport"
)

// diskless stands for a node's replicas. It holds nothing, so it has nothing to report.
type diskless struct{ id replica.NodeID }

func (d diskless) Identity() replica.Identity              { return replica.Identity{Node: d.id} }
func (diskless) Bind(string) error                         { return nil }
func (diskless) Report() (replica.Report, <-chan struct{}) { return replica.Report{}, nil }
func (diskless) Apply(replica.Update)                      {}

// Two agents share a store, with no Node and no logs. One becomes the controller, and moves a
// partition's leadership when its leader shuts down.
func Example() {
	ctx := context.Background()
	store, network := memstore.New(), transport.NewNetwork()
	agents := map[replica.NodeID]*controller.Agent{}
	for id := replica.NodeID(1); id <= 2; id++ {
		host, addr := network.Host(fmt.Sprint("node", id)), fmt.Sprintf("node%d:7400", id)
		listener, err := host.Listen(addr)
		if err != nil {
			log.Fatal(err)
		}
		agent, err := controller.Start(controller.Config{Store: store, Replicas: diskless{id}, Listener: listener, Transport: host, Addr: addr})
		if err != nil {
			log.Fatal(err)
		}
		if err := agent.Ready(ctx); err != nil {
			log.Fatal(err)
		}
		agents[id] = agent
	}

	err := agents[1].ChangeTopic(ctx, controller.TopicChange{
		Kind: controller.CreateTopic, Name: "orders", ID: replica.NewTopicID(), Config: replica.TopicConfig{ReplicationFactor: 2},
	})
	if err != nil {
		log.Fatal(err)
	}
	image, _ := agents[1].Image()
	partition := image.Topic("orders").Partitions[0]
	fmt.Println("leader epoch", partition.LeaderEpoch, "with", len(partition.ISR), "in sync")

	leader, follower := partition.Replicas[0], partition.Replicas[1]
	agents[leader].Shutdown(ctx)
	for partition.Leader != follower {
		image, changed := agents[follower].Image()
		if partition = image.Topic("orders").Partitions[0]; partition.Leader != follower {
			<-changed
		}
	}
	fmt.Println("leader epoch", partition.LeaderEpoch, "with", len(partition.ISR), "in sync")
	agents[follower].Shutdown(ctx)
	// Output:
	// leader epoch 1 with 2 in sync
	// leader epoch 2 with 1 in sync
}
