package report

import (
	"fmt"
	"math"
	"strings"
)

// The plot's frame, in pixels.
const left, right, top, bottom = 82.0, 540.0, 20.0, 320.0

var styles = map[string]struct{ label, colour string }{
	Lockstep: {"Lockstep", "#1d4ed8"}, Streams: {"Kafka Streams", "#c2410c"}, Flink: {"Flink", "#6b7280"},
}

// Plot draws delay against load as SVG, on logarithmic axes.
func (all Results) Plot() string {
	delay := func(side, name string, load int) float64 {
		return all.summarize(figure{"delay", side, fmt.Sprint(load, "/", name)}).median
	}
	decades := 2.0
	for _, load := range Loads {
		decades = max(decades, math.Ceil(math.Log10(max(delay(Streams, "p99", load), delay(Flink, "p99", load), delay(Lockstep, "p99", load)))))
	}
	x := func(load int) float64 {
		return left + (right-left)*math.Log(float64(load)/float64(Loads[0]))/math.Log(float64(Loads[len(Loads)-1])/float64(Loads[0]))
	}
	y := func(ms float64) float64 { return bottom - (bottom-top)*math.Log10(max(ms, 1))/decades }

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 370" font-family="sans-serif" font-size="13">`)
	draw(`<title>Delay against load</title><rect width="720" height="370" fill="white"/>`)
	for ms := 1.0; ms <= math.Pow(10, decades); ms *= 10 {
		draw(`<path d="M%g %.1fH%g" stroke="#ddd"/><text x="%g" y="%.1f" text-anchor="end">%s ms</text>`, left, y(ms), right, left-6, y(ms)+4, number(ms))
	}
	for _, load := range Loads {
		draw(`<path d="M%.1f %gV%g" stroke="#ddd"/><text x="%.1f" y="%g" text-anchor="middle">%s</text>`, x(load), top, bottom, x(load), bottom+18, number(float64(load)))
	}
	draw(`<text x="%g" y="%g" text-anchor="middle">payments a second</text>`, (left+right)/2, bottom+40)
	for i, line := range []struct{ side, name, dashes string }{
		{Streams, "p99", "5 4"}, {Streams, "p50", "none"}, {Flink, "p99", "5 4"}, {Flink, "p50", "none"}, {Lockstep, "p99", "5 4"}, {Lockstep, "p50", "none"},
	} {
		style := styles[line.side]
		var points []string
		for _, load := range Loads {
			if ms := delay(line.side, line.name, load); ms > 0 {
				points = append(points, fmt.Sprintf("%.1f,%.1f", x(load), y(ms)))
				draw(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`, x(load), y(ms), style.colour)
			}
		}
		stroke := fmt.Sprintf(`fill="none" stroke="%s" stroke-width="2" stroke-dasharray="%s"`, style.colour, line.dashes)
		key := top + 10 + 22*float64(i)
		draw(`<polyline points="%s" %s/>`, strings.Join(points, " "), stroke)
		draw(`<path d="M%g %gh24" %s/><text x="%g" y="%g">%s %s</text>`, right+14, key, stroke, right+44, key+4, style.label, line.name)
	}
	draw(`</svg>`)
	return svg.String()
}
