package simulation

import (
	"slices"
	"time"
)

// instant is a sleep that lets all else run, and is far shorter than any delay or timeout.
const instant = time.Nanosecond

// repair is the end of a fault.
type repair struct {
	due time.Time
	do  func()
}

// later arranges a repair, which may or may not come before the cluster's timeouts.
func (r *run) later(do func()) { r.laterBy(upTo(r.random, 3*(r.plan.session+r.plan.lag)), do) }

func (r *run) laterBy(d time.Duration, do func()) {
	r.repairs = append(r.repairs, repair{time.Now().Add(d), do})
	slices.SortStableFunc(r.repairs, func(a, b repair) int { return a.due.Compare(b.due) })
}

func (r *run) repairNext() {
	next := r.repairs[0]
	r.repairs = r.repairs[1:]
	next.do()
}

// endFaults makes at once the repairs that are arranged.
func (r *run) endFaults() {
	for len(r.repairs) > 0 {
		r.repairNext()
	}
}

// wait makes the repairs that fall due until d has passed or, as it then reports, wake is ready.
func (r *run) wait(d time.Duration, wake <-chan struct{}) (woken bool) {
	defer r.look()
	for deadline := time.Now().Add(d); time.Now().Before(deadline); {
		r.look()
		changed := r.audit()
		nap := min(time.Until(deadline), r.plan.session/4)
		if len(r.repairs) > 0 {
			nap = min(nap, time.Until(r.repairs[0].due))
		}
		if nap <= 0 && len(r.repairs) > 0 {
			r.repairNext()
			continue
		}
		select {
		case <-wake:
			return true
		case <-changed:
		case <-r.auditor.acknowledged:
		case <-time.After(nap):
		}
	}
	return false
}
