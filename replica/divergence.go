package replica

// history is a log's account of which leader epoch wrote which offsets.
type history interface {
	Start() int64
	End() int64
	EpochEnd(epoch int32) (found int32, end int64)
	EpochAt(offset int64) int32
}

// findFork is the leader's check of someone who holds everything before offset, the last of it
// from lastEpoch. It returns nil if that is a prefix of the leader's history.
func findFork(leader history, offset int64, lastEpoch int32) *EpochEnd {
	if lastEpoch == NoEpoch {
		if end := leader.End(); offset > end {
			return &EpochEnd{Epoch: NoEpoch, Offset: end}
		}
		return nil
	}
	if found, end := leader.EpochEnd(lastEpoch); found != lastEpoch || end < offset {
		return &EpochEnd{Epoch: found, Offset: end}
	}
	return nil
}

// cutPoint is the follower's half: the offset from which its records cannot be the leader's. What
// remains may still differ in an earlier epoch, which its next fetch finds out.
func cutPoint(follower history, fork EpochEnd, leaderStart int64) int64 {
	_, end := follower.EpochEnd(fork.Epoch)
	return max(min(end, fork.Offset), leaderStart)
}

// mayCut reports whether a follower may obey an order to cut. It gives up records that it knows to
// be committed only if an unclean election came after they were written.
func mayCut(follower history, cut, highWatermark int64, uncleanEpoch int32) bool {
	return cut >= highWatermark || uncleanEpoch > follower.EpochAt(highWatermark-1)
}
