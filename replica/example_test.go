package replica_test

import (
	"context"
	"fmt"

	"github.com/replog/replog/log"
	"github.com/replog/replog/replica"
	"github.com/replog/replog/transport"
)

// Two Managers replicate a partition without a Node. The program is their controller: it names
// the leader, and later another. One that is to outlive faults must also answer each Report.
func Example() {
	ctx, network := context.Background(), transport.NewNetwork()
	nodes := []replica.Node{{ID: 1, Epoch: 1, Addr: "one:7400", Live: true}, {ID: 2, Epoch: 1, Addr: "two:7400", Live: true}}
	var managers []*replica.Manager
	for _, node := range nodes {
		host := network.Host(node.Addr)
		m := must(replica.Open(ctx, replica.Config{ID: node.ID, Dirs: []string{"data"}, Storage: log.NewMemStorage(), Transport: host}))
		defer func() { _ = m.Close() }()
		m.Serve(must(host.Listen(node.Addr)))
		managers = append(managers, m)
	}

	partition := replica.PartitionID{Topic: replica.NewTopicID()}
	config := must(replica.TopicConfig{ReplicationFactor: 2}.Resolve())
	elect := func(epoch int32, leader replica.NodeID, isr ...replica.NodeID) {
		state := replica.PartitionState{Epoch: epoch, Leader: leader, LeaderEpoch: epoch, Replicas: []replica.NodeID{1, 2}, ISR: isr}
		for _, m := range managers {
			m.Apply(replica.Update{Nodes: nodes, Partitions: []replica.Assignment{{Partition: partition, Topic: "orders", Config: config, State: state}}})
		}
	}
	elect(1, 1, 1, 2)

	var builder log.Builder
	builder.Add(log.Record{Value: []byte("hello")})
	batch := must(builder.Finish(nil, log.NoCompression, nil))
	pending := must(managers[0].Append(ctx, replica.AppendRequest{Partition: partition, Batch: batch}))
	fmt.Println("both nodes hold offset", must(pending.Wait(ctx)))

	_ = managers[0].Close()
	elect(2, 2, 2)

	results := must(managers[1].Fetch(ctx, replica.FetchRequest{Partitions: []replica.FetchPartition{{Partition: partition}}}))
	for record, err := range log.NewCodec().Records(results[0].Batches) {
		fmt.Printf("node 2 serves %q\n", must(record, err).Value)
	}
	// Output:
	// both nodes hold offset 0
	// node 2 serves "hello"
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
