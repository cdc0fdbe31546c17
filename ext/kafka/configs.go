package kafka

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/replog/replog"
	"github.com/replog/replog/controller"
)

// resource is what has settings.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

// settingsBytes covers one topic's settings in a reply.
func settingsBytes() int { return (len(settings) + len(fixedSettings) + 1) * replyEntryBytes }

func (c *call) describeConfigs(req *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse) {
	named := func(r kmsg.DescribeConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	resources := distinct(req.Resources, named)
	if !c.reserve(len(resources) * 2 * settingsBytes()) {
		return
	}
	for _, asked := range resources {
		configs, err := c.settingsOf(named(asked))
		answer := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		answer.ErrorCode, answer.ErrorMessage = explain(err)
		for _, s := range configs {
			if req.IncludeSynonyms {
				s.ConfigSynonyms = []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{{Name: s.Name, Value: s.Value, Source: s.Source}}
			}
			if len(asked.ConfigNames) == 0 || slices.Contains(asked.ConfigNames, s.Name) {
				answer.Configs = append(answer.Configs, s)
			}
		}
		resp.Resources = append(resp.Resources, answer)
	}
}

func (c *call) settingsOf(r resource) ([]kmsg.DescribeConfigsResponseResourceConfig, error) {
	switch r.kind {
	case kmsg.ConfigResourceTypeBroker:
		return c.brokerSettings(r.name)
	case kmsg.ConfigResourceTypeTopic:
		t := c.topic(replog.OpDescribe, r.name)
		if t.err != nil {
			return nil, t.err
		}
		defaults, err := c.defaultsFor(t.Config)
		if err != nil {
			return nil, err
		}
		return describeSettings(t.Config, defaults), nil
	}
	return nil, refuse(invalidRequest, "only topics and brokers have settings")
}

// brokerSettings returns what the node gives a new topic. No name asks for the settings that were
// made at run time for all brokers, of which there are none.
func (c *call) brokerSettings(name string) ([]kmsg.DescribeConfigsResponseResourceConfig, error) {
	if err := c.mayUseCluster(replog.OpDescribe); err != nil || name == "" {
		return nil, err
	}
	if name != strconv.Itoa(int(c.node.ID())) {
		return nil, refuse(invalidRequest, "this is broker %d, not %.32q", c.node.ID(), name)
	}
	defaults, err := c.defaultsFor(replog.TopicConfig{})
	if err != nil {
		return nil, err
	}
	described := []kmsg.DescribeConfigsResponseResourceConfig{
		defaultSetting("auto.create.topics.enable", strconv.FormatBool(c.broker.AutoCreatesTopics()), kmsg.ConfigTypeBoolean),
		defaultSetting("broker.id", name, kmsg.ConfigTypeInt),
		defaultSetting("default.replication.factor", decimal(defaults.ReplicationFactor), kmsg.ConfigTypeInt),
		defaultSetting("num.partitions", decimal(defaults.Partitions), kmsg.ConfigTypeInt),
	}
	for _, s := range settings {
		described = append(described, defaultSetting(s.brokerName, s.get(defaults), s.kind))
	}
	for i := range described {
		described[i].ReadOnly, described[i].IsDefault, described[i].Source = true, false, kmsg.ConfigSourceStaticBrokerConfig
	}
	return described, nil
}

// alterConfigs returns each setting that it does not name to the default.
func (c *call) alterConfigs(req *kmsg.AlterConfigsRequest, resp *kmsg.AlterConfigsResponse) {
	ctx, cancel := c.within(0)
	defer cancel()
	named := func(r kmsg.AlterConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	for asked, err := range once(req.Resources, named) {
		a := alteration{resource: named(asked), whole: true, dryRun: req.ValidateOnly}
		for _, s := range asked.Configs {
			a.edits = append(a.edits, edit{name: s.Name, value: s.Value})
		}
		if err == nil {
			err = c.alter(ctx, a)
		}
		answer := kmsg.AlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		answer.ErrorCode, answer.ErrorMessage = explain(err)
		resp.Resources = append(resp.Resources, answer)
	}
}

func (c *call) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse) {
	ctx, cancel := c.within(0)
	defer cancel()
	named := func(r kmsg.IncrementalAlterConfigsRequestResource) resource {
		return resource{r.ResourceType, r.ResourceName}
	}
	for asked, err := range once(req.Resources, named) {
		a := alteration{resource: named(asked), dryRun: req.ValidateOnly}
		for _, s := range asked.Configs {
			a.edits = append(a.edits, edit{name: s.Name, op: s.Op, value: s.Value})
		}
		if err == nil {
			err = c.alter(ctx, a)
		}
		answer := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		answer.ErrorCode, answer.ErrorMessage = explain(err)
		resp.Resources = append(resp.Resources, answer)
	}
}

type alteration struct {
	resource
	edits []edit
	// whole starts from the defaults instead of the settings in force.
	whole, dryRun bool
}

func (c *call) alter(ctx context.Context, a alteration) error {
	switch a.kind {
	case kmsg.ConfigResourceTypeTopic:
		return c.alterTopic(ctx, a)
	case kmsg.ConfigResourceTypeBroker:
		if err := c.mayUseCluster(replog.OpAdminister); err != nil {
			return err
		}
		// Tools clear throttles that they never set.
		if i := slices.IndexFunc(a.edits, func(e edit) bool { return e.op != kmsg.IncrementalAlterConfigOpDelete }); i >= 0 {
			return refuse(invalidConfig, "%.256q cannot be set: a node takes its settings from the program that starts it", a.edits[i].name)
		}
		return nil
	}
	return refuse(invalidRequest, "only topics have settings that can be changed")
}

func (c *call) alterTopic(ctx context.Context, a alteration) error {
	t := c.freshTopic(ctx, replog.OpAlter, a.name)
	if t.err != nil {
		return t.err
	}
	defaults, err := c.defaultsFor(t.Config)
	if err != nil {
		return err
	}
	config := t.Config
	if a.whole {
		config = defaults
	}
	if config, err = edited(config, defaults, a.edits); err != nil {
		return err
	}
	change := controller.TopicChange{Kind: controller.AlterTopic, Name: t.Name, ID: t.ID, Config: differences(config, t.Config, a.edits), DryRun: a.dryRun}
	return coded(c.changeTopic(ctx, change), replog.ErrInvalidConfig, invalidConfig)
}
