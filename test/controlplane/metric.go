package controlplane

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Metric sums the samples of one of the API server's metrics that have all the given labels, each
// written as in `verb="LIST"`. A metric with no such sample is 0.
func (c *ControlPlane) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	body, err := c.clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return 0, fmt.Errorf("read the API server's metrics: %w", err)
	}
	var sum float64
	for line := range strings.SplitSeq(string(body), "\n") {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, name+"{") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
		if err != nil {
			return 0, fmt.Errorf("read the sample %q: %w", line, err)
		}
		sum += value
	}
	return sum, nil
}
