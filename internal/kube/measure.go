package kube

import (
	"bytes"
	"context"
	"strconv"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// durations is a histogram for each object. A controller adds a reconcile to it at its end, whether it failed or
// not. It drops the histogram when it has finalized the object, and keeps it when the object moves away.
const durations = "gotk_reconcile_duration_seconds"

// Measure reads what a controller's metrics say of its work so far.
func (c *Client) Measure(ctx context.Context, target snapshot.Target) (snapshot.Usage, error) {
	byKind, err := c.MeasureKinds(ctx, target, []string{c.kind.Say.Kind})
	return byKind[c.kind.Say.Kind], err
}

// MeasureKinds is Measure for a process that has a queue and workers for each of several kinds.
func (c *Client) MeasureKinds(ctx context.Context, target snapshot.Target, kinds []string) (map[string]snapshot.Usage, error) {
	q := query{target: target, kinds: kinds, series: usageSeries, perObject: true, timeout: timing.Request}
	return overFirst(c.routes(target), func(r route) (usageByKind, error) { return r.scrape(ctx, q) })
}

// totalsReader keeps two of the thirteen lines that each object has, and allocates nothing for the others.
type totalsReader struct {
	kind string
	all  []snapshot.Total
}

func (t *totalsReader) read(line []byte) {
	isSum := bytes.HasPrefix(line, []byte(durations+"_sum{"))
	isCount := bytes.HasPrefix(line, []byte(durations+"_count{"))
	if !isSum && !isCount {
		return
	}
	if string(label(line, `kind="`)) != t.kind {
		return
	}
	afterLabels := line[bytes.LastIndexByte(line, '}')+1:]
	text, _, _ := bytes.Cut(bytes.TrimSpace(afterLabels), []byte(" "))
	value, _ := strconv.ParseFloat(string(text), 64) // What is no number counts as zero.
	total := t.totalOf(label(line, `namespace="`), label(line, `name="`))
	if isSum {
		total.Seconds = amount(value)
	} else {
		total.Count = int(amount(value))
	}
}

// totalOf returns an object's total. The two lines of an object follow each other, so that is the last total or a new one.
func (t *totalsReader) totalOf(namespace, name []byte) *snapshot.Total {
	if len(t.all) > 0 {
		last := &t.all[len(t.all)-1]
		if last.Name == string(name) && last.Namespace == string(namespace) {
			return last
		}
	}
	t.all = append(t.all, snapshot.Total{ID: object.ID{Namespace: string(namespace), Name: string(name)}})
	return &t.all[len(t.all)-1]
}

// label returns the value that follows a label's name and quote. No kind or name of an object needs escaping.
func label(line []byte, opening string) []byte {
	_, labels, _ := bytes.Cut(line, []byte("{"))
	for pair := range bytes.SplitSeq(labels, []byte(",")) {
		if rest, ok := bytes.CutPrefix(pair, []byte(opening)); ok {
			value, _, _ := bytes.Cut(rest, []byte(`"`))
			return value
		}
	}
	return nil
}
