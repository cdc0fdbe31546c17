package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/replog/replog"
)

func (a *app) groupCommand() *cobra.Command {
	return parent("group", "Inspect and change consumer groups", a.groupList(), a.groupDescribe(), a.groupReset(), a.groupDelete())
}

func (a *app) groupList() *cobra.Command {
	return a.bounded(leaf("list", "List the groups"), func(ctx context.Context, c connection, _ []string) error {
		names, err := c.ListGroups(ctx)
		if err != nil && len(names) == 0 {
			return err
		}
		return cmp.Or(err, a.print(list(names), func(p page) {
			for _, name := range names {
				p.row(name)
			}
		}))
	})
}

type groupDescription struct {
	Name        string           `json:"name"`
	State       string           `json:"state"`
	Generation  int32            `json:"generation"`
	Coordinator replog.NodeID    `json:"coordinator"`
	Assignor    string           `json:"assignor"`
	Lag         *int64           `json:"lag"` // unknown if any partition's is
	Members     []groupMember    `json:"members"`
	Partitions  []groupPartition `json:"partitions"`
}

type groupMember struct {
	ID         string   `json:"id"`
	InstanceID string   `json:"instance_id"`
	ClientID   string   `json:"client_id"`
	ClientHost string   `json:"client_host"`
	Topics     []string `json:"topics"`
	Partitions int      `json:"partitions"`
}

type groupPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed *int64 `json:"committed"`
	End       *int64 `json:"end"`
	Lag       *int64 `json:"lag"`
	Member    string `json:"member"`
	Error     string `json:"error,omitempty"`
}

func describeGroup(info replog.GroupInfo) groupDescription {
	d := groupDescription{info.Name, string(info.State), info.Generation, info.Coordinator, info.Assignor, new(int64), []groupMember{}, []groupPartition{}}
	for _, m := range info.Members {
		d.Members = append(d.Members, groupMember{m.ID, m.InstanceID, m.ClientID, m.ClientHost, list(m.Topics), len(m.Assignment)})
	}
	for _, p := range info.Partitions {
		described := groupPartition{p.Topic, p.Partition, known(p.Committed), known(p.End), known(p.Lag), p.MemberID, ""}
		if p.Err != nil {
			described.Error, d.Lag = p.Err.Error(), nil
		} else if d.Lag != nil {
			*d.Lag += p.Lag
		}
		d.Partitions = append(d.Partitions, described)
	}
	return d
}

func (d groupDescription) render(p page) {
	p.row("group", d.Name)
	p.row("state", d.State)
	p.row("generation", d.Generation)
	p.row("coordinator", d.Coordinator)
	p.row("assignor", d.Assignor)
	p.row("lag", d.Lag)
	if len(d.Members) > 0 {
		p.linef("")
		p.row("MEMBER", "INSTANCE", "CLIENT", "HOST", "TOPICS", "PARTITIONS")
	}
	for _, m := range d.Members {
		p.row(m.ID, m.InstanceID, m.ClientID, m.ClientHost, m.Topics, m.Partitions)
	}
	p.linef("")
	p.row("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER")
	for _, part := range d.Partitions {
		p.row(part.Topic, part.Partition, part.Committed, part.End, part.Lag, part.Member)
	}
	for _, part := range d.Partitions {
		if part.Error != "" {
			p.linef("The lag of %s-%d is not known: %s", part.Topic, part.Partition, part.Error)
		}
	}
}

func (a *app) groupDescribe() *cobra.Command {
	return a.bounded(leaf("describe GROUP", "Show a group's members, offsets and lag"), func(ctx context.Context, c connection, args []string) error {
		info, err := c.DescribeGroup(ctx, args[0])
		if err != nil {
			return err
		}
		d := describeGroup(info)
		return a.print(d, d.render)
	})
}

func (a *app) groupReset() *cobra.Command {
	var (
		topics []string
		chosen []int32
		to     place
	)
	cmd := leaf("reset GROUP", "Set where a group with no members will resume")
	cmd.Flags().StringSliceVar(&topics, "topic", nil, "the topics whose offsets to set (required)")
	cmd.Flags().Var(value(&chosen, "N,...", listOf(parsePartition)), "partition", "only these partitions (default all)")
	cmd.Flags().Var(value(&to, "PLACE", parsePlace), "to", "where to resume (required): "+placeForms)
	required(cmd, "topic", "to")
	return a.bounded(cmd, func(ctx context.Context, c connection, args []string) error {
		var partitions []replog.TopicPartition
		for _, topic := range topics {
			more, err := c.partitions(ctx, topic, chosen)
			if err != nil {
				return err
			}
			partitions = append(partitions, more...)
		}
		reset := replog.OffsetReset{Partitions: partitions, To: to.startPoint()}
		if to.offset != nil {
			reset = replog.OffsetReset{Offsets: map[replog.TopicPartition]replog.Offset{}}
			for _, tp := range partitions {
				reset.Offsets[tp] = replog.Offset{At: *to.offset}
			}
		}
		set, err := c.ResetOffsets(ctx, args[0], reset)
		if err != nil {
			return err
		}
		var offsets []partitionOffset
		for tp, offset := range set {
			offsets = append(offsets, partitionOffset{tp.Topic, tp.Partition, offset.At})
		}
		slices.SortFunc(offsets, func(a, b partitionOffset) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
		})
		return a.printOffsets(offsets, "COMMITTED")
	})
}

func (a *app) groupDelete() *cobra.Command {
	return a.bounded(leaf("delete GROUP", "Delete a group with no members, and its offsets"), func(ctx context.Context, c connection, args []string) error {
		if err := c.DeleteGroup(ctx, args[0]); err != nil {
			return err
		}
		return a.printf(fields{"group": args[0], "deleted": true}, "Deleted group %s.", args[0])
	})
}
