package main

import (
	"context"
	"errors"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
)

// The panels that a bar can be in.
const (
	readyPanel     = "ready"
	stuckPanel     = "stuck"
	placementPanel = "placement"
	memoryPanel    = "memory"
)

// panel is one bar chart.
type panel struct {
	name, title, unit string
	// limit, unless 0, is drawn as a line.
	limit float64
	bars  []bar
}

var panels = []panel{
	{name: readyPanel, title: "Time until the whole fleet is Ready", unit: "s"},
	{name: stuckPanel, title: "An upgrade beside a stuck tenant", unit: "s"},
	{name: placementPanel, title: "First placement", unit: "s"},
	{name: memoryPanel, title: "The operator's peak memory", unit: "MiB", limit: usualMemoryLimitMiB},
}

// The chart has a background of its own, so the page's does not matter.
const (
	paper, ink, faint       = "#ffffff", "#1f2328", "#59636e"
	withColor, withoutColor = "#0969da", "#9aa4af"

	margin, panelWidth, labelWidth, barWidth = 24, 480, 184, 170
	titleHeight, barPitch, barHeight         = 28, 26, 18
)

func (b *bench) runChart(context.Context) error {
	if b.jsonFile == "" {
		return errors.New("name the results with -json")
	}
	tables, err := readTables(b.jsonFile)
	if err != nil {
		return err
	}
	filled := fillPanels(tables)
	if len(filled) == 0 {
		return fmt.Errorf("%s has nothing to draw: run scale or pays with the same -json first", b.jsonFile)
	}
	progress("writing %s", b.svgFile)
	return os.WriteFile(b.svgFile, []byte(drawChart(filled, tables[0].Machine)), 0o600)
}

// fillPanels returns the panels that have bars.
func fillPanels(tables []table) (filled []panel) {
	var bars []bar
	for _, t := range tables {
		for _, r := range t.Rows {
			bars = append(bars, r.Bars...)
		}
	}
	for _, p := range panels {
		if p.bars = slices.DeleteFunc(slices.Clone(bars), func(b bar) bool { return b.Panel != p.name }); len(p.bars) > 0 {
			filled = append(filled, p)
		}
	}
	return filled
}

// canvas collects SVG elements.
type canvas struct{ strings.Builder }

func (c *canvas) text(x, y float64, attributes, text string) {
	fmt.Fprintf(&c.Builder, `<text x="%.0f" y="%.0f" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(text))
}

func (c *canvas) box(x, y, width, height float64, color string) {
	fmt.Fprintf(&c.Builder, `<rect x="%.0f" y="%.0f" width="%.1f" height="%.0f" rx="2" fill="%s"/>`+"\n", x, y, width, height, color)
}

func fill(color string) string { return `fill="` + color + `"` }

func drawChart(filled []panel, on machine) string {
	const width = 2*panelWidth + margin
	var c canvas
	y := float64(margin)
	for pair := range slices.Chunk(filled, 2) {
		var most int
		for column, p := range pair {
			p.draw(&c, float64(margin+column*panelWidth), y)
			most = max(most, len(p.bars))
		}
		y += float64(titleHeight + most*barPitch + margin)
	}
	c.box(margin, y, 12, 12, withColor)
	c.text(margin+18, y+11, fill(ink), "with flux-sharder")
	c.box(margin+150, y, 12, 12, withoutColor)
	c.text(margin+168, y+11, fill(ink), "without")
	c.text(width-margin, y+11, fill(faint)+` text-anchor="end"`, fmt.Sprintf("Shorter is better. %d cores, kube-apiserver %s", on.Cores, on.APIServer))
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%.0[2]f" viewBox="0 0 %[1]d %.0[2]f" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="13">`+"\n<title>Benchmarks of flux-sharder</title>\n"+
		`<rect width="100%%" height="100%%" rx="8" %[3]s/>`+"\n%[4]s</svg>\n", width, y+12+margin, fill(paper), c.String())
}

func (p panel) draw(c *canvas, x, y float64) {
	c.text(x, y+14, fill(ink)+` font-size="15" font-weight="bold"`, p.title)
	longest := p.limit
	for _, b := range p.bars {
		longest = max(longest, b.Value)
	}
	left, top := x+labelWidth, y+titleHeight
	if p.limit > 0 {
		at := left + barWidth*p.limit/longest
		c.box(at, top-4, 1, float64(len(p.bars)*barPitch), faint)
		c.text(at, top+float64(len(p.bars)*barPitch)+10, fill(faint)+` text-anchor="middle"`, fmt.Sprintf("target: %g %s", p.limit, p.unit))
	}
	for i, b := range p.bars {
		y, length := top+float64(i*barPitch), barWidth*b.Value/longest
		color, figure := withColor, fmt.Sprintf("%.1f %s", b.Value, p.unit)
		if b.Baseline {
			color = withoutColor
		}
		if b.Capped {
			figure = fmt.Sprintf("more than %.0f %s", b.Value, p.unit)
		}
		c.text(left-8, y+14, fill(ink)+` text-anchor="end"`, b.Label)
		c.box(left, y, length, barHeight, color)
		// A figure stands clear of the limit's line.
		c.text(left+max(length, barWidth*p.limit/longest)+6, y+14, fill(ink), figure)
	}
}
