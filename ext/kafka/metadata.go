package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/coordinator"
	"github.com/replog/replog/replica"
)

// creationPatience is how long a request waits for the topics that it creates by naming them.
const creationPatience = 5 * time.Second

// directory says where clients reach each live node that serves this listener's name.
type directory struct {
	brokers []kmsg.MetadataResponseBroker
	live    map[replog.NodeID]bool
}

func (c *call) directory() directory {
	d := directory{live: map[replog.NodeID]bool{}}
	for _, node := range c.image.Nodes() {
		e, serves := parseEndpoint(node.Endpoints[c.cfg.Name])
		if node.ID == c.node.ID() { // It knows this before the controller does.
			e, serves, node.Live = c.endpoint, true, true
		}
		if d.live[node.ID] = node.Live; node.Live && serves {
			d.brokers = append(d.brokers, kmsg.MetadataResponseBroker{NodeID: int32(node.ID), Host: e.host, Port: e.port, Rack: nullable(node.Rack)})
		}
	}
	return d
}

func (d directory) find(id replog.NodeID) (kmsg.MetadataResponseBroker, bool) {
	i, found := slices.BinarySearchFunc(d.brokers, id, func(b kmsg.MetadataResponseBroker, id replog.NodeID) int { return int(b.NodeID) - int(id) })
	if !found {
		return kmsg.MetadataResponseBroker{NodeID: -1, Port: -1}, false
	}
	return d.brokers[i], true
}

// controllerIn returns the node that clients should send admin calls to. Any node takes them, so
// this one stands in for a controller that cannot be reached.
func (c *call) controllerIn(d directory) int32 {
	if b, found := d.find(c.image.Controller); found {
		return b.NodeID
	}
	return int32(c.node.ID())
}

func (c *call) metadata(req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) {
	all := req.Topics == nil || req.Version == 0 && len(req.Topics) == 0
	var topics []*replica.Topic
	if all {
		topics = slices.DeleteFunc(slices.Collect(c.image.Topics()), func(t *replica.Topic) bool {
			return c.mayUseTopic(replog.OpDescribe, t.Name) != nil
		})
	} else {
		topics, resp.Topics = c.lookUp(req)
	}
	entries := len(topics) + len(resp.Topics)
	for _, t := range topics {
		entries += len(t.Partitions) * (1 + t.Config.ReplicationFactor/2)
	}
	if !c.reserve(entries * replyEntryBytes) {
		return
	}
	d := c.directory()
	resp.Brokers, resp.ClusterID, resp.ControllerID = d.brokers, &c.image.ClusterID, c.controllerIn(d)
	for _, t := range topics {
		described := d.describe(t)
		if req.IncludeTopicAuthorizedOperations {
			described.AuthorizedOperations = c.authorizedOperations(replog.TopicResource, t.Name)
		}
		resp.Topics = append(resp.Topics, described)
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = c.authorizedOperations(replog.ClusterResource, "")
	}
}

// lookUp returns each topic that a request names once: among those found, or those refused.
func (c *call) lookUp(req *kmsg.MetadataRequest) (found []*replica.Topic, refused []kmsg.MetadataResponseTopic) {
	ctx, cancel := context.WithTimeout(c.ctx, creationPatience)
	defer cancel()
	names, ids := map[string]bool{}, map[replica.TopicID]bool{}
	for _, asked := range req.Topics {
		var t target
		switch name := text(asked.Topic); {
		case asked.TopicID != replica.TopicID{}:
			t = c.topicByID(replog.OpDescribe, asked.TopicID)
		case names[name]:
			continue
		default:
			names[name] = true
			t = c.topicOnDemand(ctx, name, req.AllowAutoTopicCreation || req.Version < 4)
		}
		if t.err != nil {
			answer := kmsg.NewMetadataResponseTopic()
			answer.ErrorCode, answer.Topic, answer.TopicID = codeOf(t.err), asked.Topic, asked.TopicID
			refused = append(refused, answer)
		} else if !ids[t.ID] {
			found, ids[t.ID] = append(found, t.Topic), true
		}
	}
	return found, refused
}

func (c *call) topicByID(op replog.Operation, id replica.TopicID) target {
	if t := c.image.TopicByID(id); t != nil {
		if c.mayUseTopic(op, t.Name) != nil { // without the name, which the caller may not know
			return target{err: refuse(topicAuthorizationFailed, "%v may not %s the topic with ID %v", c.who, op, id)}
		}
		return target{Topic: t}
	}
	return target{err: refuse(unknownTopicID, "no topic has the ID %v", id)}
}

func (c *call) topicOnDemand(ctx context.Context, name string, create bool) target {
	t := c.topic(replog.OpDescribe, name)
	if !errors.Is(t.err, replog.ErrUnknownTopic) {
		return t
	}
	if err := replica.ValidateTopicName(name); err != nil {
		return target{err: refusal{invalidTopic, err}}
	}
	if !create || !c.broker.AutoCreatesTopics() && name != coordinator.Topic {
		return t
	}
	if err := c.mayUseTopic(replog.OpCreate, name); err != nil {
		return target{err: err}
	}
	if err := c.broker.AutoCreateTopic(ctx, name); err != nil {
		return target{err: refusal{leaderNotAvailable, err}}
	}
	c.image, _ = c.broker.Metadata()
	return c.topic(replog.OpDescribe, name)
}

func (d directory) describe(t *replica.Topic) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.TopicID, described.IsInternal = &t.Name, t.ID, t.Internal
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(t.Partitions))
	for i, state := range t.Partitions {
		leader, reachable := d.find(state.Leader)
		p := kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: leader.NodeID, LeaderEpoch: state.LeaderEpoch, Replicas: brokerIDs(state.Replicas), ISR: brokerIDs(state.ISR),
		}
		if !reachable {
			p.ErrorCode = leaderNotAvailable
		}
		for _, node := range state.Replicas {
			if !d.live[node] {
				p.OfflineReplicas = append(p.OfflineReplicas, int32(node))
			}
		}
		described.Partitions[i] = p
	}
	return described
}

func (c *call) describeCluster(req *kmsg.DescribeClusterRequest, resp *kmsg.DescribeClusterResponse) {
	if req.EndpointType != resp.EndpointType {
		resp.ErrorCode, resp.ErrorMessage = explain(refuse(mismatchedEndpointType, "there are no separate controllers: ask for brokers"))
		return
	}
	d := c.directory()
	resp.ClusterID, resp.ControllerID = c.image.ClusterID, c.controllerIn(d)
	for _, b := range d.brokers {
		resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.NodeID, Host: b.Host, Port: b.Port, Rack: b.Rack})
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = c.authorizedOperations(replog.ClusterResource, "")
	}
}
