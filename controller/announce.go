package controller

import (
	"log/slog"

	"github.com/replog/replog/replica"
)

const lastResort = "if they never will, ForceElection accepts the longest live log, and may lose records"

// announce logs what an operator should know of a change. Partitions that share a fate share a line.
func announce(logger *slog.Logger, before *Image, c change) {
	for _, r := range c.Nodes {
		logger.Info("node changed state", "id", r.Node.ID, "epoch", r.Node.Epoch, "live", r.Node.Live, "stopping", r.Node.Stopping,
			"decommissioned", r.Node.Decommissioned, "forgotten", r.Forgotten)
	}
	var unclean, hopeless, doubtful, waiting tally
	for _, r := range c.Partitions {
		t := before.holder(r.ID)
		if t == nil {
			continue
		}
		name, s := replica.TopicPartition{Topic: t.Name, Partition: r.ID.Partition}, r.State
		switch {
		case s.UncleanEpoch != t.Partitions[r.ID.Partition].UncleanEpoch:
			unclean.add(name, s)
		case s.Leader != replica.NoNode:
		case len(s.Eligible)+len(s.Doubtful) == 0:
			hopeless.add(name, s)
		case len(s.Doubtful) > 0:
			doubtful.add(name, s)
		default:
			waiting.add(name, s)
		}
	}
	unclean.log(logger.Warn, "elected a leader that may have lost committed records")
	hopeless.log(logger.Error, "partition is offline: no replica is known to hold its committed records; "+
		"ForceElection accepts the longest live log")
	doubtful.log(logger.Warn, "partition is offline until an eligible replica returns, or all doubtful ones do; "+lastResort)
	waiting.log(logger.Info, "partition is offline until an eligible replica returns; "+lastResort)
}

type tally struct {
	count int
	first replica.TopicPartition
	state replica.PartitionState
}

func (t *tally) add(name replica.TopicPartition, state replica.PartitionState) {
	if t.count++; t.count == 1 {
		t.first, t.state = name, state
	}
}

func (t *tally) log(emit func(string, ...any), message string) {
	if t.count > 0 {
		emit(message, "partition", t.first.String(), "leader", t.state.Leader,
			"eligible", t.state.Eligible, "doubtful", t.state.Doubtful, "others", t.count-1)
	}
}
