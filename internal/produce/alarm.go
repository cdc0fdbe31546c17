package produce

import "time"

// maxSleep keeps a partition looking at its topic during a long linger, since the router forgets
// topics that go unused for minutes.
const maxSleep = time.Minute

// alarm is a partition's one timer. While it is armed it counts as one of the producer's goroutines,
// so that Close waits for a call that has already been triggered.
type alarm struct {
	timer *time.Timer
	at    time.Time // zero while stopped
}

// setAlarm sees to it that advance runs at the next time that matters to a queue that is not empty.
// An alarm that is set too early is left alone: it only causes a spare call.
func (p *partition) setAlarm(now time.Time) {
	at := p.deadline(p.queue[0])
	consider := func(t time.Time) {
		if t.After(now) && t.Before(at) {
			at = t
		}
	}
	consider(now.Add(maxSleep))
	consider(p.refreshAt)
	consider(p.retryAt)
	if b := p.openBatch(); b != nil {
		consider(b.due)
		consider(p.closingTime(b))
	}
	if !p.alarm.at.IsZero() && !at.Before(p.alarm.at) {
		return
	}
	p.stopAlarm()
	p.alarm.at = at
	p.producer.goroutines.Add(1)
	if p.alarm.timer == nil {
		p.alarm.timer = time.AfterFunc(at.Sub(now), p.ring)
	} else {
		p.alarm.timer.Reset(at.Sub(now))
	}
}

func (p *partition) stopAlarm() {
	if !p.alarm.at.IsZero() && p.alarm.timer.Stop() {
		p.producer.goroutines.Done()
	}
	p.alarm.at = time.Time{}
}

func (p *partition) ring() {
	defer p.producer.goroutines.Done()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopAlarm()
	p.advance()
}
