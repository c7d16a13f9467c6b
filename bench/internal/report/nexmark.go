package report

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/lockstep-streams/lockstep/bench/internal/nexmark"
)

// The targets against the faster peer.
const eachSpeedup, meanSpeedup, memoryShare = 2, 3, 0.5

// An entry is one side's figures for one query.
type entry struct {
	side              string
	rate, cpu, memory summary
	compiling         summary // a JVM's share of its processor time, in percent
}

// A contest is one query, with Flink on whichever state was faster.
type contest struct {
	query                nexmark.Query
	ours, flink, streams entry
}

func faster(a, b entry) entry {
	if b.rate.median > a.rate.median {
		return b
	}
	return a
}

func (c contest) peer() entry { return faster(c.flink, c.streams) }

// speedup is zero unless Lockstep and a peer have run.
func (c contest) speedup() float64 {
	if c.peer().rate.runs == 0 {
		return 0
	}
	return c.ours.rate.median / c.peer().rate.median
}

func (all Results) contests() (ran []contest) {
	for _, q := range nexmark.Queries {
		of := func(side string) entry {
			get := func(name string) summary { return all.summarize(figure{q.Name, side, name}) }
			return entry{side, get("rate"), get("cpu"), get("memory"), get("compiling")}
		}
		if c := (contest{q, of(Lockstep), faster(of(Flink), of(FlinkRocksDB)), of(Streams)}); c.ours.rate.runs+c.peer().rate.runs > 0 {
			ran = append(ran, c)
		}
	}
	return ran
}

func (all Results) nexmarkTable() string {
	contests := all.contests()
	if len(contests) == 0 {
		return ""
	}
	var out strings.Builder
	out.WriteString("### Nexmark\n\nSpeed is in thousands of events a second. The columns after it compare Lockstep with the faster peer.\n")
	out.WriteString("\"Compiling\" is the share of that peer's processor time that its JVM's compilers took. A longer run would gain about so much.\n\n")
	out.WriteString("| Query | Kafka Streams | Flink | Lockstep | Ratio | µs an event | Peak MB | Compiling | Targets | Runs |\n|---|--:|--:|--:|--:|--:|--:|--:|---|--:|\n")
	product, compared := 1.0, 0
	for _, c := range contests {
		out.WriteString("| " + strings.Join(c.cells(), " | ") + " |\n")
		if c.speedup() > 0 {
			product, compared = product*c.speedup(), compared+1
		}
	}
	if compared > 0 {
		mean := math.Pow(product, 1/float64(compared))
		fmt.Fprintf(&out, "| Geometric mean of %d | | | | %s× | | | | %d×: %s | |\n", compared, number(mean), meanSpeedup, verdict(mean >= meanSpeedup, false))
	}
	return out.String() + "\n"
}

func (c contest) cells() []string {
	speed := func(e entry) string {
		s := e.rate
		s.median, s.least, s.most = s.median/1000, s.least/1000, s.most/1000
		if e.side == FlinkRocksDB {
			return s.format("") + ", RocksDB"
		}
		return s.format("")
	}
	median := func(s summary, unit string) string {
		s.runs = min(s.runs, 1) // leaves out the least and the greatest
		return cmp.Or(s.format(unit), "none")
	}
	versus := func(ours, peer summary) string { return median(ours, "") + " against " + median(peer, "") }
	peer, ratio, targets := c.peer(), "", ""
	if c.speedup() > 0 {
		ratio = number(c.speedup()) + "×"
		targets = fmt.Sprintf("%d×: %s; half the memory: %s", eachSpeedup, verdict(c.speedup() >= eachSpeedup, false),
			verdict(c.ours.memory.median <= memoryShare*peer.memory.median, false))
	}
	return []string{
		c.query.Name + ", " + c.query.About, speed(c.streams), speed(c.flink), speed(c.ours), ratio,
		versus(c.ours.cpu, peer.cpu), versus(c.ours.memory, peer.memory), median(peer.compiling, "%"), targets,
		fmt.Sprintf("%d, %d, %d", c.streams.rate.runs, c.flink.rate.runs, c.ours.rate.runs),
	}
}

// Chart draws the speed of each Nexmark query on each side, as bars in SVG.
func (all Results) Chart() string {
	const barsLeft, longest, barsTop, bar, group = 250.0, 380.0, 44.0, 12.0, 48.0
	contests, fastest := all.contests(), 1.0
	for _, c := range contests {
		fastest = max(fastest, c.ours.rate.median, c.peer().rate.median)
	}
	height := barsTop + group*float64(len(contests))

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 %g" font-family="sans-serif" font-size="12">`, height)
	draw(`<title>Nexmark: thousands of events a second</title><path d="M0 0H720V%gH0z" fill="white"/>`, height)
	draw(`<text x="%g" y="22" text-anchor="end" font-weight="bold">Thousands of events a second</text>`, barsLeft-8)
	for i, side := range []string{Lockstep, Flink, Streams} {
		x, style := barsLeft+110*float64(i), styles[side]
		draw(`<circle cx="%g" cy="18" r="6" fill="%s"/><text x="%g" y="22">%s</text>`, x+6, style.colour, x+18, style.label)
		for row, c := range contests {
			if e := [...]entry{c.ours, c.flink, c.streams}[i]; e.rate.runs > 0 {
				y, length, text := barsTop+group*float64(row)+bar*float64(i), longest*e.rate.median/fastest, number(e.rate.median/1000)
				if side == Lockstep && c.speedup() > 0 {
					text += " (" + number(c.speedup()) + "×)"
				}
				draw(`<rect x="%g" y="%g" width="%.1f" height="%g" fill="%s"/>`, barsLeft, y, length, bar-1, style.colour)
				draw(`<text x="%.1f" y="%g" font-size="11">%s</text>`, barsLeft+length+4, y+bar-2, text)
			}
		}
	}
	for row, c := range contests {
		draw(`<text x="%g" y="%g" text-anchor="end">%s, %s</text>`, barsLeft-8, barsTop+group*float64(row)+22, c.query.Name, c.query.About)
	}
	draw(`</svg>`)
	return svg.String()
}
