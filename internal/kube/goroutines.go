package kube

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"

	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// CountIn returns how many goroutines of a controller are inside a Go function.
// Flux's controllers serve their profiles on the port of their metrics.
func (c *Client) CountIn(ctx context.Context, target snapshot.Target, function string) (int, error) {
	return overFirst(c.routes(target), func(r route) (int, error) {
		// A profile does not show whose it is, and the metrics do.
		if !r.trusted {
			if _, err := r.scrape(ctx, c.workersQuery(target)); err != nil {
				return 0, err
			}
		}
		var count int
		err := r.get(ctx, "/debug/pprof/goroutine?debug=1", timing.Scrape, func(body io.Reader) error {
			var err error
			count, err = countIn(body, function)
			return err
		})
		return count, err
	})
}

// countIn reads a goroutine profile. Each stack begins with a line "COUNT @ addresses", and has a line
// "# address function+offset file" for each frame.
func countIn(profile io.Reader, function string) (int, error) {
	lines := bufio.NewScanner(profile)
	if !lines.Scan() || !strings.HasPrefix(lines.Text(), "goroutine profile:") {
		return 0, errors.Join(lines.Err(), errors.New("the reply is no goroutine profile"))
	}
	var total, onStack int
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		switch {
		case len(fields) < 3:
		case fields[1] == "@":
			onStack, _ = strconv.Atoi(fields[0]) // What is no number counts as zero.
		case strings.HasPrefix(fields[2], function+"+"):
			total += onStack
			onStack = 0
		}
	}
	return total, lines.Err()
}
