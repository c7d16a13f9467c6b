package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// A table compares pairs of figures.
type table struct {
	title      string
	base, ours string // the headings of the two figures
	rows       []row
}

// A row shows ours, and if there is a base, their ratio.
type row struct {
	label, unit string
	base, ours  figure
	gain        bool    // the ratio is base over ours: how many times smaller ours is
	least       float64 // the target for the ratio, if there is one
	most        float64 // the bound on the ratio, if there is one
	below       float64 // the target for ours, if there is one
}

// Markdown returns every table that has a figure, followed by the runs' notes and failures.
func (all Results) Markdown() string {
	var out strings.Builder
	out.WriteString(all.nexmarkTable())
	for _, t := range tables() {
		var lines []string
		for _, r := range t.rows {
			if base, ours := all.summarize(r.base), all.summarize(r.ours); base.runs+ours.runs > 0 {
				lines = append(lines, "| "+strings.Join(r.cells(base, ours), " | ")+" |\n")
			}
		}
		if len(lines) > 0 {
			fmt.Fprintf(&out, "### %s\n\n| Figure | %s | %s | Ratio | Target | Runs |\n|---|--:|--:|--:|---|--:|\n%s\n",
				t.title, t.base, t.ours, strings.Join(lines, ""))
		}
	}
	out.WriteString("Figures are medians, with the least and the greatest in brackets.\n")
	return out.String() + strings.Join(all.remarks(), "")
}

func (all Results) remarks() (lines []string) {
	add := func(format string, args ...any) {
		if line := fmt.Sprintf(format, args...); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	for _, r := range all {
		if r.Scale != 1 {
			add("- %s ran at scale %g.\n", r.Scenario, r.Scale)
		}
		if r.Note != "" {
			add("- %s, %s: %s.\n", r.Scenario, r.Side, r.Note)
		}
		if r.Error != "" {
			add("- **%s, %s failed:** %q\n", r.Scenario, r.Side, r.Error)
		}
	}
	return lines
}

func (r row) cells(base, ours summary) []string {
	ratio, target, runs := "", "", strconv.Itoa(ours.runs)
	if base.runs > 0 {
		runs = fmt.Sprintf("%d, %d", base.runs, ours.runs)
	}
	if base.median > 0 && ours.median > 0 && base.scale == ours.scale && !ours.capped {
		value, suffix := ours.median/base.median, "×"
		if r.gain {
			value, suffix = 1/value, "× less"
		}
		ratio = moreThan(base.capped) + number(value) + suffix
		if r.least > 0 {
			target = fmt.Sprintf("%g%s: %s", r.least, suffix, verdict(value >= r.least, base.capped))
		}
		if r.most > 0 {
			target = fmt.Sprintf("at most %g×: %s", r.most, verdict(value <= r.most, false))
		}
	}
	if r.below > 0 && ours.runs > 0 {
		target = fmt.Sprintf("under %g: %s", r.below, verdict(ours.most < r.below, false))
	}
	return []string{r.label, base.format(r.unit), ours.format(r.unit), ratio, target, runs}
}

func verdict(met, capped bool) string {
	switch {
	case met:
		return "met"
	case capped:
		return "not shown"
	}
	return "**missed**"
}

func moreThan(capped bool) string {
	if capped {
		return "more than "
	}
	return ""
}

func (s summary) format(unit string) string {
	if s.runs == 0 {
		return ""
	}
	text := moreThan(s.capped) + strings.TrimSpace(number(s.median)+" "+unit)
	if s.runs > 1 {
		text += fmt.Sprintf(" (%s to %s)", number(s.least), number(s.most))
	}
	return text
}

// number keeps three significant digits.
func number(v float64) string {
	if v == 0 || math.IsNaN(v) {
		return fmt.Sprint(v)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return humanize.Commaf(rounded)
}
