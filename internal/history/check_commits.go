package history

import (
	"cmp"
	"slices"
)

// checkCommits requires that only owners commit, and that a confirmed commit is never lost or overtaken
// by an older one.
func (j *judge) checkCommits() {
	for _, c := range j.StaleCommits {
		if c.Accepted {
			j.reportf("stale-commit", "a commit by %s was accepted, though %s", c.Member, c.Why)
		}
	}
	for _, name := range sortedKeys(j.Groups) {
		j.checkRewinds(name, j.Groups[name])
		j.checkResumptions(j.Groups[name])
	}
}

// checkResumptions requires a partition's new owner to begin no earlier than its last confirmed commit.
func (j *judge) checkResumptions(g *Group) {
	rising := map[Partition][]Commit{}
	for _, c := range g.Commits {
		if list := rising[c.Partition]; len(list) == 0 || list[len(list)-1].Next < c.Next {
			rising[c.Partition] = append(list, c)
		}
	}
	for _, p := range g.Processed {
		list := rising[p.Partition]
		n, _ := slices.BinarySearchFunc(list, p.Assigned, func(c Commit, t Tick) int { return cmp.Compare(c.Ended, t) })
		if n > 0 && p.Offset < list[n-1].Next {
			j.reportf("commit-ignored", "%s was given %s, though %s had committed %d before it was assigned",
				p.Member, place{p.Partition, p.Offset}, list[n-1].Member, list[n-1].Next)
		}
	}
}

// checkRewinds holds an audit only to its own client's commits, since another client may still be
// asking the last coordinator. Nor does it hold one audit to another: a coordinator that is below
// min ISR shows commits whose outcome is unknown.
func (j *judge) checkRewinds(name string, g *Group) {
	stored, commits := map[int]map[Partition]int64{}, g.Commits
	for _, audit := range g.Audits {
		for ; len(commits) > 0 && commits[0].Ended < audit.Began; commits = commits[1:] {
			c := commits[0]
			if stored[c.Client] == nil {
				stored[c.Client] = map[Partition]int64{}
			}
			stored[c.Client][c.Partition] = max(stored[c.Client][c.Partition], c.Next)
		}
		for p, want := range stored[audit.Client] {
			// A deleted topic takes its offsets with it.
			if got, ok := audit.Next[p]; got < want && (ok || !j.Topics[p.Topic].Recreated) {
				j.reportf("commit-rewound", "group %s had committed %d in %s, and client %d later saw %d", name, want, p, audit.Client, got)
			}
		}
	}
}
