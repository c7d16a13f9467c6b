package diagnosis

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep-streams/lockstep/internal/graph"
)

const (
	// sampleEvery is the time between two samples that a busy task aims at.
	sampleEvery = 5 * time.Millisecond
	// maxMeanGap bounds how many pieces of work one sample stands for.
	maxMeanGap = 4096
	// memory is the age at which what happened counts for 1/e of what is happening.
	memory = 10 * time.Second
)

// Meter watches one task. It must not be copied once it is used.
type Meter struct {
	untilSample int
	sampling    bool

	now       func() time.Duration // since some moment
	meanGap   int
	sampledAt time.Duration
	step      StepID // of the sample in progress, and since when
	since     time.Duration

	// busy is twice the time worked so far. While the task works, the present is taken off that time, and 1 is added.
	// So one load tells a reader both, even during a call that does not return.
	busy atomic.Int64

	mu     sync.Mutex
	fresh  []float64 // by step, the weighted time of the samples since the last roll
	keys   hotKeys
	rolled rolled
}

// rolled is the recent past. Its sums fade.
type rolled struct {
	at, busyAt   time.Duration
	unexplained  float64 // busy seconds for which there has been no sample yet
	seconds      float64
	busySeconds  float64
	secondsSpent []float64 // by step
}

// Init prepares the meter for a task of the plan.
func (m *Meter) Init(plan *graph.Plan) {
	began := time.Now()
	m.now, m.meanGap = func() time.Duration { return time.Since(began) }, 1
	m.fresh = make([]float64, len(plan.Steps)+pseudoSteps)
	m.rolled.secondsSpent = make([]float64, len(m.fresh))
}

// Work says that the task has begun to work. Each is followed by a Rest.
func (m *Meter) Work() { m.busy.Add(1 - 2*int64(m.now())) }

// Rest says that the task waits: for input, for a commit or for a core.
func (m *Meter) Rest() {
	now := m.now()
	m.busy.Add(2*int64(now) - 1)
	// When a flood has turned into a trickle, the gap that was drawn might last for minutes.
	if m.meanGap > 1 && now-m.sampledAt > 8*sampleEvery {
		m.meanGap, m.sampledAt = m.meanGap/2, now
		m.drawGap()
	}
}

func (m *Meter) busyTime(now time.Duration) time.Duration {
	busy := m.busy.Load()
	return time.Duration(busy>>1) + now*time.Duration(busy&1)
}

// Due is called before each piece of work, and reports whether to put Begin and End around it.
func (m *Meter) Due() bool {
	m.untilSample--
	return m.untilSample < 0
}

// Begin starts a sample.
func (m *Meter) Begin() { m.sampling, m.step, m.since = true, Overhead, m.now() }

// Sampling reports whether a sample is being taken. Only then may Enter and Key be called.
func (m *Meter) Sampling() bool { return m.sampling }

// Enter counts the time from now on for a step, and returns the step that it counted for until now.
func (m *Meter) Enter(step StepID) (previous StepID) {
	now := m.now()
	m.mu.Lock()
	m.fresh[m.step.index()] += (now - m.since).Seconds() * float64(m.meanGap)
	m.mu.Unlock()
	previous, m.step, m.since = m.step, step, now
	return previous
}

// Key notes the key of the record that the sample handles. Nil is none.
func (m *Meter) Key(in *graph.Input, key []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.keys.add(in, key, float64(m.meanGap))
}

// End finishes a sample.
func (m *Meter) End() {
	m.Enter(Overhead)
	if m.since-m.sampledAt < sampleEvery {
		m.meanGap = min(2*m.meanGap, maxMeanGap)
	} else {
		m.meanGap = max(m.meanGap/2, 1)
	}
	m.sampling, m.sampledAt = false, m.since
	m.drawGap()
}

// drawGap gives each piece of work from now on a chance of one in meanGap.
func (m *Meter) drawGap() {
	m.untilSample = 0
	if m.meanGap > 1 {
		m.untilSample = int(rand.ExpFloat64() / -math.Log1p(-1/float64(m.meanGap)))
	}
}

// Roll takes in what has happened since the last roll, and tells spent how many seconds each step has had of that.
// One goroutine calls it, every few seconds.
func (m *Meter) Roll(spent func(step StepID, seconds float64)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, now := &m.rolled, m.now()
	busyAt := max(r.busyAt, m.busyTime(now))
	passed, busy := (now - r.at).Seconds(), (busyAt - r.busyAt).Seconds()
	r.at, r.busyAt = now, busyAt

	fade := math.Exp(-passed / memory.Seconds())
	r.seconds, r.busySeconds = fade*r.seconds+passed, fade*r.busySeconds+busy
	m.keys.roll(fade)

	// The samples say how the time was divided, and the clock how much there was.
	r.unexplained += busy
	var sampled float64
	for i, weight := range m.fresh {
		sampled += weight
		r.secondsSpent[i] *= fade
	}
	if sampled == 0 {
		return
	}
	for i, weight := range m.fresh {
		if seconds := r.unexplained * weight / sampled; seconds > 0 {
			r.secondsSpent[i] += seconds
			spent(stepAt(i), seconds)
		}
	}
	clear(m.fresh)
	r.unexplained = 0
}

// Report returns the share of the recent past in which the task was busy, and tells visit each step's share of it.
func (m *Meter) Report(visit func(step StepID, share float64)) (busy float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := &m.rolled
	if r.seconds == 0 {
		return 0
	}
	for i, seconds := range r.secondsSpent {
		if seconds > 0 {
			visit(stepAt(i), seconds/r.seconds)
		}
	}
	return min(r.busySeconds/r.seconds, 1)
}

// HotKeys returns the keys that have had the most records of late, the hottest first.
func (m *Meter) HotKeys() []HotKey {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.keys.hottest(m.rolled.seconds)
}
